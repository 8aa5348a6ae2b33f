"""A running proxy in front of two upstreams that replay recorded answers: a model's, and its witnesses'."""

import asyncio
import contextlib
import json
import tempfile
from collections import Counter
from pathlib import Path

import openai
from aiohttp import web
from rig import dubito

# Accuracy is measured here, not speed, so a slow machine must not turn reports partial.
PATIENT = {"deadline_ms": 600_000}


class Replay:
    """Asks a proxy one row's question at a time, and answers its calls from that row."""

    def __init__(self):
        self.client = self._row = None
        self._given = Counter()

    async def report(self, row, **options):
        self._row, self._given = row, Counter()
        settings = {name: row.fields[name] for name in ("messages", "tools") if row.fields.get(name)}
        reply = await self.client.chat.completions.create(
            model="model", **settings, extra_body={"uncertainty": options}
        )
        assert reply.uncertainty["usage"]["samples"] <= self._given.total()
        return reply.uncertainty | {"extra_answers": self._given.total()}

    async def chat(self, request):
        body, row = await request.json(), self._row
        model, said = body["model"], [row.answer]
        if "x-dubito-call" in request.headers:
            recorded = row.samples if model == "model" else next(iter(row.witnesses.values()))
            said = recorded[self._given[model] :][: body.get("n", 1)]
            self._given[model] += len(said)
        choices = [{"index": at, **_choice(one)} for at, one in enumerate(said)]
        return web.json_response({"choices": choices})


def _choice(said):
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in said.tool_calls
    ]
    tokens = said.tokens if isinstance(said.tokens, tuple) else ()
    entries = [
        {
            "token": said.text[token.start : token.end],
            "logprob": token.logprob,
            "top_logprobs": [{"token": one.token, "logprob": one.logprob} for one in token.alternatives],
        }
        for token in tokens
    ]
    message = {"content": said.text, "tool_calls": calls or None}
    return {"message": message, "logprobs": {"content": entries or None}, "finish_reason": "stop"}


@contextlib.asynccontextmanager
async def replaying():
    """The models are named `model` and `witness`. A request must turn the witness off to go without."""
    replay, app = Replay(), web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", replay.chat)
    runner = web.AppRunner(app)
    await runner.setup()
    for _ in range(2):
        await web.TCPSite(runner, "127.0.0.1", 0).start()
    upstreams = {
        name: {"url": f"http://127.0.0.1:{port}/v1", "models": name}
        for name, (_, port) in zip(("model", "witness"), runner.addresses, strict=True)
    }
    policy = {"witnesses": ["witness"], **PATIENT}
    settings = {"upstreams": upstreams, "policies": {"default": policy}, "cache_minutes": 0}
    with tempfile.TemporaryDirectory() as folder:
        await asyncio.to_thread((config := Path(folder, "dubito.yaml")).write_text, json.dumps(settings))
        with dubito(None, ":memory:", "--config", config) as proxy:
            replay.client = openai.AsyncOpenAI(base_url=proxy.url, api_key="none")
            yield replay
    await runner.cleanup()
