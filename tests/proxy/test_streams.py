"""Text is relayed at once, the finish chunk carries the report, and a cut stream never looks whole."""

import asyncio
import json

import pytest
from aiohttp import web
from tests.support.proxy import chat_body, until
from tests.support.upstream import DONE, USAGE, chunk, entry, sse, stream_of

ROLE = chunk({"role": "assistant", "content": ""})
PARIS = chunk({"content": "Paris"}, logprobs=[entry("Paris", 0.9)])


def primary_streams(upstream, *events):
    upstream.hook = lambda seen: None if seen.is_sample else stream_of(*events)


async def begin(seen):
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(seen.request)
    return response


async def test_the_report_is_on_the_finish_chunk_before_usage_and_done(proxy):
    reply = await proxy.chat(stream=True, stream_options={"include_usage": True})
    *_, finish, usage, done = reply.events
    assert (finish["choices"][0]["finish_reason"], finish["uncertainty"]["verdict"]) == ("stop", "pass")
    assert (usage["usage"], done) == (USAGE, "[DONE]")
    assert reply.headers["x-uncertainty-status"] == "pending"
    assert "x-uncertainty-score" not in reply.headers


async def test_even_the_last_words_arrive_before_scoring_ends_and_comments_keep_the_line_open(
    proxy, upstream
):
    samples_may_end = asyncio.Event()

    async def hook(seen):
        if not seen.is_sample:
            return stream_of(chunk({"role": "assistant", "content": "Paris"}, "stop", usage=USAGE), DONE)
        await samples_may_end.wait()
        return None

    upstream.hook = hook
    async with proxy.session.post(f"{proxy.url}/chat/completions", json=chat_body(stream=True)) as response:
        words = json.loads((await response.content.readuntil(b"\n\n"))[5:])
        assert (await response.content.readuntil(b"\n\n")).startswith(b":")
        samples_may_end.set()
        finish = json.loads((await response.read()).split(b"data:")[1])
    assert (words["choices"][0]["delta"]["content"], words["choices"][0]["finish_reason"]) == ("Paris", None)
    assert "usage" not in words
    assert (finish["choices"][0]["delta"], finish["usage"], finish["uncertainty"]["verdict"]) == (
        {},
        USAGE,
        "pass",
    )


async def test_a_stream_delivered_byte_by_byte_is_whole(proxy, upstream):
    events = (
        sse(ROLE)
        + json.dumps(chunk({"content": "서울\u2028🙂"}), ensure_ascii=False)
        .join(["data: ", "\r\n\r\n"])
        .encode()
    )

    async def hook(seen):
        response = await begin(seen)
        for byte in events + sse(chunk({}, "stop"), DONE):
            await response.write(bytes([byte]))
            await asyncio.sleep(0)
        return response

    upstream.hook = hook
    reply = await proxy.chat(stream=True, uncertainty={"profile": "fast"})
    assert reply.data.startswith(events[:-1])
    assert reply.events[-1] == "[DONE]"


async def test_azures_chunks_without_choices_or_deltas_pass_in_order(proxy, upstream):
    first = {"id": "", "object": "", "created": 0, "model": "", "choices": [], "prompt_filter_results": []}
    filtered = {**first, "choices": [{"index": 0, "finish_reason": None, "content_filter_offsets": {}}]}
    primary_streams(
        upstream, first, chunk({"content": None}), PARIS, filtered, chunk({}, "stop"), filtered, DONE
    )
    reply = await proxy.chat(stream=True)
    assert [reply.events[n] for n in (0, 3, 5)] == [first, filtered, filtered]
    assert reply.events[4]["uncertainty"]["verdict"] == "pass"


async def test_a_repeated_finish_reason_gets_one_report_on_the_last(proxy, upstream):
    primary_streams(upstream, chunk({"content": "Par"}, "stop"), chunk({"content": "is"}, "stop"), DONE)
    reply = await proxy.chat(stream=True)
    assert reply.report["claims"][0]["text"] == "Paris"
    assert "uncertainty" in reply.events[-2]


