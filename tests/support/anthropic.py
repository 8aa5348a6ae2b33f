"""A loopback server that speaks Anthropic's Messages protocol. Point ANTHROPIC_API_BASE at its `url`."""

import asyncio
import contextlib
import json
import re
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web


@dataclass(frozen=True)
class Turn:
    """What the server does with one request."""

    text: str = "Paris is the capital of France."
    tool: tuple[str, dict] | None = None
    """A tool's name and input, called after the text."""
    status: int = 200
    """Any other status is an error, with `text` as its message."""
    headers: dict[str, str] = field(default_factory=dict)
    fault: str | None = None
    """After a stream's content: `end` it cleanly, `drop` the connection, send an `error` event, or `hang`."""


@dataclass(frozen=True)
class Received:
    key: str | None
    body: dict


class FakeAnthropic:
    """Use with `async with`. It plays `script` in order, then answers with `default`."""

    def __init__(self):
        self.url = ""
        self.default = Turn()
        self.script: deque[Turn] = deque()
        self.received: list[Received] = []
        self.abandoned = asyncio.Event()
        app = web.Application()
        app.router.add_post("/v1/messages", self._messages)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=1)

    async def __aenter__(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _messages(self, request):
        body = await request.json()
        self.received.append(Received(request.headers.get("x-api-key"), body))
        turn = self.script.popleft() if self.script else self.default
        if turn.status != 200:
            return web.json_response(_error(turn.status, turn.text), status=turn.status, headers=turn.headers)
        message = message_of(turn, body["model"])
        if not body.get("stream"):
            if turn.fault == "hang":
                await self._hang()
            return web.json_response(message, headers=turn.headers)

        response = web.StreamResponse(headers={"content-type": "text/event-stream", **turn.headers})
        await response.prepare(request)
        with contextlib.suppress(ConnectionResetError):
            for event in events_of(message, turn.fault):
                await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        if turn.fault == "drop":
            request.transport.close()
        if turn.fault == "hang":
            await self._hang()
        return response

    async def _hang(self):
        try:
            await asyncio.Future()
        finally:
            self.abandoned.set()


def _error(status, message):
    kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    return {"type": "error", "error": {"type": kinds.get(status, "api_error"), "message": message}}


def message_of(turn, model):
    content = [{"type": "text", "text": turn.text}] if turn.text else []
    if turn.tool:
        content.append({"type": "tool_use", "id": "toolu_1", "name": turn.tool[0], "input": turn.tool[1]})
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if turn.tool else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": 12, "output_tokens": 7},
    }


def events_of(message, fault=None):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, text, kind, name = {"text": ""}, block["text"], "text_delta", "text"
        else:
            empty, text, kind, name = (
                {"input": {}},
                json.dumps(block["input"]),
                "input_json_delta",
                "partial_json",
            )
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for word in re.findall(r"\s*\S+|\s+", text):
            yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: word}}
        yield {"type": "content_block_stop", "index": index}
    if fault == "error":
        yield _error(529, "Overloaded")
    if not fault:
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 7}}
        yield {"type": "message_stop"}
