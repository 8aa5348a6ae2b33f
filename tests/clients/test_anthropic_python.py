"""`POST /v1/messages`, through Anthropic's own SDK."""

import asyncio
import json

import anthropic
import pytest
from aiohttp import web
from tests.clients.script import DOUBTFUL, KEY, MESSAGES
from tests.support.guardrail import enforcing
from tests.support.streams import FIRST, FLAWED, GROUNDED, GUIDE, LAST, QUESTION, SOUND, guarding, pause
from tests.support.upstream import Say, error, named, stream_of

ASKED = {"model": "m", "max_tokens": 5000, "messages": MESSAGES}
BOOK = {"name": "book", "input_schema": {"type": "object", "properties": {"rooms": {"type": "integer"}}}}
THINKING = {"type": "thinking", "thinking": "It may be 1987.", "signature": "c2ln"}
CACHED = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture
async def connect(start_proxy):
    async with anthropic.DefaultAsyncHttpxClient() as http:

        async def connect(server=None, **settings):
            origin = (server or await start_proxy(**settings)).origin
            return anthropic.AsyncAnthropic(
                base_url=origin, api_key=KEY, max_retries=0, http_client=http
            ).messages

        yield connect


async def ask(messages, is_streamed, /, **request):
    """The message, and its report."""
    if not is_streamed:
        message = await messages.create(**ASKED | request)
        return message, getattr(message, "uncertainty", None)
    async with messages.stream(**ASKED | request) as stream:
        reports = [
            getattr(event, "uncertainty", None) async for event in stream if event.type == "message_delta"
        ]
        return await stream.get_final_message(), reports[-1]


def said(message):
    return "".join(block.text for block in message.content if block.type == "text")


either_way = pytest.mark.parametrize("is_streamed", [False, True])


@either_way
async def test_the_message_is_the_upstreams_and_has_a_report(connect, upstream, is_streamed):
    message, report = await ask(await connect(), is_streamed)
    direct, _ = await ask(await connect(upstream), is_streamed)
    assert message.model_dump(exclude={"uncertainty"}, warnings=False) == direct.model_dump(warnings=False)
    assert (said(message), [claim["flagged"] for claim in report["claims"]]) == (DOUBTFUL.text, [False, True])
    assert upstream.primaries[0].body == upstream.primaries[1].body


async def test_samples_keep_cache_markers_and_room_to_think(connect, upstream):
    shaping = {
        "system": [{"type": "text", "text": "Be brief.", **CACHED}],
        "thinking": {"type": "enabled", "budget_tokens": 9000},
    }
    messages = await connect(policy={"samples": 2, "max_extra_tokens": 50_000})
    await ask(
        messages, False, max_tokens=10_000, metadata={"user_id": "u"}, extra_body={"top_k": 3}, **shaping
    )
    assert [seen.body for seen in upstream.sample_calls] == [
        ASKED | shaping | {"max_tokens": 9001, "temperature": 1}
    ] * 2
    assert {(seen.target, KEY in str(seen.headers)) for seen in upstream.seen} == {("/v1/messages", True)}


async def test_cached_tokens_count_and_a_refused_temperature_is_left_out(connect, upstream):
    def reply(seen):
        if "temperature" in seen.body:
            return error(400, "temperature: Extra inputs are not permitted")
        usage = {"input_tokens": 2, "cache_read_input_tokens": 100, "output_tokens": 7}
        return web.json_response(upstream.payload_for(seen) | {"usage": usage})

    upstream.hook = reply
    _, report = await ask(await connect(policy={"samples": 1}), False)
    assert report["usage"].items() >= {"samples": 1, "prompt_tokens": 102, "completion_tokens": 7}.items()


