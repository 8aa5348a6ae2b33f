"""The proxied exchange equals the direct one, but for Dubito's additions."""

import json

import pytest
from aiohttp import web
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tests.support.upstream import Say

SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)
UNKNOWN_FIELDS = st.dictionaries(st.text().map("x_{}".format), VALUES, max_size=3)
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
APIS = {
    "/chat/completions": (
        lambda text: {"messages": [{"role": "user", "content": [{"type": "text", "text": text}, IMAGE]}]},
        {"logprobs": True, "top_logprobs": 3},
    ),
    "/completions": (lambda text: {"prompt": text}, {"logprobs": 3}),
    "/responses": (
        lambda text: {"input": text},
        {"include": ["message.output_text.logprobs"], "top_logprobs": 3},
    ),
}


def without_report(value):
    if isinstance(value, dict):
        return {name: without_report(item) for name, item in value.items() if name != "uncertainty"}
    return value


def joined(events):
    """A chunk with both words and a finish reason is split in two, which no client can tell from one."""
    *rest, words, finish, done = events
    choice = {**words["choices"][0], "finish_reason": finish["choices"][0]["finish_reason"]}
    assert finish["choices"][0]["text"] == ""
    return [*rest, {**words, "choices": [choice]}, done]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", APIS)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(question=st.text(), answer=st.text(min_size=1), extra=UNKNOWN_FIELDS, wants_logprobs=st.booleans())
async def test_any_exchange(proxy, upstream, path, stream, question, answer, extra, wants_logprobs):
    def with_unknown_fields(seen):
        payload = upstream.payload_for(seen)
        return None if isinstance(payload, list) else web.json_response({**payload, **extra})

    upstream.answer, upstream.samples, upstream.hook = Say(answer), [question], with_unknown_fields
    upstream.seen.clear()
    prompt, logprobs = APIS[path]
    body = {
        "model": "m",
        "stream": stream,
        **prompt(question),
        **extra,
        **(logprobs if wants_logprobs else {}),
    }
    direct, proxied = [await proxy.post(base + path, body) for base in (upstream.url, proxy.url)]

    sent = upstream.primaries[1].body
    assert (sent if wants_logprobs else {name: sent[name] for name in sent.keys() - logprobs.keys()}) == body
    if stream:
        events = [without_report(event) for event in proxied.events]
        assert (joined(events) if path == "/completions" else events) == direct.events
    else:
        assert without_report(proxied.json) == direct.json
    assert proxied.report["status"] in ("complete", "skipped")
    assert all(answer[claim["start"] : claim["end"]] == claim["text"] for claim in proxied.report["claims"])


async def test_what_dubito_does_not_touch_keeps_its_spelling(proxy, upstream):
    exact = b'{"b": 1.10, "a": 123456789012345678901234567890, "c": "\\u00e9"}'
    upstream.hook = lambda seen: web.Response(
        body=json.dumps(upstream.payload_for(seen)).encode()[:-1] + b', "theirs": ' + exact + b"}"
    )
    reply = await proxy.request(
        "POST", "/v1/chat/completions", data=b'{"model": "m", "mine": ' + exact + b"}"
    )
    assert exact in upstream.seen[0].data
    assert exact in reply.data


@pytest.mark.parametrize("stream", [False, True])
async def test_non_finite_logprobs_come_out_as_strict_json(proxy, upstream, stream):
    def hook(seen):
        reply = upstream.reply_as(seen)
        return web.Response(
            body=reply.body.replace(b'"bytes"', b'"a": NaN, "b": -Infinity, "bytes"'),
            content_type=reply.content_type,
        )

    upstream.hook = hook
    assert "mean_nll" in (await proxy.chat(stream=stream, logprobs=True)).report["signals"]
