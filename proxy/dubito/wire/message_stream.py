"""Replies in Anthropic's Messages protocol: read whole or from events, and written afresh."""

from collections.abc import Iterator, Sequence
from io import StringIO
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.core.report import Report
from dubito.wire.api import Ending, Output
from dubito.wire.errors import has_error
from dubito.wire.objects import (
    INTEGER,
    NULL,
    Members,
    encode,
    is_object,
    items,
    members,
    object_in,
    raw,
    read,
)
from dubito.wire.parts import (
    REASONING,
    Part,
    Version,
    distinct,
    generation_of,
    is_reasoning,
    read_text,
    text_of,
    unknown,
)
from dubito.wire.sse import ServerSentEvent, named_event

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
}
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
# The record of what the server has done by itself. No client acts on it.
_SERVERS_OWN = ("_tool_use", "_tool_result", "container_upload", "compaction")
_SAYS_NOTHING = ("signature_delta", "citations_delta", "compaction_delta")
_FRAMES = ("ping", "error", "content_block_stop")


def error_object(error: ApiError, report: Report | None = None) -> dict[str, Any]:
    """Return an error in Anthropic's shape, with Dubito's code, and the report if an answer was withheld."""
    kind = _ERROR_TYPES.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    fields = {"type": kind, "message": error.message, "code": error.code, "param": error.param}
    return {"type": "error", "error": fields, **({"uncertainty": report} if report else {})}


def output_of(message: Members, others: Sequence[Version] = (), parts: Version | None = None) -> Output:
    """Return what a message says. A stream gives its `parts`, and any `others` that a client might read."""
    if parts is None:
        if "content" not in message:
            return Output([], None)
        parts = [part for block in items(message["content"]) for part in _read_block(block)]
    reason = text_of(message, "stop_reason")
    answer = generation_of(parts, truncated=reason in _CUT_OFF)
    answer = replace(answer, refused=reason == "refusal" and not answer.text)
    return Output.of([distinct(answer, [parts, *others])], message)


def _read_block(block: Members | Raw, arguments: str = "") -> list[Part]:
    if isinstance(block, Raw):
        return read_text(block)
    kind = text_of(block, "type")
    if kind == "text":
        return read_text(block.get("text"))
    if kind == "tool_use":
        given = arguments or bytes(block.get("input", b"{}")).decode(errors="replace")
        return [Part("call", given, text_of(block, "name"), text_of(block, "id"))]
    if is_reasoning(kind):
        return [REASONING]
    return [] if kind.endswith(_SERVERS_OWN) else unknown(block)


def _object_at(event: Members, name: str) -> Members:
    return members(event[name]) if is_object(event.get(name, NULL)) else {}


