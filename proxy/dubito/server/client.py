"""One client's request and the way back to it, over plain ASGI."""

import asyncio
import contextlib
import zlib
from collections.abc import AsyncIterator, Callable

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_REQUEST_BYTES, megabytes
from dubito.server.load import Reservation
from dubito.upstream.transport import Headers, header
from dubito.wire.errors import error_object
from dubito.wire.objects import MalformedJson, Members, encode, members
from dubito.wire.sse import data_event
from dubito.workers.offload import offload, take_turn

JSON = (b"content-type", b"application/json")
RETRY_SOON = (b"retry-after", b"1")
_GZIP_OR_ZLIB = 47
_BODY_IDLE_SECONDS = 60
_LAST_WORD_SECONDS = 1
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n")


class Client:
    """One HTTP request and the way back to its sender."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, room: Reservation) -> None:
        self.scope = scope
        self.headers: Headers = scope["headers"]
        self.receive = receive
        self.room = room
        self.has_reply_begun = False
        self.key: str | None = None
        """The name of its key, once that is known."""
        self.error_event: Callable[[ApiError], bytes] = _error_event
        """Writes an error as an event of the stream that it is being sent."""
        self._send = send
        self._reply_headers: Headers = ()
        self._is_between_events = True
        self._has_reply_ended = False

    @property
    def route(self) -> str:
        """The path and query, exactly as they were sent."""
        query = self.scope["query_string"]
        return str((self.scope["raw_path"] + (b"?" + query if query else b"")).decode("latin-1"))

    @property
    def declared_size(self) -> int | None:
        return int(size) if (size := header(self.headers, b"content-length")).isdigit() else None

    async def body_parts(self) -> AsyncIterator[bytes]:
        has_more = True
        while has_more:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            has_more = message.get("more_body", False)
            yield message.get("body", b"")

    async def body(self) -> bytes:
        """Read the whole body, once there is room for it."""
        await self._make_room(self.declared_size or 0)
        parts, size = [], 0
        try:
            async with asyncio.timeout(_BODY_IDLE_SECONDS) as idle:
                async for part in self.body_parts():
                    parts.append(part)
                    size += len(part)
                    await self._make_room(size)
                    if size != self.declared_size:
                        idle.reschedule(asyncio.get_running_loop().time() + _BODY_IDLE_SECONDS)
        except TimeoutError:
            message = f"Nothing more of the request body came for {_BODY_IDLE_SECONDS} s."
            raise ApiError(408, "request_timeout", message, headers=((b"connection", b"close"),)) from None
        if len(parts) > 1:  # Many long bodies may end at once, and each is now copied and parsed.
            await take_turn()
        return b"".join(parts)

    async def json(self) -> tuple[bytes, Members]:
        """Return the body, uncompressed, and the members of the object in it."""
        data = await self.body()
        if (encoding := header(self.headers, b"content-encoding").lower()) not in (b"", b"identity"):
            compressed = data
            data = await offload(len(compressed), lambda: _inflate(compressed, encoding))
            await self._make_room(len(data), may_wait=False)  # It is in memory already.
        try:
            return data, members(data)
        except MalformedJson as error:
            raise ApiError(400, "invalid_json", f"The request body is not valid JSON: {error}.") from None

    async def reply(self, status: int, headers: Headers, body: bytes) -> None:
        await self.begin_reply(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.send(body, is_last=True)

    async def begin_reply(self, status: int, headers: Headers) -> None:
        self.has_reply_begun, self._reply_headers = True, headers
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def send(self, data: bytes, is_last: bool = False) -> None:
        if data or is_last:
            await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})
            self._is_between_events, self._has_reply_ended = data.endswith(_EVENT_ENDS), is_last

    async def cut_short(self, error: ApiError, body: bytes) -> None:
        """End the reply with an error, as `body` or as an event, unless that would garble what is sent."""
        headers = self._reply_headers
        is_stream = b"event-stream" in header(headers, b"content-type")
        is_open = not header(headers, b"content-encoding") and not header(headers, b"content-length")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORD_SECONDS):
                if not self.has_reply_begun:
                    await self.reply(error.status, [JSON, RETRY_SOON], body)
                elif is_stream and is_open and self._is_between_events and not self._has_reply_ended:
                    await self.send(self.error_event(error), is_last=True)

    async def _make_room(self, size: int, may_wait: bool = True) -> None:
        if size > MAX_REQUEST_BYTES:
            message = f"The request body is over Dubito's limit of {megabytes(MAX_REQUEST_BYTES)}."
            raise ApiError(413, "request_too_large", message)
        await self.room.grow_to(size, may_wait)


def _error_event(error: ApiError) -> bytes:
    """For a stream that Dubito passes on unread. The SDKs of every protocol raise on this shape."""
    return b"event: error\n" + data_event(encode({"type": "error", "error": error_object(error)}))


def _inflate(data: bytes, encoding: bytes) -> bytes:
    if encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise ApiError(415, "unsupported_encoding", "The request's Content-Encoding must be gzip or deflate.")
    try:
        return zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, MAX_REQUEST_BYTES + 1)
    except zlib.error:
        raise ApiError(400, "invalid_encoding", "The request body is not compressed as it says.") from None