SOURCES = {
    "document": {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": GUIDE}},
    "blocks": {
        "type": "document",
        "source": {"type": "content", "content": [{"type": "text", "text": GUIDE}]},
    },
    "search": {
        "type": "search_result",
        "source": "s",
        "title": "Guide",
        "content": [{"type": "text", "text": GUIDE}],
    },
    "tool": {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": GUIDE}]},
}


@pytest.mark.parametrize("source", SOURCES)
async def test_documents_and_tool_results_are_context(connect, upstream, source):
    upstream.answer = FLAWED
    turns = [{"role": "user", "content": [SOURCES[source], {"type": "text", "text": QUESTION}]}]
    _, report = await ask(await connect(policy={"profile": "fast"}), False, messages=turns)
    assert [claim["support"] for claim in report["claims"]] == ["supported", "contradicted", "supported"]


@either_way
async def test_a_tool_call_is_checked_against_its_schema(connect, upstream, is_streamed):
    upstream.answer = Say(None, tool_calls=[("book", {"rooms": "two"})])
    upstream.samples = [upstream.answer]
    message, report = await ask(await connect(), is_streamed, tools=[BOOK])
    flagged = [(field["path"], field["tool_call_id"]) for field in report["fields"] if field["flagged"]]
    assert (report["kind"], flagged) == ("tool_call", [("/rooms", message.content[0].id)])


async def test_a_hosted_tool_is_never_run_twice(connect, upstream):
    _, report = await ask(
        await connect(), False, tools=[{"type": "web_search_20250305", "name": "web_search"}]
    )
    assert (report["skipped"]["samples"]["code"], len(upstream.seen)) == ("side_effects", 1)


async def test_a_witness_gets_it_as_chat(connect, upstream):
    turns = [
        {"role": "user", "content": [SOURCES["document"], {"type": "text", "text": "Book two.", **CACHED}]},
        {
            "role": "assistant",
            "content": [THINKING, {"type": "tool_use", "id": "t", "name": "book", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "Done."}]},
    ]
    await ask(
        await connect(policy={"witnesses": ["w"]}), False, messages=turns, tools=[BOOK], system="Be brief."
    )
    sent = next(seen for seen in upstream.seen if seen.body["model"] == "w")
    call = {"id": "t", "type": "function", "function": {"name": "book", "arguments": "{}"}}
    assert (sent.target, sent.body["tools"][0]["function"]["parameters"]) == (
        "/v1/chat/completions",
        BOOK["input_schema"],
    )
    assert sent.body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": GUIDE},
        {"role": "user", "content": "Book two."},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t", "content": "Done."},
    ]


def thinks_first(upstream, seen):
    payload = upstream.payload_for(seen)
    if not seen.body.get("stream"):
        return web.json_response(payload | {"content": [THINKING, *payload["content"]]})
    start, *rest = (json.loads(event.partition(b"data: ")[2]) for event in payload)
    thought = [
        {"type": "content_block_start", "index": 0, "content_block": THINKING | {"thinking": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": THINKING["thinking"]},
        },
        {"type": "content_block_stop", "index": 0},
    ]
    moved = [event | {"index": event["index"] + 1} if "index" in event else event for event in rest]
    return stream_of(*map(named, (start, *thought, *moved)))


@either_way
@pytest.mark.parametrize(
    ("action", "answer", "served"),
    [("block", SOUND, SOUND), ("redact", FLAWED, f"{FIRST} {LAST}"), ("abstain", FLAWED, "Unsure.")],
)
async def test_thinking_is_served_only_with_the_answer_that_it_led_to(
    connect, upstream, is_streamed, action, answer, served
):
    upstream.answer, upstream.hook = answer, lambda seen: thinks_first(upstream, seen)
    message, report = await ask(
        await connect(policy=enforcing(action, abstain_text="Unsure.", **GROUNDED)), is_streamed
    )
    assert (said(message), message.stop_reason, message.usage.output_tokens) == (served, "end_turn", 7)
    assert [block.type for block in message.content] == ["thinking"] * (answer == served) + ["text"]
    assert ({"reason": "reasoning", "start": None, "end": None} in report.get("unchecked", ())) == (
        action != "redact"
    )


@either_way
async def test_escalate_and_revise_answer_in_this_protocol(connect, upstream, is_streamed):
    upstream.answer = FLAWED
    upstream.hook = lambda seen: (
        upstream.reply_as(seen, [SOUND]) if seen.body["model"] == "big" or b"doubted" in seen.data else None
    )
    for action in ("escalate", "revise"):
        message, report = await ask(
            await connect(policy=enforcing(action, escalate_to="big", **GROUNDED)), is_streamed
        )
        assert (said(message), report["action"]) == (SOUND, action)


@either_way
async def test_errors_are_in_its_shape(connect, upstream, is_streamed):
    with pytest.raises(anthropic.UnprocessableEntityError) as blocked:
        await ask(await connect(policy=enforcing()), is_streamed)
    body = blocked.value.body
    assert (body["type"], body["error"]["type"], body["error"]["code"]) == (
        "error",
        "invalid_request_error",
        "uncertain_answer",
    )
    assert body["uncertainty"]["verdict"] == "block"
    with pytest.raises(anthropic.AuthenticationError) as denied:
        await ask(await connect(keys={"team": {"key": "another-key"}}), is_streamed)
    assert denied.value.body["error"]["type"] == "authentication_error"


async def test_a_cut_stream_raises(connect):
    with pytest.raises(anthropic.APIError, match="ended before the answer did"):
        await ask(await connect(), True, model="cut")


async def test_dubitos_own_key_goes_in_both_headers(connect, upstream):
    await ask(await connect(upstream={"api_key": "own"}, keys={"team": {"key": KEY}}), False)
    assert {(seen.headers["x-api-key"], seen.headers["authorization"]) for seen in upstream.seen} == {
        ("own", "Bearer own")
    }


async def test_counting_tokens_stays_open_and_so_does_a_route_that_was_allowed(connect, upstream):
    await (await connect(policy=enforcing())).count_tokens(model="m", messages=MESSAGES)
    message, report = await ask(await connect(policy=enforcing(allow_routes=["POST /v1/messages"])), False)
    assert (said(message), report, len(upstream.seen)) == (DOUBTFUL.text, None, 2)


async def test_a_guarded_stream_ends_with_its_tool_call(connect, upstream):
    upstream.answer, go_on = Say(SOUND, tool_calls=[("book", {"rooms": 64})]), pause(upstream, "It opened")
    messages = await connect(policy=guarding(on_unscored="allow", **GROUNDED))
    async with asyncio.timeout(20), messages.stream(**ASKED, tools=[BOOK]) as stream:
        async for text in stream.text_stream:
            go_on.set()
            assert text in SOUND
        message = await stream.get_final_message()
    assert (said(message), message.content[1].input, message.stop_reason) == (
        SOUND,
        {"rooms": 64},
        "tool_use",
    )


async def test_with_tools_an_answer_that_thinks_is_held_so_that_its_thinking_stays_first(connect, upstream):
    upstream.answer, upstream.hook = FLAWED, lambda seen: thinks_first(upstream, seen)
    with pytest.raises(anthropic.UnprocessableEntityError):
        await ask(await connect(policy=guarding(**GROUNDED)), True, tools=[BOOK])


async def test_a_guarded_stream_that_is_stopped_shows_as_such(connect, upstream):
    upstream.answer, _ = FLAWED, pause(upstream, "It has")
    message, report = await ask(await connect(policy=guarding("abstain", **GROUNDED)), True)
    assert (said(message).partition("\n")[0], message.stop_reason, report["verdict"]) == (
        FIRST,
        "refusal",
        "block",
    )
    async with (await connect(policy=guarding(**GROUNDED))).stream(**ASKED) as stream:
        assert await anext(stream.text_stream) == FIRST
        with pytest.raises(anthropic.APIStatusError, match="is withheld"):
            await anext(stream.text_stream)


async def test_live_claims_are_on_its_events(connect, upstream):
    upstream.answer = FLAWED
    stream = await (await connect(policy=GROUNDED | {"live_claims": True})).create(**ASKED, stream=True)
    claims = [claim async for event in stream for claim in getattr(event, "uncertainty_claims", ())]
    assert [claim["flagged"] for claim in claims] == [False, True, False]
