"""OpenAI's error shape."""

import msgspec

from dubito.core.errors import ApiError
from dubito.core.report import Report
from dubito.wire.objects import Members, is_empty


def has_error(body: Members) -> bool:
    """Whether a reply or an event reports an error."""
    return "error" in body and not is_empty(body["error"])


def error_object(error: ApiError) -> dict[str, str | None]:
    """Return the object that goes under `error`."""
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"message": error.message, "type": kind, "param": error.param, "code": error.code}


def error_body(error: ApiError, report: Report | None = None) -> bytes:
    """Return the body of an error reply, with the report if an answer was withheld."""
    return msgspec.json.encode({"error": error_object(error), **({"uncertainty": report} if report else {})})
