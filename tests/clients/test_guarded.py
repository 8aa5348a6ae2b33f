"""What each OpenAI client makes of a guarded stream, a stopped one and live claims."""

import asyncio
import json

import openai
import pytest
from langchain_openai import ChatOpenAI
from tests.clients.script import KEY, MESSAGES
from tests.support.streams import FIRST, FLAWED, GROUNDED, LAST, QUESTION, SOUND, guarding, write_slowly

CASES = {
    "passed": (guarding(), SOUND, {"text": SOUND, "end": "stop"}),
    "redacted": (guarding("redact"), FLAWED, {"text": f"{FIRST} {LAST}", "end": "stop"}),
    "blocked": (guarding(), FLAWED, {"text": FIRST, "end": "error"}),
    "abstained": (
        guarding("abstain", abstain_text="No."),
        FLAWED,
        {"text": f"{FIRST}\n\nNo.", "end": "content_filter"},
    ),
    "live": ({"live_claims": True}, FLAWED, {"text": FLAWED, "end": "stop", "flagged": [False, True, False]}),
}


@pytest.fixture(params=CASES)
async def case(request, start_proxy, upstream):
    """A proxy, and what a client should see. The upstream pauses, so that sentences go out before its end."""
    policy, upstream.answer, expected = CASES[request.param]

    def reply(seen):
        asyncio.get_running_loop().call_later(0.2, (go_on := asyncio.Event()).set)
        return write_slowly(upstream, seen, "It has", go_on)

    upstream.hook = reply
    return await start_proxy(policy=policy | GROUNDED), {"flagged": []} | expected


async def outcome(read):
    seen = {"text": "", "flagged": []}

    def note(text, event=None):
        seen["text"] += text or ""
        seen["flagged"] += [claim["flagged"] for claim in getattr(event, "uncertainty_claims", ())]

    try:
        end = await read(note)
    except openai.APIError as error:
        end = "error" if error.code == "uncertain_answer" else error
    return seen | {"end": end}


async def test_openai_python(case):
    proxy, expected = case

    async def chat(note):
        async for chunk in await client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
            note(chunk.choices[0].delta.content, chunk)
        return chunk.choices[0].finish_reason

    async def responses(note):
        async with client.responses.stream(model="m", input=QUESTION) as stream:
            async for event in stream:
                note(event.delta if event.type == "response.output_text.delta" else "")
        assert event.response.output_text == expected["text"]
        return event.response.incomplete_details.reason if event.type == "response.incomplete" else "stop"

    async with openai.AsyncOpenAI(base_url=proxy.url, api_key=KEY, max_retries=0) as client:
        assert await outcome(chat) == expected
        assert await outcome(responses) == expected | {"flagged": []}  # That helper rebuilds its events.


@pytest.mark.parametrize("uses_responses", [False, True])
async def test_langchain(case, uses_responses):
    proxy, expected = case

    async def read(note):
        about = {}
        async for chunk in llm.astream(QUESTION):
            note(chunk.text)
            about |= chunk.response_metadata
        if uses_responses:
            return (about.get("incomplete_details") or {}).get("reason", "stop")
        return about["finish_reason"]

    async with openai.DefaultAsyncHttpxClient() as http:
        settings = {"base_url": proxy.url, "api_key": KEY, "max_retries": 0, "http_async_client": http}
        llm = ChatOpenAI(model="m", use_responses_api=uses_responses, **settings)
        assert await outcome(read) == expected | {"flagged": []}  # It drops the fields that it does not know.


async def test_openai_node_and_the_ai_sdk(case, node, run):
    proxy, expected = case
    seen = json.loads(await run(node, "guarded.js", proxy.url))
    assert (len(seen), seen) == (5, dict.fromkeys(seen, expected))
