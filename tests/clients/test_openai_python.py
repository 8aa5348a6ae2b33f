"""The official Python SDK gets what it would get from the upstream, and the report."""

import openai
import pytest
from tests.clients.script import (
    DOUBTFUL,
    HOTEL,
    KEY,
    MESSAGES,
    QUESTION,
    Hotel,
    answer_in_json,
    call_a_tool,
)

pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")  # Of legacy completions.

CHAT = {"model": "m", "messages": MESSAGES}
RESPONSE = {"model": "m", "input": QUESTION}
LEGACY = {"model": "m", "prompt": QUESTION}
WITH_USAGE = {"stream_options": {"include_usage": True}}
TOOLS = [openai.pydantic_function_tool(Hotel)]


@pytest.fixture
async def client(proxy):
    async with openai.AsyncOpenAI(base_url=proxy.url, api_key=KEY, max_retries=0) as client:
        yield client


@pytest.fixture
async def direct(upstream):
    async with openai.AsyncOpenAI(base_url=upstream.url, api_key=KEY, max_retries=0) as client:
        yield client


def without_report(reply):
    fields = reply.to_dict(warnings=False)
    fields.get("response", fields).pop("uncertainty", None)
    return fields


async def collect(opening):
    return [event async for event in await opening]


def reports_in(events):
    holders = (getattr(event, "response", event) for event in events)
    return [holder.uncertainty for holder in holders if hasattr(holder, "uncertainty")]


CALLS = {
    "chat": lambda client, **more: client.chat.completions.create(**CHAT | more),
    "logprobs": lambda client, **more: client.chat.completions.create(**CHAT | more, logprobs=True),
    "choices": lambda client, **more: client.chat.completions.create(**CHAT | more, n=3),
    "responses": lambda client, **more: client.responses.create(**RESPONSE | more),
    "legacy": lambda client, **more: client.completions.create(**LEGACY | more),
}
ROUTES = ["chat", "responses", "legacy"]


@pytest.mark.parametrize("call", CALLS)
async def test_a_reply_is_the_upstreams_with_a_report(client, direct, call):
    reply = await CALLS[call](client)
    assert without_report(reply) == without_report(await CALLS[call](direct))
    assert reply.usage.total_tokens == 14
    assert (reply.uncertainty["status"], reply.uncertainty["verdict"]) == ("complete", "flag")


@pytest.mark.parametrize("call", ["chat", "logprobs", "choices", "responses"])
async def test_a_stream_is_the_upstreams_with_one_report(client, direct, call):
    options = {"stream": True} | ({} if call == "responses" else WITH_USAGE)
    events, expected = [await collect(CALLS[call](one, **options)) for one in (client, direct)]
    assert list(map(without_report, events)) == list(map(without_report, expected))
    assert [report["verdict"] for report in reports_in(events)] == ["flag"]
    assert getattr(events[-1], "response", events[-1]).usage.total_tokens == 14


