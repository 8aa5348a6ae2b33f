"""Which headers cross the proxy."""

import hashlib

from dubito.upstream.transport import Headers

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


def end_to_end(headers: Headers) -> list[tuple[bytes, bytes]]:
    named = b",".join(value for name, value in headers if name == b"connection")
    dropped = _HOP_BY_HOP.union(named.lower().replace(b" ", b"").split(b",")) if named else _HOP_BY_HOP
    return [pair for pair in headers if pair[0] not in dropped and not pair[0].startswith(b"x-uncertainty-")]


def for_rewritten_body(headers: Headers) -> Headers:
    return [pair for pair in headers if pair[0] not in _OF_THE_BYTES]


def for_rewritten_request(headers: Headers) -> Headers:
    """It advertises only the compression that Dubito can undo."""
    return [*(pair for pair in headers if pair[0] not in _REPLACED), *_OF_JSON]


def for_rewritten_reply(headers: Headers) -> Headers:
    return for_rewritten_body(end_to_end(headers))


def without_identity(headers: Headers) -> Headers:
    """With the client's idempotency key a gateway would replay its answer, and vLLM refuses an id twice."""
    return [pair for pair in headers if b"idempotency" not in pair[0] and pair[0] != b"x-request-id"]


def for_extra_call(headers: Headers, purpose: bytes) -> Headers:
    """`purpose` lets an upstream's logs tell Dubito's own calls from its clients'."""
    kept = [pair for pair in without_identity(headers) if pair[0] not in _NOT_FOR_EXTRA_CALLS]
    return [
        *kept,
        (b"accept", b"application/json"),
        (b"cache-control", b"no-cache"),
        (b"x-dubito-call", purpose),
    ]


def without_credential(headers: Headers) -> Headers:
    return [pair for pair in headers if pair[0] not in _OF_THE_ACCOUNT]


def with_credential(headers: Headers, credential: tuple[bytes, bytes]) -> Headers:
    return [*without_credential(headers), credential]


def keys_in(headers: Headers) -> list[bytes]:
    return sorted({value.split()[-1] for name, value in headers if name in _CREDENTIALS and value.strip()})


def caller_of(headers: Headers) -> str:
    """Stands for the caller's credential, which is itself never kept."""
    return hashlib.sha256(b"\n".join(keys_in(headers))).hexdigest()[:32]