@pytest.mark.parametrize("how", ["clean end", "mid event", "reset"])
async def test_a_cut_stream_ends_in_an_error_with_no_finish_reason_or_score(proxy, upstream, how):
    async def hook(seen):
        if seen.is_sample:
            return None
        response = await begin(seen)
        await response.write(sse(ROLE, PARIS) + (b'data: {"choi' if how == "mid event" else b""))
        if how == "reset":
            await asyncio.sleep(0.05)
            seen.request.transport.abort()
        return response

    upstream.hook = hook
    reply = await proxy.chat(stream=True)
    *chunks, last = reply.events
    assert last["error"]["code"] == "upstream_interrupted"
    assert [event["choices"][0]["finish_reason"] for event in chunks] == [None, None]
    stored = (await proxy.request("GET", f"/v1/uncertainty/{reply.headers['x-uncertainty-id']}")).json
    assert (stored["status"], stored["score"]) == ("failed", None)


async def test_an_upstream_error_event_is_relayed_alone(proxy, upstream):
    failure = {"error": {"message": "out of memory"}}
    primary_streams(upstream, ROLE, PARIS, failure, DONE)
    assert (await proxy.chat(stream=True)).events[2:] == [failure, "[DONE]"]


async def test_a_stream_that_stalls_after_its_finish_still_gets_its_report(proxy, upstream):
    has_report = asyncio.Event()

    async def hook(seen):
        if seen.is_sample:
            return None
        response = await begin(seen)
        await response.write(sse(ROLE, PARIS, chunk({}, "stop")))
        await has_report.wait()
        await response.write(DONE)
        return response

    upstream.hook = hook
    async with proxy.session.post(f"{proxy.url}/chat/completions", json=chat_body(stream=True)) as response:
        await response.content.readuntil(b'"uncertainty"')
        has_report.set()
        assert (await response.read()).endswith(DONE)


async def test_claims_whose_logprobs_were_dropped_are_unscored_and_so_is_the_answer(proxy, upstream):
    sure = [chunk({"content": t}, logprobs=[entry(t, 0.99)]) for t in ("It", " is", " in", " Lisbon", ".")]
    primary_streams(upstream, *sure, chunk({"content": " It opened in 1912."}), chunk({}, "stop"), DONE)
    report = (await proxy.chat(stream=True, uncertainty={"profile": "fast"})).report
    assert [claim["score"] is None for claim in report["claims"]] == [False, True]
    assert (report["verdict"], report["skipped"]["mean_nll"]["code"]) == ("unscored", "partial_logprobs")


async def test_a_responses_stream_carries_the_report_in_its_terminal_event(proxy):
    reply = await proxy.post("/v1/responses", {"model": "m", "input": "Capital of France?", "stream": True})
    assert reply.data.rsplit(b"\n\n", 2)[1].startswith(b"event: response.completed\n")
    assert reply.events[-1]["response"]["uncertainty"]["verdict"] == "pass"
    assert "mean_nll" in reply.report["signals"]


async def test_a_cut_responses_stream_ends_in_an_error_event(proxy, upstream):
    upstream.hook = lambda seen: None if seen.is_sample else stream_of(*upstream.payload_for(seen)[:-1])
    reply = await proxy.post("/v1/responses", {"model": "m", "input": "Capital of France?", "stream": True})
    assert (reply.events[-1]["type"], reply.events[-1]["code"]) == ("error", "upstream_interrupted")
    assert reply.events[-1]["sequence_number"] == len(reply.events) - 1


@pytest.mark.parametrize("profile", ["balanced", "off"])
async def test_a_client_that_leaves_mid_stream_ends_every_upstream_call(proxy, upstream, profile):
    async def hook(seen):
        if not seen.is_sample:
            await (await begin(seen)).write(sse(ROLE))
        await asyncio.Event().wait()

    upstream.hook = hook
    body = chat_body(stream=True, uncertainty={"profile": profile})
    async with proxy.session.post(f"{proxy.url}/chat/completions", json=body) as response:
        await response.content.readuntil(b"\n\n")
        await until(lambda: len(upstream.seen) == (1 if profile == "off" else 2))
    await until(lambda: all(seen.was_abandoned for seen in upstream.seen))
    await until(lambda: proxy.dubito.traffic.in_flight == 0)
