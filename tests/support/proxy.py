"""A real Dubito on a loopback port, in the test's own event loop, with a client for it."""

import asyncio
import contextlib
import json
from dataclasses import dataclass

import aiohttp

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.server.hosting import Server, listen, url_of

QUESTION = "What is the capital of France?"


def chat_body(question=QUESTION, **fields):
    return {"model": "m", "messages": [{"role": "user", "content": question}], **fields}


@dataclass
class Received:
    status: int
    headers: dict
    data: bytes

    @property
    def json(self):
        return json.loads(self.data, parse_constant=_refuse)

    @property
    def events(self):
        """The payloads of a stream: objects, and "[DONE]"."""
        lines = [line[5:].strip() for line in self.data.splitlines() if line.startswith(b"data:")]
        return ["[DONE]" if line == b"[DONE]" else json.loads(line, parse_constant=_refuse) for line in lines]

    @property
    def report(self):
        """From a body, or from the one event that carries it."""
        if "event-stream" not in self.headers["content-type"]:
            return self.json.get("uncertainty", self.json)
        holders = [event.get("response", event) for event in self.events if isinstance(event, dict)]
        (report,) = [holder["uncertainty"] for holder in holders if "uncertainty" in holder]
        return report


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass
class Proxy:
    dubito: Dubito
    origin: str
    session: aiohttp.ClientSession

    @property
    def url(self):
        return f"{self.origin}/v1"

    async def request(self, method, path, **arguments):
        url = path if "://" in str(path) else self.origin + path
        async with self.session.request(method, url, **arguments) as response:
            return Received(response.status, response.headers, await response.read())

    async def post(self, path, body, headers=None):
        return await self.request("POST", path, json=body, headers=headers)

    async def chat(self, question=QUESTION, headers=None, **fields):
        return await self.post("/v1/chat/completions", chat_body(question, **fields), headers)


@contextlib.asynccontextmanager
async def running_proxy(url=None, policy=None, upstream=None, **settings):
    """`policy` holds the default policy's settings, and `upstream` more settings of the upstream at `url`."""
    settings = {"judge": "lexical", "store": ":memory:", "policies": {"default": policy or {}}, **settings}
    settings.setdefault("cache_minutes", 0)  # Tests repeat one question with other scripted samples.
    if url:
        settings["upstreams"] = {"main": {"url": url, **(upstream or {})}}
    async with await asyncio.to_thread(Dubito, Settings(**settings)) as dubito:
        await dubito.load()
        server, listener = Server(dubito.asgi, shutdown_seconds=1), listen("127.0.0.1", 0)
        origin = url_of(listener)
        await asyncio.to_thread(server.config.load)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
                yield Proxy(dubito, origin, session)
        finally:
            server.should_exit = True
            await serving


async def until(condition, seconds=20):
    """Wait for something that must happen. The limit only turns a hang into a failure."""
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110 - there is no event to wait on
            await asyncio.sleep(0.01)
