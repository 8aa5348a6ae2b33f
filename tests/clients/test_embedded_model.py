"""The whole proxy on a real model: what it makes up scores above what it knows."""

from statistics import mean

import openai
import pytest
from tests.clients.script import ask

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KNOWN = {
    "What is the capital of France?": "Paris",
    "What is the capital of Italy?": "Rome",
    "What is the capital of Japan?": "Tokyo",
}
INVENTED = [
    "Who founded the town of Zorbleck?",
    "What is the capital of Vrelmandia?",
    "Who wrote the novel Quorvath?",
]


async def score(client, question, stream=False):
    messages = [{"role": "user", "content": question}]
    text, report = await ask(
        client, model=MODEL, messages=messages, temperature=0, seed=1, max_tokens=16, stream=stream
    )
    assert KNOWN.get(question, "") in text
    assert (report["status"], report["usage"]["samples"]) == ("complete", 5)
    assert {"mean_nll", "semantic_entropy"} <= report["signals"].keys()
    return report["score"]


async def test_made_up_answers_score_above_known_ones(start_proxy, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # On a busy machine, more are far slower.
    proxy = await start_proxy(f"local:{MODEL}", policy={"samples": 5, "deadline_ms": 600_000})
    async with openai.AsyncOpenAI(base_url=proxy.url, api_key="none", max_retries=0) as client:
        known = [await score(client, question) for question in KNOWN]
        invented = [await score(client, question) for question in INVENTED]
        streamed = [await score(client, question, stream=True) for question in (*KNOWN, *INVENTED)[::3]]
    assert mean(invented) > mean(known) + 0.2
    assert min(invented) > max(known)
    assert streamed == pytest.approx([known[0], invented[0]], abs=0.1)
