"""The one seam through which Dubito talks to an upstream, and which headers cross it."""

import hashlib
from collections.abc import AsyncIterable, Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_REPLY_BYTES, megabytes

Headers = Sequence[tuple[bytes, bytes]]
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer "
    b"transfer-encoding upgrade expect host".split()
)
# These describe the bytes of a body, and are wrong once Dubito has rewritten it.
_OF_THE_BYTES = frozenset(b"content-length content-encoding content-md5 content-digest digest etag".split())
_CREDENTIALS = frozenset(b"authorization api-key x-api-key x-goog-api-key".split())
_OF_THE_ACCOUNT = _CREDENTIALS | {b"openai-organization", b"openai-project"}
_REPLACED = _OF_THE_BYTES | {b"accept-encoding", b"content-type"}
_NOT_FOR_EXTRA_CALLS = frozenset({b"accept", b"cache-control"})
_OF_JSON = ((b"content-type", b"application/json"), (b"accept-encoding", b"gzip"))


class Call(Struct, frozen=True):
    """An HTTP request to an upstream."""

    method: str
    route: str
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
    """A way to reach an upstream: over HTTP, or in this process."""

    @property
    def is_busy(self) -> bool:
        """Whether an extra call would have to queue."""

    async def send(self, call: Call) -> Reply:
        """Send a call and return its reply, or raise `ApiError` if the upstream cannot be reached."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...


def header(headers: Headers, name: bytes) -> bytes:
    """Return a header's first value, or nothing."""
    return next((value for key, value in headers if key == name), b"")


async def read_all(reply: Reply) -> bytes:
    """Read the whole body, and close the reply."""
    parts, size = [], 0
    try:
        while part := await reply.read_some():
            parts.append(part)
            size += len(part)
            check_reply_size(size)
    finally:
        reply.close()
    return b"".join(parts)


def check_reply_size(size: int) -> None:
    """Raise `ApiError` if a reply is too large to hold."""
    if size > MAX_REPLY_BYTES:
        message = f"The upstream's reply is over Dubito's limit of {megabytes(MAX_REPLY_BYTES)}."
        raise ApiError(502, "reply_too_large", message)


def end_to_end(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Drop the headers that belong to one connection, and Dubito's own."""
    named = b",".join(value for name, value in headers if name == b"connection")
    dropped = _HOP_BY_HOP.union(named.lower().replace(b" ", b"").split(b",")) if named else _HOP_BY_HOP
    return [pair for pair in headers if pair[0] not in dropped and not pair[0].startswith(b"x-uncertainty-")]


def for_rewritten_body(headers: Headers) -> Headers:
    """Drop the headers that describe a body's bytes."""
    return [pair for pair in headers if pair[0] not in _OF_THE_BYTES]


def for_rewritten_request(headers: Headers) -> Headers:
    """Return the headers of a JSON request, which accepts only compression that Dubito can undo."""
    return [*(pair for pair in headers if pair[0] not in _REPLACED), *_OF_JSON]


def for_rewritten_reply(headers: Headers) -> Headers:
    """Return the headers to pass on with a reply whose body may change."""
    return for_rewritten_body(end_to_end(headers))


def without_identity(headers: Headers) -> Headers:
    """Drop what identifies one request: a gateway would replay its answer, and vLLM refuses an id twice."""
    return [pair for pair in headers if b"idempotency" not in pair[0] and pair[0] != b"x-request-id"]


def for_extra_call(headers: Headers, purpose: bytes) -> Headers:
    """Return the headers of Dubito's own call. `purpose` tells it from a client's in an upstream's logs."""
    kept = [pair for pair in without_identity(headers) if pair[0] not in _NOT_FOR_EXTRA_CALLS]
    return [
        *kept,
        (b"accept", b"application/json"),
        (b"cache-control", b"no-cache"),
        (b"x-dubito-call", purpose),
    ]


def without_credential(headers: Headers) -> Headers:
    """Drop the API key, and the account that goes with it."""
    return [pair for pair in headers if pair[0] not in _OF_THE_ACCOUNT]


def of_the_trace(headers: Headers) -> Headers:
    """Keep only what ties a call to the client's trace. Any other header may be a secret of some gateway."""
    return [pair for pair in headers if pair[0] == b"traceparent"]


def keys_in(headers: Headers) -> list[bytes]:
    """Return the API keys in the headers."""
    return sorted({value.split()[-1] for name, value in headers if name in _CREDENTIALS and value.strip()})


def caller_of(headers: Headers) -> str:
    """Return a digest that stands for the caller's credential, which is itself never kept."""
    return hashlib.sha256(b"\n".join(keys_in(headers))).hexdigest()[:32]
