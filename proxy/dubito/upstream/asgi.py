"""The transport for an ASGI app in this process."""

import asyncio
import logging
from collections.abc import AsyncIterable, AsyncIterator
from contextvars import ContextVar
from urllib.parse import unquote

from starlette.types import ASGIApp, Message, Scope

from dubito.core.errors import ApiError
from dubito.upstream.transport import Call, Headers, header
from dubito.workers.failures import without_message

log = logging.getLogger(__name__)

CLIENTS_SCOPE: ContextVar[Scope] = ContextVar("scope")
"""Every call inherits it, as the app finds its state and its client there."""

_BUFFERED_PARTS = 16
# Dubito can undo no compression here, and there is no wire to save bytes on.
_REPLACED = frozenset({b"accept-encoding", b"content-length"})
# These would have the app send a reply in other ways than as bytes.
_NOT_INHERITED = frozenset({"extensions", "route", "endpoint", "path_params", "router"})


class AsgiTransport:
    """A `Transport` that calls an ASGI app, with no socket between."""

    is_busy = False

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._running: set[asyncio.Task[None]] = set()

    async def send(self, call: Call) -> "AsgiReply":
        reply = AsgiReply(call.body)
        task = asyncio.create_task(reply.run(self._app, _scope_of(call)))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        reply.task = task
        try:
            await reply.begun.wait()
            if not reply.status:
                raise ApiError(502, "upstream_unreachable", "The app failed without a reply.")
        except BaseException:
            reply.close()
            raise
        return reply

    async def start(self) -> None:
        """The app's own server starts it."""

    async def close(self) -> None:
        for task in self._running:
            task.cancel()


class AsgiReply:
    task: asyncio.Task[None]

    def __init__(self, body: bytes | AsyncIterable[bytes]) -> None:
        self.status = 0
        self.headers: Headers = ()
        self.begun = asyncio.Event()
        self._request = _messages(body)
        self._parts: asyncio.Queue[bytes | None] = asyncio.Queue(_BUFFERED_PARTS)
        """Empty bytes are the end, and None is a break."""
        self._closed = asyncio.Event()
        self._is_sent = self._is_read = False

    async def run(self, app: ASGIApp, scope: Scope) -> None:
        try:
            await app(scope, self._receive, self._send)
        except Exception as error:  # noqa: BLE001 - its server would have logged it
            log.error("The app failed with %s", without_message(error))
        self.begun.set()
        if not self._is_sent:
            await self._parts.put(None)

    async def read_some(self) -> bytes:
        if self._is_read:
            return b""
        part = await self._parts.get()
        self._is_read = not part
        if part is None:
            raise ApiError(502, "upstream_interrupted", "The app's reply broke off.")
        return part

    def close(self) -> None:
        self._closed.set()
        if not self._is_sent:  # After its reply, an app may still have background work to do.
            self.task.cancel()

    async def _receive(self) -> Message:
        if message := await anext(self._request, None):
            return message
        await self._closed.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            self.headers = [(name.lower(), value) for name, value in message.get("headers", ())]
            self.begun.set()
        elif message["type"] == "http.response.body":
            if body := message.get("body"):
                await self._parts.put(bytes(body))
            if not message.get("more_body"):
                await self._parts.put(b"")
                self._is_sent = True


async def _messages(body: bytes | AsyncIterable[bytes]) -> AsyncIterator[Message]:
    if not isinstance(body, bytes):
        async for part in body:
            yield {"type": "http.request", "body": part, "more_body": True}
    yield {"type": "http.request", "body": body if isinstance(body, bytes) else b""}


def _scope_of(call: Call) -> Scope:
    clients = CLIENTS_SCOPE.get()
    path, _, query = call.route.partition("?")
    path = clients.get("root_path", "") + path
    headers = [(b"host", header(clients["headers"], b"host")), *call.headers]
    if isinstance(call.body, bytes):
        headers = [
            *(pair for pair in headers if pair[0] not in _REPLACED),
            (b"content-length", b"%d" % len(call.body)),
        ]
    return {name: value for name, value in clients.items() if name not in _NOT_INHERITED} | {
        "method": call.method,
        "path": unquote(path),
        "raw_path": path.encode("latin-1"),
        "query_string": query.encode("latin-1"),
        "headers": headers,
        "state": dict(clients.get("state", {})),
    }