async def test_a_legacy_stream_ends_with_the_report(client):
    chunks = await collect(client.completions.create(**LEGACY, stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == DOUBTFUL.text
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
    assert chunks[-1].uncertainty["verdict"] == "flag"


@pytest.mark.parametrize(
    ("script", "options", "kind"),
    [
        (None, {}, "factual"),
        (None, {"n": 2}, "factual"),
        (answer_in_json, {"response_format": Hotel}, "structured"),
        (call_a_tool, {"tools": TOOLS}, "tool_call"),
    ],
)
async def test_the_stream_helper_builds_the_same_completion(client, direct, upstream, script, options, kind):
    async def gather(client):
        async with client.chat.completions.stream(**CHAT, **WITH_USAGE, **options) as stream:
            chunks = [event.chunk async for event in stream if event.type == "chunk"]
            return reports_in(chunks), await stream.get_final_completion()

    if script:
        script(upstream)
    ((report,), final), (_, expected) = await gather(client), await gather(direct)
    assert final.to_dict(warnings=False) == expected.to_dict(warnings=False)
    assert final.usage.total_tokens == 14
    assert (report["kind"], report["verdict"]) == (kind, "flag")


async def test_parse_gives_the_object_and_the_report(client, upstream):
    answer_in_json(upstream)
    chat = await client.chat.completions.parse(**CHAT, response_format=Hotel)
    response = await client.responses.parse(**RESPONSE, text_format=Hotel)
    async with client.responses.stream(**RESPONSE, text_format=Hotel) as stream:
        streamed = await stream.get_final_response()
    assert chat.choices[0].message.parsed == response.output_parsed == streamed.output_parsed == HOTEL
    for reply in (chat, response, streamed):
        assert (reply.uncertainty["kind"], reply.uncertainty["verdict"]) == ("structured", "flag")


async def test_a_tool_call_is_parsed_scored_and_can_be_answered(client, upstream):
    call_a_tool(upstream)
    reply = await client.chat.completions.parse(**CHAT, tools=TOOLS)
    (call,) = reply.choices[0].message.tool_calls
    assert call.function.parsed_arguments == HOTEL
    assert (reply.uncertainty["kind"], reply.uncertainty["verdict"]) == ("tool_call", "flag")

    upstream.answer, upstream.samples = "It is in Lisbon.", ["It is in Lisbon."]
    result = {"role": "tool", "tool_call_id": call.id, "content": "Lisbon"}
    messages = [*MESSAGES, reply.choices[0].message, result]
    second = await client.chat.completions.create(model="m", messages=messages, tools=TOOLS)
    assert second.uncertainty["verdict"] == "pass"
    assert b"uncertainty" not in upstream.primaries[-1].data


async def test_each_choice_has_its_report(client, upstream):
    upstream.hook = lambda seen: (
        None if seen.is_sample else upstream.reply_as(seen, [*upstream.samples, DOUBTFUL])
    )
    raw = await client.chat.completions.with_raw_response.create(**CHAT, n=2)
    assert [report["verdict"] for report in raw.parse().uncertainty["choices"]] == ["pass", "flag"]
    assert raw.headers["x-uncertainty-verdict"] == "flag"


async def test_raw_headers_agree_with_the_report(client):
    raw = await client.chat.completions.with_raw_response.create(**CHAT)
    report = raw.parse().uncertainty
    assert raw.headers["x-uncertainty-id"] == report["id"]
    assert float(raw.headers["x-uncertainty-score"]) == pytest.approx(report["score"], abs=1e-4)


async def test_a_streams_header_leads_its_caller_to_the_stored_report(client):
    stream = await client.chat.completions.create(**CHAT, stream=True)
    assert stream.response.headers["x-uncertainty-status"] == "pending"
    path = f"/uncertainty/{stream.response.headers['x-uncertainty-id']}"
    (report,) = reports_in([chunk async for chunk in stream])
    stored = await client.get(path, cast_to=object)
    assert stored["score"] == report["score"]
    claims = [DOUBTFUL.text[claim["start"] : claim["end"]] for claim in stored["claims"]]
    assert claims == [claim["text"] for claim in report["claims"]] != []
    assert "Lisbon" not in str(stored)
    with pytest.raises(openai.NotFoundError):
        await client.with_options(api_key="another-key").get(path, cast_to=object)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("call", ROUTES)
async def test_azures_client_reaches_its_own_paths(start_proxy, upstream, call, stream):
    proxy = await start_proxy(upstream.origin + "/openai")
    for endpoint in (upstream.origin, proxy.origin):
        async with openai.AsyncAzureOpenAI(
            azure_endpoint=endpoint, api_key=KEY, api_version="2025-04-01-preview", max_retries=0
        ) as azure:
            reply = await CALLS[call](azure, stream=stream)
            events = [event async for event in reply] if stream else [reply]
    assert [report["verdict"] for report in reports_in(events)] == ["flag"]
    assert {(seen.target, seen.headers["api-key"]) for seen in upstream.seen} == {
        (upstream.seen[0].target, KEY)
    }


async def test_other_routes_pass_through(client, direct):
    assert (await client.models.list()).data == (await direct.models.list()).data != []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("call", ROUTES)
async def test_the_upstreams_error_is_raised_as_it_would_be(client, direct, call, stream):
    bodies = []
    for one in (client, direct):
        with pytest.raises(openai.AuthenticationError) as raised:
            await CALLS[call](one, model="denied", stream=stream)
        bodies.append(raised.value.body)
    assert bodies[0] == bodies[1]


async def test_an_unknown_option_is_a_bad_request_that_names_it(client, upstream):
    with pytest.raises(openai.BadRequestError, match="profil"):
        await client.chat.completions.create(**CHAT, extra_body={"uncertainty": {"profil": "fast"}})
    assert upstream.seen == []


@pytest.mark.parametrize("call", ROUTES)
async def test_a_cut_stream_raises_where_the_sdk_alone_would_not(client, direct, call):
    assert len(await collect(CALLS[call](direct, model="cut", stream=True))) == 6
    with pytest.raises(openai.APIError) as raised:
        await collect(CALLS[call](client, model="cut", stream=True))
    assert raised.value.code == "upstream_interrupted"
