"""One client's request and the way back to it, over plain ASGI."""

import zlib
from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_REQUEST_BYTES, megabytes
from dubito.upstream.transport import Headers, header
from dubito.wire.objects import MalformedJson, Members, members
from dubito.workers.offload import offload

JSON = (b"content-type", b"application/json")
_GZIP_OR_ZLIB = 47


class Client:
    """One HTTP request and the way back to its sender."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.headers: Headers = scope["headers"]
        self.receive = receive
        self.has_reply_begun = False
        self.key: str | None = None
        """The name of its key, once that is known."""
        self._send = send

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
        _check_size(self.declared_size or 0)
        parts, size = [], 0
        async for part in self.body_parts():
            parts.append(part)
            size += len(part)
            _check_size(size)
        return b"".join(parts)

    async def json(self) -> tuple[bytes, Members]:
        """Return the body, uncompressed, and the members of the object in it."""
        data = await self.body()
        if (encoding := header(self.headers, b"content-encoding").lower()) not in (b"", b"identity"):
            compressed = data
            data = await offload(len(compressed), lambda: _inflate(compressed, encoding))
        try:
            return data, members(data)
        except MalformedJson as error:
            raise ApiError(400, "invalid_json", f"The request body is not valid JSON: {error}.") from None

    async def reply(self, status: int, headers: Headers, body: bytes) -> None:
        await self.begin_reply(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.send(body, is_last=True)

    async def begin_reply(self, status: int, headers: Headers) -> None:
        self.has_reply_begun = True
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def send(self, data: bytes, is_last: bool = False) -> None:
        if data or is_last:
            await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        message = f"The request body is over Dubito's limit of {megabytes(MAX_REQUEST_BYTES)}."
        raise ApiError(413, "request_too_large", message)


def _inflate(data: bytes, encoding: bytes) -> bytes:
    if encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise ApiError(415, "unsupported_encoding", "The request's Content-Encoding must be gzip or deflate.")
    try:
        inflated = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(data, MAX_REQUEST_BYTES + 1)
    except zlib.error:
        raise ApiError(400, "invalid_encoding", "The request body is not compressed as it says.") from None
    _check_size(len(inflated))
    return inflated
