"""`stream: sentences` and `live_claims`: a stream that is scored while it is written."""

import asyncio
import json
import random

import pytest
from aiohttp import web
from tests.support.proxy import until
from tests.support.streams import (
    FIRST,
    FLAWED,
    GROUNDED,
    GUIDE,
    LAST,
    SOUND,
    STREAMED,
    WRONG,
    guarding,
    pause,
    payloads,
    read_until,
    report_in,
    text_in,
    text_of,
    write_slowly,
)
from tests.support.upstream import DONE, Say, chunk, error, sse

from dubito.app.loading import load_settings
from dubito.core.errors import SetupError

CHAT = "/v1/chat/completions"
ABSTENTION = "I am not sure enough to answer that."
every_protocol = pytest.mark.parametrize("path", STREAMED)


def opened(proxy, path=CHAT, **fields):
    return proxy.session.post(proxy.origin + path, json=STREAMED[path] | fields)


@every_protocol
async def test_a_sentence_goes_out_while_the_next_is_written(start_proxy, upstream, path):
    upstream.answer, go_on = SOUND, pause(upstream, "It opened")
    proxy = await start_proxy(policy=guarding(**GROUNDED))
    async with opened(proxy, path) as response:
        data = await read_until(response, FIRST)
        assert (text_in(data), response.headers["x-uncertainty-status"]) == (FIRST, "pending")
        go_on.set()
        data += await response.read()
    assert (text_in(data), report_in(data)["verdict"], report_in(data)["status"]) == (
        SOUND,
        "pass",
        "complete",
    )


@every_protocol
@pytest.mark.parametrize("action", ["block", "abstain"])
async def test_a_flagged_claim_ends_the_stream_and_the_upstreams_call(start_proxy, upstream, path, action):
    upstream.answer, _ = FLAWED, pause(upstream, "It has")
    proxy = await start_proxy(policy=guarding(action, **GROUNDED), store_text=True)
    data = (await proxy.post(path, STREAMED[path])).data
    await until(lambda: upstream.seen[0].was_abandoned)
    report = report_in(data)
    assert (report["verdict"], report["action"], report["status"]) == ("block", action, "partial")
    assert [claim["flagged"] for claim in report["claims"]] == [False, True]
    if action == "block":
        assert (text_in(data), payloads(data)[-1]["error"]["code"]) == (FIRST, "uncertain_answer")
    else:
        assert text_in(data) == f"{FIRST}\n\n{ABSTENTION}"
        assert (b'"refusal"' if path == "/v1/messages" else b'"content_filter"') in data
    stored = await proxy.request("GET", f"/v1/uncertainty/{report['id']}")
    assert stored.json == report
    assert b" 1987" not in data


@every_protocol
async def test_a_first_sentence_that_is_flagged_is_an_ordinary_error(start_proxy, upstream, path):
    upstream.answer, _ = f"{WRONG} {LAST}", pause(upstream, "It has")
    reply = await (await start_proxy(policy=guarding(**GROUNDED))).post(path, STREAMED[path])
    assert (reply.status, reply.json["error"]["code"]) == (422, "uncertain_answer")


async def test_a_list_is_mended_as_it_flows(start_proxy, upstream):
    upstream.answer = f"# Hotel\n\n1. {FIRST}\n2. {WRONG}\n3. {LAST}\n4. Its garden has a fountain."
    go_on, mended = pause(upstream, "Its garden"), f"# Hotel\n\n1. {FIRST}\n2. {LAST}"
    async with opened(await start_proxy(policy=guarding("redact", **GROUNDED))) as response:
        data = await read_until(response, LAST)
        assert text_in(data) == mended
        go_on.set()
        data += await response.read()
    text, report = text_in(data), report_in(data)
    assert (text, report["verdict"], report["action"]) == (
        f"{mended}\n3. Its garden has a fountain.",
        "flag",
        "redact",
    )
    assert [text[claim["start"] : claim["end"]] for claim in report["claims"]][:3] == [FIRST, "", LAST]


