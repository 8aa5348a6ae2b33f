"""The real litellm library in a real worker, between OpenAI's SDK and a stand-in for Anthropic."""

import asyncio
import contextlib
import json
import os
from unittest.mock import patch

import anthropic
import openai
import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from tests.support.anthropic import FakeAnthropic, Turn

from dubito.workers.process import Worker

pytestmark = [
    pytest.mark.asyncio(loop_scope="module"),
    pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning"),  # The SDK, of legacy completions.
]

MODEL = "anthropic/claude-sonnet-4-5"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
ANSWER = Turn().text
CALLER_KEY = "the-callers-key"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server():
    async with FakeAnthropic() as server:
        yield server


@pytest.fixture
def provider(server):
    server.script.clear()
    server.received.clear()
    server.abandoned.clear()
    return server


@contextlib.asynccontextmanager
async def bridge(server, **environment):
    worker = Worker("litellm", "dubito.workers.litellm_bridge:create_app")
    environment |= {"ANTHROPIC_API_BASE": server.url, "PATH": os.environ["PATH"]}
    try:
        with patch.dict(os.environ, environment, clear=True):  # No real key or address gets in.
            await worker.start()
        async with openai.AsyncOpenAI(
            base_url=await worker.url(), api_key=CALLER_KEY, max_retries=0
        ) as client:
            yield client
    finally:
        await worker.close()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(server):
    async def embed(_):
        data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
        usage = {"prompt_tokens": 1, "total_tokens": 1}
        return web.json_response({"object": "list", "model": "small", "data": data, "usage": usage})

    app = web.Application()
    app.router.add_post("/embeddings", embed)  # Anthropic has none.
    async with (
        TestServer(app) as embedder,
        bridge(server, LITELLM_DROP_PARAMS="True", OPENAI_API_BASE=str(embedder.make_url(""))) as client,
    ):
        yield client


async def chat(client, **options):
    return await client.chat.completions.create(**{"model": MODEL, "messages": QUESTION} | options)


async def test_a_chat_is_translated_both_ways_with_the_callers_key(client, provider):
    reply = await chat(client, temperature=0.3, n=1, presence_penalty=0, logprobs=False, store=False)

    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (ANSWER, "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (12, 7)
    (sent,) = provider.received
    assert (sent.key, sent.body["model"], sent.body["temperature"]) == (CALLER_KEY, "claude-sonnet-4-5", 0.3)


async def test_the_operators_key_wins_and_stays_secret(provider):
    provider.script.append(Turn("the-operators-key was revoked", status=401))
    async with bridge(provider, ANTHROPIC_API_KEY="the-operators-key") as client:
        with pytest.raises(openai.AuthenticationError, match=r"\[redacted\] was revoked"):
            await chat(client)
    assert [sent.key for sent in provider.received] == ["the-operators-key"]


async def test_text_and_tool_calls_arrive_plain_and_streamed(client, provider):
    provider.script += [Turn("Let me look.", tool=("weather", {"city": "Paris"}))] * 2
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    plain = await chat(client, tools=tools)
    async with client.chat.completions.stream(
        model=MODEL, messages=QUESTION, tools=tools, stream_options={"include_usage": True}
    ) as stream:
        streamed = await stream.get_final_completion()

    for reply in (plain, streamed):
        (choice,) = reply.choices
        assert (choice.message.content, choice.finish_reason) == ("Let me look.", "tool_calls")
        assert json.loads(choice.message.tool_calls[0].function.arguments) == {"city": "Paris"}
        assert (choice.message.role, reply.usage.total_tokens) == ("assistant", 19)


async def test_responses_plain_and_streamed(client, provider):
    plain = await client.responses.create(model=MODEL, input="Capital?", store=False)
    async with client.responses.stream(model=MODEL, input="Capital?") as stream:
        streamed = await stream.get_final_response()
    assert plain.output_text == streamed.output_text == ANSWER


async def test_legacy_completions_plain_and_streamed(client, provider):
    plain = await client.completions.create(model=MODEL, prompt="Capital?")
    stream = await client.completions.create(model=MODEL, prompt="Capital?", stream=True)
    assert plain.choices[0].text == "".join([chunk.choices[0].text or "" async for chunk in stream]) == ANSWER


async def test_embeddings(client):
    reply = await client.embeddings.create(model="openai/small", input="Paris")
    assert reply.data[0].embedding == [0.5, 0.25]


@pytest.mark.parametrize("fault", ["end", "drop", "error"])
@pytest.mark.parametrize("route", ["chat", "responses", "completions"])
async def test_a_cut_stream_ends_in_an_error_and_never_finishes(client, provider, route, fault):
    provider.script.append(Turn(fault=fault))
    api, prompt = {
        "chat": (client.chat.completions, {"messages": QUESTION}),
        "responses": (client.responses, {"input": "Capital?"}),
        "completions": (client.completions, {"prompt": "Capital?"}),
    }[route]
    async with api.with_streaming_response.create(model=MODEL, stream=True, **prompt) as response:
        text = await response.text()

    *before, last = [line.removeprefix("data: ") for line in text.splitlines() if line.startswith("data: ")]
    assert json.loads(last)["error"]["message"]
    assert not [event for event in before if '"stop"' in event or "response.completed" in event]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 401, 403, 429, 500, 529])
