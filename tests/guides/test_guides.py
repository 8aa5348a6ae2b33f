"""Each guide in docs/guides does what it says. tests/cli/test_walkthrough.py follows blocking.md."""

import asyncio
import json

from tests.support.streams import write_slowly
from tests.support.upstream import Say, ScriptedUpstream


async def test_a_rag_bot_that_streams(follow, upstream):
    first, go_on, loop = "The Hotel Marvolio is in Lisbon.", asyncio.Event(), asyncio.get_running_loop()
    upstream.answer = f"{first} It has 240 rooms. It opened in 1912."
    upstream.hook = lambda seen: write_slowly(upstream, seen, "It has", go_on)

    def show(printed):
        if first in printed:  # Only then does the model write on.
            loop.call_soon_threadsafe(go_on.set)

    guide = await follow("rag")
    async with asyncio.timeout(60):
        assert await guide.run_program(show) == guide.promised
    assert upstream.sample_calls == []


async def test_an_agent(follow, upstream):
    def call(seen):
        order = "A-1042" if b"A-1042" in seen.data else "A-7731"
        said = Say(None, tool_calls=[("refund", {"order_id": order})])
        return upstream.reply_as(seen, [said] * seen.body.get("n", 1))

    upstream.hook = call
    guide = await follow("agent")
    assert await guide.run_program() == guide.promised


async def test_json_extraction(follow, upstream):
    upstream.answer = json.dumps({"vendor": "Acme", "total": 1200, "due": "2026-03-04", "confidence": 0.9})
    upstream.samples = [upstream.answer]
    guide = await follow("extraction")
    assert await guide.run_program() == guide.promised


async def test_a_witness(follow, upstream, monkeypatch, tmp_path):
    monkeypatch.setenv("WITNESS_KEY", "its-own-key")
    upstream.answer, upstream.samples = "Sydney", ["Sydney"]
    async with ScriptedUpstream() as witness:
        witness.samples = ["Canberra"]
        guide = await follow("witness", {"http://vllm:8000/v1": witness.url})
        assert await guide.run_program() == guide.promised

        # The model says Sydney to every question, and the witness knows where that is wrong.
        golds = {f"Which city has hotel {n}?": "Sydney" if n % 2 else "Canberra" for n in range(40)}
        rows = [f"{question},{gold}" for question, gold in golds.items()]
        (tmp_path / "questions.csv").write_text("\n".join(["question,gold", *rows]))
        witness.hook = lambda seen: witness.reply_as(
            seen, [golds[seen.body["messages"][-1]["content"]]] * seen.body.get("n", 1)
        )
        code, out, err = await guide.run_command("eval")
    assert code == 0, err
    assert "The witness llama-70b is worth asking" in out
    assert {seen.headers["authorization"] for seen in witness.seen} == {"Bearer its-own-key"}