RIGHT = [FIRST, "It opened in 1912.", LAST, "Its garden has a fountain."]
FALSE = [WRONG, "It has 731 rooms.", "The Hotel Marvolio stands in Düsseldorf."]


def cut_up(upstream, seen, text, pieces):
    """The scripted stream with its text in other pieces, and with logprobs in its closing events."""

    class InPieces(Say):
        def pieces(self):
            return pieces

    events = upstream.payload_for(seen, [InPieces(text)])
    if not seen.request.path.endswith("/messages"):
        return sse(*events)
    deltas = (
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}}
        for p in pieces
    )
    return sse(*events[:2], *deltas, *events[-3:])


@every_protocol
@pytest.mark.parametrize("action", ["block", "abstain", "redact"])
async def test_wherever_it_is_cut_what_passes_goes_out_and_nothing_else(start_proxy, upstream, path, action):
    proxy, chance = await start_proxy(policy=guarding(action, **GROUNDED)), random.Random(f"{path} {action}")
    logprobs = {
        CHAT: {"logprobs": True},
        "/v1/completions": {"logprobs": 1},
        "/v1/responses": {"top_logprobs": 1},
    }
    body = STREAMED[path] | logprobs.get(path, {})
    if path == "/v1/responses":
        body["include"] = ["message.output_text.logprobs"]
    for longest_piece, longest_write in ((1, 1), (1, 10**6), (9, 300), (30, 1), (60, 900), (10**6, 10**6)):
        said = [FIRST, *chance.sample([*RIGHT[1:], *FALSE], 4)]
        gap = chance.choice([" ", "\n", "\n\n", "\r\n", "  "])
        text = gap.join(said)

        async def reply(seen, text=text, longest=(longest_piece, longest_write)):
            response = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await response.prepare(seen.request)
            for part in split(
                cut_up(upstream, seen, text, list(split(text, longest[0], chance))), longest[1], chance
            ):
                await response.write(part)
                await asyncio.sleep(0)
            return response

        upstream.hook = reply
        data = (await proxy.post(path, body)).data
        first_false = next(at for at, sentence in enumerate(said) if sentence in FALSE)
        passed = [one for one in said if one in RIGHT] if action == "redact" else said[:first_false]
        assert text_in(data) == gap.join(passed) + (f"\n\n{ABSTENTION}" if action == "abstain" else "")
        tokens = "".join(strings_in(payloads(data), "token", "tokens"))
        everything = "".join(strings_in(payloads(data))) + tokens
        assert [word for word in (" 1987", " 731", "sseldorf") if word in everything] == []


def split(whole, longest, chance):
    while whole:
        size = chance.randint(1, longest)
        yield whole[:size]
        whole = whole[size:]


def strings_in(value, *under, is_under=False):
    if isinstance(value, dict):
        for name, item in value.items():
            if not (under and name == "top_logprobs"):
                yield from strings_in(item, *under, is_under=name in under)
    elif isinstance(value, list):
        for item in value:
            yield from strings_in(item, *under, is_under=is_under)
    elif isinstance(value, str) and (is_under or not under):
        yield value


async def test_logprobs_that_were_asked_for_come_with_their_text(start_proxy, upstream):
    upstream.answer, proxy = FLAWED, await start_proxy(policy=guarding("redact", **GROUNDED))
    asked, unasked = [
        (await proxy.post(CHAT, STREAMED[CHAT] | {"logprobs": is_asked})).data for is_asked in (True, False)
    ]
    assert "".join(strings_in(payloads(asked), "token")) == text_in(asked) == f"{FIRST} {LAST}"
    assert b'"token"' not in unasked


LONG = (
    f"{SOUND} Breakfast is served on the roof. The tram stops at the door, and the river is near. "
    "Guests may borrow bicycles at the desk. Its garden has a fountain. The staff speak Portuguese."
)


