"""Server-sent events, split at their boundaries however the bytes arrive."""

import re
from typing import Any

from msgspec import Struct

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_EVENT_BYTES, megabytes
from dubito.wire.objects import encode, has_repeated_keys, mended, object_in

DONE = b"[DONE]"
FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")
KEEP_ALIVE = b": scoring\n\n"

# A blank line, with any mix of line ends. A CR that a LF follows is half of one line end, not a whole one.
_BOUNDARY = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r)")
_USUAL_BOUNDARY = re.compile(rb"\n\n")  # Many times faster to look for.
_WORD = re.compile(rb'\s*[\["]?[A-Za-z_-]*[\]"]?\s*')
_DATA = b"data: "
_BOM = b"\xef\xbb\xbf"


class ServerSentEvent(Struct, frozen=True, gc=False):
    """One event of a stream."""

    raw: bytes
    """Exactly as received, so that an event we don't change is relayed byte for byte."""
    data: bytes | None
    """None for a comment."""

    @property
    def is_keep_alive(self) -> bool:
        """Whether its data is at most a word, such as "ping"."""
        return _WORD.fullmatch(self.data or b"") is not None

    def unambiguous(self) -> "ServerSentEvent":
        """Return it so that all parsers agree: no stray line, its object on one line, and no key twice."""
        event, data = self, self.data
        if not _data_start(self.raw):
            lines = [line for line in _lines(self.raw) if line]
            if len(fields := [line for line in lines if line.startswith(FIELDS)]) < len(lines):
                event = ServerSentEvent(b"\n".join(fields) + b"\n\n", data)
        if data and (b"\n" in data or has_repeated_keys(data)) and object_in(data) is not None:
            return _event(event.with_data(mended(data)))
        return event

    def with_data(self, data: bytes) -> bytes:
        """The same event (name, id, comments) around another payload."""
        if start := _data_start(self.raw):
            return self.raw[: start - len(_DATA)] + data_event(data)
        others = [line + b"\n" for line in _lines(self.raw) if line and not line.startswith(b"data:")]
        return b"".join(others) + data_event(data)


def data_event(payload: bytes) -> bytes:
    """Return the event that carries `payload`."""
    return _DATA + payload.replace(b"\n", b"\ndata: ") + b"\n\n"


def named_event(payload: dict[str, Any]) -> bytes:
    """Return the event that carries an object, and is named by its `type`."""
    return f"event: {payload['type']}\n".encode() + data_event(encode(payload))


class EventParser:
    """Splits a stream's bytes into events."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, received: bytes) -> list[ServerSentEvent]:
        """Take in bytes, and return the events that they complete."""
        pending = self._pending
        searched = max(0, len(pending) - 3)  # Searching a long event from its start would be quadratic.
        pending += received
        events, start = [], 0
        boundaries = _BOUNDARY if pending.find(b"\r", searched) >= 0 else _USUAL_BOUNDARY
        for boundary in boundaries.finditer(pending, searched):
            events.append(_event(bytes(pending[start : boundary.end()])))
            start = boundary.end()
        del pending[:start]
        if len(pending) > MAX_EVENT_BYTES:
            message = f"The upstream sent an event over Dubito's limit of {megabytes(MAX_EVENT_BYTES)}."
            raise ApiError(502, "event_too_large", message)
        return events

    def finish(self) -> list[ServerSentEvent]:
        """What follows the last blank line, if it is whole: some servers end their last event with none."""
        last = _event(bytes(self._pending).rstrip() + b"\n\n")
        self._pending.clear()
        return [last] if last.data and (last.data == DONE or object_in(last.data) is not None) else []


def _event(raw: bytes) -> ServerSentEvent:
    if start := _data_start(raw):
        return ServerSentEvent(raw, raw[start:-2])
    data = [line[5:].removeprefix(b" ") for line in _lines(raw) if line.startswith(b"data:")]
    return ServerSentEvent(raw, b"\n".join(data) if data else None)


def _data_start(raw: bytes) -> int:
    """Where its data starts, or 0 unless it is one line of data after at most a name, as nearly all are."""
    line = raw.find(b"\n") + 1 if raw.startswith(b"event:") else 0
    is_usual = raw.startswith(_DATA, line) and raw.find(b"\n", line) == len(raw) - 2 and b"\r" not in raw
    return line + len(_DATA) if is_usual else 0


def _lines(raw: bytes) -> list[bytes]:
    # Split as bytes: as text, U+2028 and its kin inside JSON strings would count as line ends.
    return raw.removeprefix(_BOM).splitlines()