class MessageStream:
    """A `Stream` of Messages events, which holds `message_delta` back for the report."""

    def __init__(self) -> None:
        self._message: Members = {}
        self._blocks: list[Members] = []
        self._arguments: list[StringIO] = []
        self._places: dict[int | None, int] = {}
        self._by_block: list[StringIO] = []
        self._text = StringIO()
        self._aside: list[Part] = []
        self._last_delta: tuple[ServerSentEvent, Members] | None = None
        self._held: list[bytes] = []
        self._has_ended = self._is_released = self.has_failed = False

    @property
    def is_complete(self) -> bool:
        return self._has_ended and not self.has_failed

    @property
    def texts(self) -> Sequence[str]:
        return [self._text.getvalue()]

    def feed(self, event: ServerSentEvent) -> bytes:
        if event.data is None:
            return event.raw
        payload = members(event.data)
        kind = text_of(payload, "type")
        self.has_failed |= kind == "error" or has_error(payload)
        self._collect(kind, payload)
        if kind != "message_delta" or self._is_released:
            return self.pass_unread(event)
        earlier, self._last_delta = self._flush(), (event, payload)
        return earlier

    def pass_unread(self, event: ServerSentEvent) -> bytes:
        if self._is_released or not (self._last_delta or self._has_ended):
            return event.raw
        self._held.append(event.raw)
        return b""

    def output(self) -> Output:
        drafts = zip(self._blocks, self._by_block, self._arguments, strict=True)
        blocks = [(block, text.getvalue(), arguments.getvalue()) for block, text, arguments in drafts]
        parts = [
            part
            for block, text, arguments in blocks
            for part in (*_read_block(block, arguments), *([Part("text", text)] if text else ()))
        ]
        # A client may print the deltas as they come, whichever block they are for.
        printed = [Part("text", text) for text in self.texts if text]
        output = output_of(self._message, [printed], [*parts, *self._aside])
        calls = (
            b | {"input": raw(a) if a else raw(bytes(b.get("input", b"{}")).decode())} for b, _, a in blocks
        )
        return replace(output, rest=[call for call in calls if text_of(call, "type") == "tool_use"])

    def release(self, report: Report) -> bytes:
        self._is_released = True
        if self._last_delta:
            self._last_delta[1]["uncertainty"] = raw(report)
        elif self.is_complete:
            self._held.insert(0, _last_delta(self._message, {}, report))
        return self._flush()

    def error_event(self, error: ApiError) -> bytes:
        return named_event(error_object(error))

    def _collect(self, kind: str, payload: Members) -> None:
        index = read(payload.get("index"), INTEGER)
        if kind == "message_start":
            self._message = _object_at(payload, "message")
            for block in items(self._message.get("content")):
                self._open(len(self._blocks), block if isinstance(block, dict) else {"text": block})
        elif kind == "content_block_start":
            self._open(index, _object_at(payload, "content_block"))
        elif kind == "content_block_delta":
            if index not in self._places:
                self._open(index, {})
            self._add(self._places[index], _object_at(payload, "delta"))
        elif kind == "message_delta":
            counted = {name: n for name, n in _object_at(payload, "usage").items() if n != NULL}
            usage = raw(_object_at(self._message, "usage") | counted)
            self._message = self._message | _object_at(payload, "delta") | {"usage": usage}
            self._has_ended |= bool(text_of(self._message, "stop_reason"))
        elif kind == "message_stop":
            self._has_ended = True
        elif kind not in _FRAMES:
            self._aside += unknown(payload)

    def _open(self, index: int | None, block: Members) -> None:
        self._places[index] = len(self._blocks)
        self._blocks.append(block)
        self._by_block.append(StringIO())
        self._arguments.append(StringIO())
        self._text.write(text_of(block, "text"))

    def _add(self, place: int, delta: Members) -> None:
        kind = text_of(delta, "type")
        if kind == "text_delta":
            self._by_block[place].write(text := text_of(delta, "text"))
            self._text.write(text)
        elif kind == "input_json_delta":
            self._arguments[place].write(text_of(delta, "partial_json"))
        elif not is_reasoning(kind) and kind not in _SAYS_NOTHING:
            self._aside += unknown(delta)

    def _flush(self) -> bytes:
        if self._last_delta:
            event, payload = self._last_delta
            self._held.insert(0, event.with_data(encode(payload)))
        held = b"".join(self._held)
        self._last_delta, self._held = None, []
        return held


class MessageWriter:
    """A `Writer` of one block of text, and then of the tool calls."""

    def __init__(self, output: Output) -> None:
        self.message = output.kept(("id", "type", "role", "model", "usage")) | {"stop_sequence": None}
        self._has_begun = False

    def text(self, text: str, logprobs: Sequence[dict[str, Any]] = ()) -> bytes:
        opening: list[dict[str, Any]] = [
            {"type": "message_start", "message": self.message | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        ]
        delta: dict[str, Any] = {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": text},
        }
        events, self._has_begun = [delta] if self._has_begun else [*opening, delta], True
        return b"".join(map(named_event, events))

    def end(self, output: Output, report: Report, ending: Ending) -> bytes:
        reason = "max_tokens" if output.generations[0].truncated else "end_turn"
        stop = {"stop_reason": "refusal" if ending == "cut" else reason}
        events: list[dict[str, Any]] = [{"type": "content_block_stop", "index": 0}]
        if ending == "intact":
            stop |= output.kept(("stop_reason", "stop_sequence"))
            events += (event for at, call in enumerate(output.rest, 1) for event in _call_events(call, at))
        last = _last_delta(output.envelope, stop, report) + named_event({"type": "message_stop"})
        return b"".join(map(named_event, events)) + last

    def error_event(self, error: ApiError, report: Report | None = None) -> bytes:
        return named_event(error_object(error, report))


def _call_events(call: Members, index: int) -> Iterator[dict[str, Any]]:
    delta = {"type": "input_json_delta", "partial_json": call["input"]}
    yield {"type": "content_block_start", "index": index, "content_block": {**call, "input": {}}}
    yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def _last_delta(message: Members, stop: dict[str, Any], report: Report) -> bytes:
    usage = {"output_tokens": 0, **(object_in(bytes(message.get("usage", NULL))) or {})}
    delta = {"stop_reason": None, "stop_sequence": None} | stop
    return named_event({"type": "message_delta", "delta": delta, "usage": usage, "uncertainty": report})
