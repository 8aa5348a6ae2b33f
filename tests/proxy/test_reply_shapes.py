"""What a reply's fields and events mean for its report."""

import logging

import openai
import pytest
from aiohttp import web
from tests.support.proxy import chat_body
from tests.support.shapes import (
    CONTEXT,
    FALSE,
    OPENED,
    TRUE,
    arguments,
    call,
    event,
    function_call,
    message,
    part,
    response,
    sentence,
)
from tests.support.upstream import DONE, USAGE, chunk, sse, stream_of

from dubito.wire.choices import ChoiceStream

GROUNDED = {"context": [CONTEXT], "profile": "fast"}
LENIENT = {"action": "block", "on_unscored": "allow", **GROUNDED}
RIGHT, WRONG = sentence(TRUE), sentence(FALSE)


@pytest.fixture
async def proxy(start_proxy):
    return await start_proxy(policy={**GROUNDED, "models": {"lenient": LENIENT}})


async def chat(proxy, upstream, said, model="m"):
    upstream.hook = lambda _: web.json_response({"choices": [{"message": said, "finish_reason": "stop"}]})
    return await proxy.chat(model=model)


async def respond(proxy, upstream, reply):
    is_stream = isinstance(reply, list)
    upstream.hook = lambda _: stream_of(*reply) if is_stream else web.json_response(reply)
    return await proxy.post(
        "/v1/responses", {"model": "m", "input": "What does it cost?", "stream": is_stream}
    )


def reasons(report):
    return [(one["reason"], one["start"], one["end"]) for one in report.get("unchecked", ())]


@pytest.mark.parametrize("how", ["whole", "stream", "only deltas"])
async def test_commentary_and_reasoning_are_listed_and_no_part_of_a_claim(proxy, upstream, how):
    aside = "I will compare 3 guides."
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": WRONG}]},
        message(part(aside), phase="commentary"),
        message(part(RIGHT), phase="final_answer"),
    ]
    events = [event("reasoning_summary_text.delta", output_index=0, delta=WRONG)]
    for at, text in ((1, aside), (2, RIGHT)):
        events += [event("output_item.added", output_index=at, item=items[at] | {"content": []})]
        events += [event("output_text.delta", output_index=at, delta=text)]
    events += [event("completed", response=response(items if how == "stream" else []))]
    report = (await respond(proxy, upstream, response(items) if how == "whole" else events)).report
    assert reasons(report) == [("reasoning", None, None), ("commentary", 0, len(aside))]
    assert [(claim["text"], claim["start"]) for claim in report["claims"]] == [(RIGHT, len(aside))]
    assert report["verdict"] == "pass"


async def test_text_is_commentary_only_if_no_event_calls_it_the_answer(proxy, upstream):
    events = [
        event("output_item.added", output_index=0, item=message(phase="final_answer")),
        event("output_text.delta", output_index=0, delta=WRONG),
        event(
            "completed", response=response([message(part(WRONG), phase="commentary"), message(part(RIGHT))])
        ),
    ]
    assert (await respond(proxy, upstream, events)).report["verdict"] == "flag"


@pytest.mark.parametrize(("streamed", "final"), [(WRONG, RIGHT), (RIGHT, WRONG)])
async def test_the_report_is_that_of_the_worst_version(proxy, upstream, streamed, final):
    events = [
        event("output_text.delta", delta=streamed),
        event("completed", response=response([message(part(final))])),
    ]
    report = (await respond(proxy, upstream, events)).report
    assert (report["verdict"], [claim["text"] for claim in report["claims"]]) == ("flag", [WRONG])
    assert "choices" not in report


async def test_what_follows_an_empty_final_response_or_is_left_out_of_it_is_in_the_report(proxy, upstream):
    done = event("output_item.done", output_index=1, item=function_call(arguments(FALSE)))
    report = (await respond(proxy, upstream, [event("completed", response=response([])), done])).report
    assert (report["kind"], report["verdict"]) == ("tool_call", "flag")


@pytest.mark.parametrize("name", ["reasoning", "reasoning_content", "reasoning_details", "thinking_blocks"])
async def test_a_reasoning_field_is_listed(proxy, upstream, name):
    report = (await chat(proxy, upstream, {"content": RIGHT, name: WRONG})).report
    assert (report["verdict"], reasons(report)) == ("pass", [("reasoning", None, None)])
    alone = (await chat(proxy, upstream, {"content": None, name: WRONG})).report
    assert alone["skipped"]["score"]["code"] == "reasoning_only"