@every_protocol
@pytest.mark.parametrize("witnesses", [[], ["w"]])
async def test_a_sentence_waits_for_samples_to_pass_it_but_not_to_end(start_proxy, upstream, path, witnesses):
    go_on, samples_start = asyncio.Event(), asyncio.Event()

    async def reply(seen):
        if seen.is_sample:
            await samples_start.wait()
        return await write_slowly(upstream, seen, "fountain. The", go_on, [LONG] * seen.body.get("n", 1))

    def choice_by_choice(seen):
        """The legacy script writes its choices one after another, so they are asked for singly."""
        return (
            error(400, "n is not supported")
            if seen.body.get("n") and path == "/v1/completions"
            else reply(seen)
        )

    upstream.hook = choice_by_choice
    proxy = await start_proxy(policy=guarding(witnesses=witnesses))
    opening = asyncio.ensure_future(opened(proxy, path))
    await until(lambda: upstream.primaries and upstream.sample_calls)
    assert not (await asyncio.wait([opening], timeout=0.2))[0]
    samples_start.set()
    async with await asyncio.wait_for(opening, 20) as response:
        data = await read_until(response, FIRST)
        go_on.set()
        data += await response.read()
    report = report_in(data)
    assert (text_in(data), report["verdict"], report["usage"]["samples"]) == (LONG, "pass", 3)
    assert all(seen.body["stream"] for seen in upstream.seen)


async def test_samples_that_dispute_a_claim_end_the_stream(start_proxy, upstream):
    upstream.answer, upstream.samples, _ = FLAWED, [SOUND], pause(upstream, "It has")
    data = (await (await start_proxy(policy=guarding())).post(CHAT, STREAMED[CHAT])).data
    assert (text_in(data), payloads(data)[-1]["error"]["code"]) == (FIRST, "uncertain_answer")
    assert report_in(data)["usage"]["prompt_tokens"] > 0


async def test_a_server_that_streams_no_samples_is_asked_without(start_proxy, upstream):
    upstream.answer, upstream.samples = SOUND, [SOUND]
    upstream.hook = lambda seen: (
        error(400, "stream_options is unknown") if "stream_options" in seen.body else None
    )
    data = (await (await start_proxy(policy=guarding())).post(CHAT, STREAMED[CHAT])).data
    assert (text_in(data), report_in(data)["status"]) == (SOUND, "complete")


async def test_without_the_evidence_that_the_policy_asks_for_nothing_goes_out(start_proxy, upstream):
    upstream.answer, go_on = SOUND, asyncio.Event()
    upstream.hook = lambda seen: (
        error(401, "no") if seen.is_sample else write_slowly(upstream, seen, "It has", go_on)
    )
    asyncio.get_running_loop().call_later(0.3, go_on.set)
    reply = await (await start_proxy(policy=guarding())).post(CHAT, STREAMED[CHAT])
    assert (reply.status, reply.json["error"]["code"]) == (422, "scoring_unavailable")


async def test_a_callers_own_context_guards_the_stream_too(start_proxy, upstream):
    upstream.answer, upstream.samples, _ = FLAWED, [FLAWED], pause(upstream, "It has")
    proxy = await start_proxy(policy=guarding())
    data = (await proxy.post(CHAT, STREAMED[CHAT] | {"uncertainty": {"context": GUIDE}})).data
    assert (text_in(data), payloads(data)[-1]["error"]["code"]) == (FIRST, "uncertain_answer")


async def test_the_steps_of_worked_reasoning_are_not_held_against_other_steps(start_proxy, upstream):
    upstream.answer = "Each box has 4 * 3 = 12 pens. So 5 boxes have 12 * 5 = 60 pens. The answer is 60."
    upstream.samples = ["Each box has 2 * 6 = 12 pens. So 5 boxes have 20 * 3 = 60 pens. The answer is 60."]
    asyncio.get_running_loop().call_later(0.5, pause(upstream, "The answer").set)
    question = [{"role": "user", "content": "5 boxes each hold 4 rows of 3 pens. How many pens?"}]
    data = (
        await (await start_proxy(policy=guarding())).post(CHAT, STREAMED[CHAT] | {"messages": question})
    ).data
    assert (text_in(data), report_in(data)["verdict"]) == (upstream.answer, "pass")