async def test_provider_errors_keep_their_status_and_are_not_retried(client, provider, status, stream):
    provider.script.append(Turn(f"Not now, {CALLER_KEY}", status=status, headers={"retry-after": "7"}))
    with pytest.raises(openai.APIStatusError, match="Not now") as failure:
        await chat(client, stream=stream)

    response = failure.value.response
    assert (response.status_code, response.headers["retry-after"]) == (status, "7")
    assert CALLER_KEY not in response.text
    assert len(provider.received) == 1


@pytest.mark.parametrize(
    ("param", "value"),
    [
        ("logprobs", True),
        ("n", 3),
        ("seed", 1),
        ("api_key", "another"),
        ("mock_response", "Lyon"),
        ("drop_params", True),
        ("success_callback", []),
        ("metadata", {}),
        ("extra_headers", {}),
        ("aws_profile_name", "other"),
        ("tools", [{"type": "mcp", "server_label": "files"}]),
        ("messages", None),
        ("messages", ["Hello"]),
    ],
)
async def test_unsupported_parameters_and_litellms_controls_are_refused_by_name(
    client, provider, param, value
):
    with pytest.raises(openai.BadRequestError, match=f"'{param}'") as refusal:
        await chat(client, extra_body={param: value})
    assert (refusal.value.param, provider.received) == (param, [])


async def test_a_caller_cannot_choose_the_address_or_name_a_secret(client, provider):
    with pytest.raises(openai.BadRequestError, match="'api_base'"):
        await chat(client, extra_body={"api_base": provider.url})
    with pytest.raises(openai.NotFoundError, match="No supported provider"):
        await chat(client, model=f"anthropic/{provider.url}")
    with pytest.raises(openai.AuthenticationError):
        await chat(client.with_options(api_key="os.environ/PATH"))
    assert not provider.received


async def test_a_callers_urls_are_not_fetched(client, provider):
    image = {"type": "image_url", "image_url": {"url": f"{provider.url}/cat.png"}}
    with pytest.raises(openai.BadRequestError, match="download is disabled"):
        await chat(client, messages=[{"role": "user", "content": [image]}])


async def test_unknown_models_and_routes_are_404s(client):
    with pytest.raises(openai.NotFoundError, match="No supported provider"):
        await chat(client, model="nobodys-model")
    with pytest.raises(openai.NotFoundError, match="only POST"):
        await client.models.list()


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_ends_the_providers_call(client, provider, stream):
    provider.script.append(Turn(fault="hang"))
    call = asyncio.create_task(chat(client, stream=stream))
    async with asyncio.timeout(30):
        if stream:
            await (await call).close()
        else:
            while not provider.received:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            call.cancel()
        assert await provider.abandoned.wait()


@pytest.mark.parametrize("is_streamed", [False, True])
async def test_anthropics_own_protocol_passes_with_the_callers_key(client, provider, is_streamed):
    request = {"model": MODEL, "max_tokens": 50, "messages": QUESTION, "metadata": {"user_id": "u"}}
    async with anthropic.AsyncAnthropic(
        base_url=str(client.base_url).removesuffix("v1/"), api_key=CALLER_KEY
    ) as sdk:
        if is_streamed:
            stream = await sdk.post("/messages", body=request | {"stream": True}, cast_to=str)
            assert (stream.count("text_delta"), "message_stop" in stream) == (len(ANSWER.split()), True)
        else:
            assert (await sdk.post("/messages", body=request, cast_to=object))["content"][0]["text"] == ANSWER
        with pytest.raises(anthropic.BadRequestError) as refused:
            await sdk.post(
                "/messages", body=request | {"tools": [{"type": "advisor_20260301"}]}, cast_to=object
            )
    assert (refused.value.body["type"], [seen.key for seen in provider.received]) == ("error", [CALLER_KEY])
