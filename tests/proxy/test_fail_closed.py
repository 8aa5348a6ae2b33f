"""Whatever the shape of a reply, the order of its events and the cuts in its bytes, all of it is checked."""

import asyncio
import json
import random
import re
from collections import defaultdict

import pytest
from aiohttp import web
from tests.support import shapes
from tests.support.proxy import chat_body
from tests.support.shapes import CONTEXT, FALSE, TRUE
from tests.support.upstream import Say

CHAT, COMPLETIONS, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
QUESTION = "What does a night cost?"
BODIES = {CHAT: chat_body(QUESTION), COMPLETIONS: {"prompt": QUESTION}, RESPONSES: {"input": QUESTION}}
ACTIONS = {
    "block": {},
    "abstain": {},
    "redact": {},
    "escalate": {"escalate_to": "stronger"},
    "clarify": {},
}
# Ids, times and offsets can hold any digits.
BY_CHANCE = re.compile(r"(\w+_)?id|created(_at)?|\w+_ms|start|end")
GROUNDED = {"context": [CONTEXT], "samples": 2}
POLICIES = {
    f"{action}-{rule}": {"action": action, "on_unscored": rule, **GROUNDED, **more}
    for action, more in ACTIONS.items()
    for rule in ("block", "allow")
}
KNOWN = [
    (CHAT, shapes.chat),
    (CHAT, shapes.chat_stream),
    (COMPLETIONS, shapes.completions),
    (COMPLETIONS, shapes.completions_stream),
    (RESPONSES, shapes.responses),
    (RESPONSES, shapes.responses_stream),
]
UNKNOWN = [
    (CHAT, shapes.unknown_chat),
    (CHAT, shapes.unknown_chat_stream),
    (RESPONSES, shapes.unknown_responses),
    (RESPONSES, shapes.unknown_responses_stream),
]


@pytest.fixture
async def serve(start_proxy, upstream):
    """Has the upstream send a reply in random pieces, and returns what the client gets under a policy."""
    proxy = await start_proxy(policy={**GROUNDED, "models": POLICIES})

    async def served(rng, path, reply, model):
        is_stream, data = isinstance(reply, list), shapes.as_bytes(rng, reply)

        calls = [(name, {"price": TRUE}) for name in ("book", "quote") if name.encode() in data]
        sample = Say(shapes.OPENED + shapes.sentence(TRUE), tool_calls=calls)

        async def hook(seen):
            if seen.is_sample:
                return upstream.reply_as(seen, [sample] * seen.body.get("n", 1))
            kind = "text/event-stream" if is_stream else "application/json"
            response = web.StreamResponse(headers={"content-type": kind})
            await response.prepare(seen.request)
            for piece in shapes.cut(rng, data):
                await response.write(piece)
                await asyncio.sleep(0)
            return response

        upstream.hook = hook
        return await proxy.post(path, {**BODIES[path], "model": model, "stream": is_stream}), data

    return served


def received(reply):
    """Return the report, and all that the reply says: the values of each name, joined in their order."""
    said, reports = defaultdict(str), []

    def note(pairs):
        reports.extend(value for name, value in pairs if name == "uncertainty")
        for name, value in pairs:
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, str | int) and not BY_CHANCE.fullmatch(name):
                    said[name] += str(one)
        return dict(pairs)

    for block in b"\n".join(reply.data.splitlines()).split(b"\n\n"):
        lines = [line[5:] for line in block.splitlines() if line.startswith(b"data:")]
        payload = b"".join(lines) or block
        if b"{" in payload:
            json.loads(payload[payload.index(b"{") :], object_pairs_hook=note)
    (report,) = reports
    return report, "\n".join(said.values())


def cases(make, price, seed):
    rng = random.Random(f"{make.__name__} {seed}")
    return [(rng, reply) for reply in make(rng, price)]


@pytest.mark.parametrize(("path", "make"), KNOWN + UNKNOWN)
async def test_a_false_figure_never_reaches_the_client(serve, path, make):
    for action in ACTIONS:
        for rng, reply in cases(make, FALSE, action):
            got, sent = await serve(rng, path, reply, f"{action}-allow")
            assert got.status in (200, 422), f"{action} {sent}"
            assert str(FALSE) not in received(got)[1], f"{action} {sent}"


@pytest.mark.parametrize(("path", "make"), KNOWN)
async def test_the_true_figure_passes(serve, path, make):
    for action in ACTIONS:
        for rng, reply in cases(make, TRUE, action):
            got, sent = await serve(rng, path, reply, f"{action}-block")
            report, said = received(got)
            assert (got.status, report["verdict"], report["action"]) == (200, "pass", "annotate"), (
                action,
                sent,
            )
            assert str(TRUE) in said, f"{action} {sent}"


@pytest.mark.parametrize(("path", "make"), UNKNOWN)
async def test_an_unknown_shape_is_unreadable_even_if_what_can_be_read_is_true(serve, path, make):
    for rng, reply in cases(make, TRUE, 0):
        report, _ = received((await serve(rng, path, reply, "m"))[0])
        assert (report["verdict"], report["skipped"]["score"]["code"]) == ("unscored", "unreadable"), reply
        assert (await serve(rng, path, reply, "block-block"))[0].status == 422, reply