@pytest.mark.parametrize(
    ("answer", "fields"),
    [
        (json.dumps({"about": FLAWED}), {}),
        (json.dumps({"about": FLAWED}), {"response_format": {"type": "json_object"}}),
        (FLAWED, {"n": 2}),
        (f"<think>I recall this. {WRONG} Yes.</think>{FLAWED}", {}),
    ],
)
async def test_what_cannot_go_out_in_parts_is_held_whole(start_proxy, upstream, answer, fields):
    upstream.answer = answer
    asyncio.get_running_loop().call_later(0.3, pause(upstream, "It has").set)
    reply = await (await start_proxy(policy=guarding(**GROUNDED))).post(CHAT, STREAMED[CHAT] | fields)
    assert (reply.status, b" 1987" in reply.data) == (422, False)


@pytest.mark.parametrize(("answer", "is_intact"), [(SOUND, True), (FLAWED, False)])
async def test_reasoning_follows_only_an_answer_that_passed_whole(start_proxy, upstream, answer, is_intact):
    go_on = asyncio.Event()

    async def reply(seen):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(seen.request)
        await response.write(sse(chunk({"reasoning_content": "Thought."}), chunk({"content": answer})))
        await go_on.wait()
        await response.write(sse(chunk({}, "stop", citations=["a"]), DONE))
        return response

    upstream.hook = reply
    async with opened(await start_proxy(policy=guarding("redact", **GROUNDED))) as response:
        data = await read_until(response, FIRST)
        assert b"Thought." not in data
        go_on.set()
        data += await response.read()
    assert (b"Thought." in data, b"citations" in data) == (is_intact, is_intact)


@every_protocol
async def test_a_stream_that_breaks_off_ends_with_an_error(start_proxy, upstream, path):
    go_on = asyncio.Event()

    async def reply(seen):
        response, sent = web.StreamResponse(headers={"content-type": "text/event-stream"}), b""
        await response.prepare(seen.request)
        for event in map(sse, upstream.payload_for(seen, [FLAWED])):
            if "1987" not in text_in(sent):
                await response.write(event)
            sent += event
        await go_on.wait()
        return response

    upstream.hook, proxy = reply, await start_proxy(policy=guarding(**GROUNDED))
    async with opened(proxy, path) as response:
        data = await read_until(response, FIRST)
        go_on.set()
        data += await response.read()
    assert (text_in(data), payloads(data)[-1]["error"]["code"]) == (FIRST, "upstream_interrupted")
    stored = await proxy.request("GET", f"/v1/uncertainty/{response.headers['x-uncertainty-id']}?wait=20")
    assert stored.json["status"] == "failed"


async def test_a_client_that_leaves_ends_every_call(start_proxy, upstream):
    upstream.hook = lambda seen: write_slowly(upstream, seen, "It opened", asyncio.Event(), [SOUND])
    async with opened(await start_proxy(policy=guarding(context=[GUIDE]))) as response:
        await read_until(response, FIRST)
        response.close()
    await until(lambda: len(upstream.seen) == 2 and all(seen.was_abandoned for seen in upstream.seen))


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        (guarding("revise"), "the action revise replaces an answer"),
        (guarding("escalate", escalate_to="big"), "the action escalate replaces an answer"),
        (
            guarding(calibration="calibration.json"),
            "a calibration guarantees only answers that were scored whole",
        ),
    ],
)
def test_a_policy_that_would_promise_more_is_refused(policy, problem):
    with pytest.raises(SetupError, match=f"policies.default.stream is sentences, and {problem}"):
        load_settings({"upstream": "http://127.0.0.1:1/v1", "policies": {"default": policy}}, None)


async def test_scorer_1_cannot_guard_a_stream(start_proxy):
    with pytest.raises(SetupError, match="stream: sentences needs scorer 2"):
        await start_proxy(policy=guarding(scorer=1))


def live_claims_in(data):
    return [claim for event in payloads(data) for claim in event.get("uncertainty_claims", ())]


