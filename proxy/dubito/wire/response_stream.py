"""Relay a Responses API stream, holding the terminal event back for the report."""

from dubito.core.report import Report
from dubito.wire.api import Output, Reading
from dubito.wire.logprobs import Entry, read_entries
from dubito.wire.objects import (
    INTEGER,
    TEXT,
    MalformedJson,
    Members,
    encode,
    is_set,
    may_be_lenient,
    members,
    raw,
    read,
)
from dubito.wire.response_output import read_output, without_logprobs
from dubito.wire.sse import Event, data_event


class ResponseStream:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._entries: list[Entry] = []
        self._response: Members = {}
        self._terminal: tuple[Event, Members] | None = None
        self._held: list[bytes] = []
        self._sequence_number = -1
        self.is_complete = False
        self.has_failed = False

    def feed(self, event: Event) -> bytes:
        if event.data is None:
            return event.raw
        if self._terminal:
            self._held.append(event.raw)
            return b""
        try:
            received = members(event.data)
        except MalformedJson:
            return event.raw
        kind = read(received.get("type"), TEXT)
        self._sequence_number = read(received.get("sequence_number"), INTEGER) or 0
        self.has_failed |= kind in ("error", "response.failed") or is_set(received.get("error"))
        if kind == "response.output_text.delta":
            self._entries += read_entries(received.get("logprobs"))
        payload = without_logprobs(received) if self._reading.hide_logprobs else received
        if kind in ("response.completed", "response.incomplete") and is_set(received.get("response")):
            self._response, self._terminal = members(received["response"]), (event, payload)
            self.is_complete = True
            return b""
        is_unchanged = payload == received and not may_be_lenient(event.data)
        return event.raw if is_unchanged else event.with_data(encode(payload))

    def output(self) -> Output:
        return read_output(self._response, self._reading.filtered, self._entries)

    def release(self, report: Report) -> bytes:
        if self._terminal is None:
            return b""
        (event, payload), self._terminal = self._terminal, None
        response = {**members(payload["response"]), "uncertainty": raw(report)}
        return event.with_data(encode({**payload, "response": response})) + b"".join(self._held)

    def error_event(self, error: dict[str, str | None]) -> bytes:
        # The documented event is flat, but SDKs raise only on a nested `error`, so it has both.
        event = {**error, "type": "error", "sequence_number": self._sequence_number + 1, "error": error}
        return b"event: error\n" + data_event(encode(event))
