"""LangChain drops the report from the body, so it reads the headers and fetches the report by id."""

import functools
import operator

import openai
import pytest
from langchain_openai import ChatOpenAI
from tests.clients.script import DOUBTFUL, HOTEL, KEY, QUESTION, Hotel, answer_in_json, call_a_tool


@pytest.fixture(params=["chat", "responses"])
async def connect(request):
    # LangChain's default client is cached for the process, and would outlive this test's event loop.
    async with openai.DefaultAsyncHttpxClient() as http:
        yield lambda server, model="m": ChatOpenAI(
            model=model,
            base_url=server.url,
            api_key=KEY,
            max_retries=0,
            stream_usage=True,
            include_response_headers=True,
            use_responses_api=request.param == "responses",
            http_async_client=http,
        )


async def invoke(llm):
    return await llm.ainvoke(QUESTION)


async def stream(llm):
    return functools.reduce(operator.add, [chunk async for chunk in llm.astream(QUESTION)])


async def report_of(llm, message):
    report_id = message.response_metadata["headers"]["x-uncertainty-id"]
    return await llm.root_async_client.get(f"/uncertainty/{report_id}", cast_to=object)


@pytest.mark.parametrize("ask", [invoke, stream])
async def test_the_message_is_the_upstreams_and_leads_to_the_report(connect, proxy, upstream, ask):
    llm = connect(proxy)
    message, expected = await ask(llm), await ask(connect(upstream))
    assert (await report_of(llm, message))["verdict"] == "flag"
    assert (message.text, message.usage_metadata["total_tokens"]) == (DOUBTFUL.text, 14)
    differing = {"id": True, "response_metadata": {"headers"}}
    assert message.model_dump(exclude=differing) == expected.model_dump(exclude=differing)


@pytest.mark.parametrize(
    ("method", "script", "kind"),
    [("json_schema", answer_in_json, "structured"), ("function_calling", call_a_tool, "tool_call")],
)
async def test_structured_output_is_parsed_and_scored(connect, proxy, upstream, method, script, kind):
    script(upstream)
    llm = connect(proxy)
    result = await llm.with_structured_output(Hotel, method=method, include_raw=True).ainvoke(QUESTION)
    assert result["parsed"] == HOTEL
    report = await report_of(llm, result["raw"])
    assert (report["kind"], report["verdict"]) == (kind, "flag")


async def test_errors_and_cut_streams_raise(connect, proxy):
    with pytest.raises(openai.AuthenticationError, match="Incorrect API key"):
        await invoke(connect(proxy, "denied"))
    with pytest.raises(openai.APIError, match="ended before the answer did"):
        await stream(connect(proxy, "cut"))
