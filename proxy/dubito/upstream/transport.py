"""The one seam through which Dubito talks to an upstream."""

from collections.abc import AsyncIterable, Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_REPLY_BYTES, megabytes

Headers = Sequence[tuple[bytes, bytes]]


class Call(Struct, frozen=True):
    method: str
    target: str
    """The path and query as the client sent them, such as `/v1/models`."""
    headers: Headers
    body: bytes | AsyncIterable[bytes]
    is_extra: bool = False
    """Dubito's own call, which must never hold up a client's."""
    is_opaque: bool = False
    """The reply is relayed unread, so it may stay compressed."""


class Reply(Protocol):
    """A reply whose headers have arrived. Whoever gets one must close it."""

    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Headers:
        """With names in lower case."""

    async def read_some(self) -> bytes:
        """The next bytes, or none at the end. Safe to cancel. Raises `ApiError` if the line is cut."""

    def close(self) -> None: ...


class Transport(Protocol):
    @property
    def is_busy(self) -> bool:
        """Whether an extra call would have to queue."""

    async def send(self, call: Call) -> Reply:
        """Raises `ApiError` if the upstream cannot be reached."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...


def header(headers: Headers, name: bytes) -> bytes:
    return next((value for key, value in headers if key == name), b"")


async def read_all(reply: Reply) -> bytes:
    """The whole body. The reply is closed afterwards."""
    parts, size = [], 0
    try:
        while part := await reply.read_some():
            parts.append(part)
            size += len(part)
            if size > MAX_REPLY_BYTES:
                message = f"The upstream's reply is over Dubito's limit of {megabytes(MAX_REPLY_BYTES)}."
                raise ApiError(502, "reply_too_large", message)
    finally:
        reply.close()
    return b"".join(parts)
