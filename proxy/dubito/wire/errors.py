"""OpenAI's error shape, and what other servers make of it."""

import re

import msgspec

from dubito.core.errors import ApiError

# Servers wrap a complaint in objects, arrays or nothing at all. Its words are what they have in common.
_WORD = re.compile(rb"[A-Za-z_]+")
_READ_BYTES = 4096


def error_object(error: ApiError) -> dict[str, str | None]:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"message": error.message, "type": kind, "param": error.param, "code": error.code}


def error_body(error: ApiError) -> bytes:
    return msgspec.json.encode({"error": error_object(error)})


def complaint_words(body: bytes) -> frozenset[str]:
    """The words of an error reply, to look for the names of request fields in."""
    text = body[:_READ_BYTES].replace(b"\\n", b" ")
    return frozenset(word.decode().lower() for word in _WORD.findall(text))
