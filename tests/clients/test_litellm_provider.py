"""The whole proxy before a provider that has no logprobs, no `n` and no `seed`."""

import os
from unittest.mock import patch

import openai
from tests.clients.script import KEY, ask
from tests.support.anthropic import FakeAnthropic, Turn
from tests.support.proxy import QUESTION

REQUEST = {"model": "anthropic/claude-sonnet-4-5", "messages": [{"role": "user", "content": QUESTION}]}


async def test_samples_score_the_answer_and_refusals_are_paid_for_once(start_proxy):
    async with FakeAnthropic() as provider:
        environment = {"ANTHROPIC_API_BASE": provider.url, "PATH": os.environ["PATH"]}
        with patch.dict(os.environ, environment, clear=True):  # No real key or address gets in.
            proxy = await start_proxy("litellm:", policy={"samples": 3, "deadline_ms": 600_000})
        transport = proxy.dubito.upstreams[0].transport
        send, statuses = transport.send, []

        async def recording(call):  # litellm refuses by itself, so the provider never sees those attempts.
            reply = await send(call)
            statuses.append(reply.status)
            return reply

        transport.send = recording
        async with openai.AsyncOpenAI(base_url=proxy.url, api_key=KEY, max_retries=0) as client:
            for stream in (False, True):
                text, report = await ask(client, **REQUEST, stream=stream)
                assert (text, report["verdict"], report["usage"]["samples"]) == (Turn().text, "pass", 3)
                assert "mean_nll" not in report["signals"]
                assert stream or 400 in statuses

                statuses.clear()
                provider.received.clear()
                provider.script.extend(
                    Turn(f"The capital is {city}.") for city in ("Lyon", "Nice", "Metz", "Caen")
                )
                _, report = await ask(client, **REQUEST, stream=stream)
                assert (report["verdict"], report["usage"]["samples"]) == ("flag", 3)
                assert (statuses, report["usage"]["calls"]) == ([200] * 4, 3)
                assert [received.key for received in provider.received] == [KEY] * 4