@every_protocol
async def test_live_claims_follow_their_text_on_content_chunks(start_proxy, upstream, path):
    upstream.answer, go_on = FLAWED, asyncio.Event()

    async def reply(seen):
        response, sent = web.StreamResponse(headers={"content-type": "text/event-stream"}), b""
        await response.prepare(seen.request)
        for event in map(sse, upstream.payload_for(seen)):
            await response.write(event)
            if text_in(sent := sent + event).endswith("It has"):
                await go_on.wait()
        return response

    upstream.hook, proxy = reply, await start_proxy(policy=GROUNDED)
    async with opened(proxy, path, uncertainty={"live_claims": True}) as response:
        data = await read_until(response, "It has")
        await asyncio.sleep(0.3)
        go_on.set()
        data += await response.read()
    assert (text_in(data), live_claims_in(data)) == (FLAWED, report_in(data)["claims"])
    assert [claim["flagged"] for claim in live_claims_in(data)] == [False, True, False]
    events = payloads(data)
    for at, event in enumerate(events):
        before = "".join(map(text_of, events[: at + 1]))
        assert all(claim["text"] in before for claim in event.get("uncertainty_claims", ()))
    kinds = [event.get("type") for event in events]
    carriers = [at for at, event in enumerate(events) if "uncertainty_claims" in event]
    assert not {"content_block_stop", "response.output_text.done"} & set(kinds[: carriers[-1]])


async def test_live_claims_come_before_the_answer_ends(start_proxy, upstream):
    is_heard = asyncio.Event()

    async def reply(seen):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(seen.request)
        await response.write(sse(chunk({"content": f"{WRONG} It"})))
        while not is_heard.is_set():
            await response.write(sse(chunk({"content": " is"})))
            await asyncio.sleep(0.02)
        await response.write(sse(chunk({}, "stop"), DONE))
        return response

    upstream.hook, data = reply, b""
    async with (
        opened(await start_proxy(policy={**GROUNDED, "live_claims": True})) as response,
        asyncio.timeout(20),
    ):
        while not live_claims_in(data):
            data += await response.content.readany()
        is_heard.set()
        await response.read()
    assert [(claim["text"], claim["flagged"]) for claim in live_claims_in(data)] == [(WRONG, True)]


@every_protocol
async def test_a_stream_that_asked_for_neither_is_as_it_was(proxy, upstream, path):
    upstream.answer = FLAWED
    assert live_claims_in((await proxy.post(path, STREAMED[path])).data) == []
    assert not any("stream" in seen.body for seen in upstream.sample_calls)


@pytest.mark.parametrize("late", ["begins late", "thinks first"])
async def test_a_sample_that_has_said_nothing_yet_clears_nothing(start_proxy, upstream, late):
    go_on, path = asyncio.Event(), "/v1/messages"
    upstream.answer = LONG.replace("1912", "1987")

    async def reply(seen):
        if not seen.is_sample or seen is upstream.sample_calls[0]:
            return await write_slowly(upstream, seen, "The staff", go_on, [upstream.answer])
        if late == "begins late":
            await go_on.wait()
        return await write_slowly(upstream, seen, "Well", go_on, [f"<think>{'Hm. ' * 100}Well</think>{LONG}"])

    upstream.hook = reply
    proxy = await start_proxy(policy=guarding())
    asyncio.get_running_loop().call_later(0.7, go_on.set)
    data = (await proxy.post(path, STREAMED[path])).data
    assert (FIRST.startswith(text_in(data)), b"uncertain_answer" in data) == (True, True)


async def test_a_later_flag_lets_out_nothing_that_lacked_its_evidence(start_proxy, upstream):
    upstream.answer = Say(f"{FIRST} It is owned by Quimby. {LAST}", {"Quimby": 0.01})
    upstream.hook = lambda seen: error(401, "no") if seen.is_sample else None
    assert (await (await start_proxy(policy=guarding())).post(CHAT, STREAMED[CHAT])).status == 422