@pytest.mark.parametrize(
    ("said", "code"),
    [
        ({"content": None, "refusal": "No one may ask for that. It breaks the rules."}, "asserts_nothing"),
        ({"content": "", "refusal": False, "tool_calls": {}, "vendor": {"refusal": None}}, "asserts_nothing"),
        ({"content": None, "audio": {"data": "UklGRg=="}}, "unreadable"),
        (
            {"content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]},
            "unreadable",
        ),
    ],
)
async def test_only_what_is_known_to_say_nothing_asserts_nothing(proxy, upstream, said, code):
    reply = await chat(proxy, upstream, said, "lenient")
    assert (reply.status, reply.report["skipped"]["score"]["code"]) == (200, code)


async def test_a_figure_in_words_makes_a_refusal_a_claim(proxy, upstream):
    reply = await chat(
        proxy, upstream, {"refusal": "I can't, as a night costs nine hundred dollars."}, "lenient"
    )
    assert reply.status == 422


async def test_an_argument_that_is_given_twice_is_checked_both_times(proxy, upstream):
    for prices in ((TRUE, FALSE), (FALSE, TRUE)):
        said = {"tool_calls": [call('{{"price": {}, "price": {}}}'.format(*prices))]}
        assert (await chat(proxy, upstream, said, "lenient")).status == 422


@pytest.mark.parametrize(
    ("kind", "deltas"),
    [
        ("tool_call", [{"tool_calls": [call(arguments(TRUE), index=0)]}]),
        ("factual", [{"audio": {"transcript": RIGHT, "data": "UklGRg=="}}, {"audio": {"expires_at": 1}}]),
    ],
)
async def test_a_stream_with_no_finish_reason_has_a_report_and_keeps_its_usage_last(
    proxy, upstream, kind, deltas
):
    usage = chunk({}) | {"choices": [], "usage": USAGE}
    sent = [chunk({"role": "assistant"}), *map(chunk, deltas)]
    upstream.hook = lambda _: stream_of(*sent, usage, DONE)
    *relayed, added, last, done = (await proxy.chat(stream=True)).events
    assert (relayed, last, done) == (sent, usage, "[DONE]")
    assert added["choices"] == [{"index": 0, "delta": {}, "finish_reason": None}]
    async with (
        openai.AsyncOpenAI(base_url=proxy.url, api_key="k") as client,
        client.chat.completions.stream(**chat_body()) as stream,
    ):
        chunks = [one.chunk async for one in stream if one.type == "chunk"]
        assert (await stream.get_final_completion()).usage.total_tokens == USAGE["total_tokens"]
    assert chunks[-2].uncertainty["kind"] == kind


@pytest.mark.parametrize(
    "broken",
    [sse(chunk({"content": WRONG}))[:-9] + b"\n\n", sse(chunk({}))[:-1] + sse(chunk({"content": WRONG}))],
    ids=["cut short", "two objects"],
)
async def test_an_event_that_is_no_json_never_passes(proxy, upstream, broken):
    upstream.hook = lambda _: stream_of(chunk({"content": OPENED}), broken, chunk({}, "stop"), DONE)
    relayed, held = await proxy.chat(stream=True), await proxy.chat(stream=True, model="lenient")
    report = (await proxy.request("GET", f"/v1/uncertainty/{relayed.headers['x-uncertainty-id']}")).json
    assert broken in relayed.data
    assert (report["verdict"], reasons(report)) == ("unscored", [("unreadable", None, None)])
    assert (held.status, held.json["error"]["code"]) == (502, "upstream_interrupted")


async def test_nor_does_one_that_dubito_fails_on(proxy, upstream, monkeypatch, caplog):
    feed = ChoiceStream.feed
    monkeypatch.setattr(
        ChoiceStream, "feed", lambda self, e: 1 / 0 if WRONG.encode() in e.raw else feed(self, e)
    )
    upstream.hook = lambda _: stream_of(
        chunk({"content": OPENED}), chunk({"content": WRONG}), chunk({}, "stop")
    )
    with caplog.at_level(logging.CRITICAL, "dubito"):
        assert (await proxy.chat(stream=True)).report["verdict"] == "unscored"
        assert (await proxy.chat(stream=True, model="lenient")).status == 502


async def test_a_stream_that_is_labelled_json_is_read_as_a_stream(proxy, upstream):
    body = sse(chunk({"content": WRONG}, "stop"), DONE)
    upstream.hook = lambda _: web.Response(body=body, content_type="application/json")
    assert (await proxy.chat(stream=True, model="lenient")).status == 422


async def test_another_status_of_success_is_no_way_past_a_policy(proxy, upstream):
    upstream.hook = lambda _: web.json_response({"choices": [{"message": {"content": WRONG}}]}, status=201)
    assert (await proxy.chat(model="lenient")).status == 502


async def test_indexes_that_were_not_asked_for_are_also_read_as_one_text(proxy, upstream):
    pieces = ["", "A night costs $140", "0."]
    upstream.hook = lambda _: stream_of(*(chunk({"content": p}, index=n) for n, p in enumerate(pieces)), DONE)
    report = (await proxy.chat(stream=True)).report
    assert (report["verdict"], report["claims"][0]["text"]) == ("flag", "A night costs $1400.")
