"""Replies made of `choices`, which chat and legacy completions share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.errors import ApiError
from dubito.core.generation import Generation, ToolCall
from dubito.core.report import Report
from dubito.wire.api import Output, ReadOptions, Request, Stream, read_token_count
from dubito.wire.errors import error_body
from dubito.wire.objects import (
    INTEGER,
    NULL,
    TEXT,
    Members,
    each_members,
    encode,
    is_set,
    may_be_lenient,
    object_in,
    raw,
    read,
)
from dubito.wire.sse import DONE, ServerSentEvent, data_event
from dubito.wire.tokens import LogprobEntry, read_entries, trusted_tokens


class _Function(Struct):
    name: str | None = None
    arguments: Any = None
    input: str | None = None


class _Call(Struct):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Audio(Struct):
    transcript: str | None = None


class _OutputMessage(Struct):
    audio: _Audio | None = None
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _CallDraft(Struct):
    id: str = ""
    name: str = ""
    arguments: list[str] = []


class _StreamOptions(Struct):
    include_usage: bool | None = None


_MESSAGE, _STREAM_OPTIONS = Decoder(_OutputMessage), Decoder(_StreamOptions)
_NO_MESSAGE = _OutputMessage()
_HARMLESS = ("id", "object", "created", "model", "system_fingerprint", "service_tier", "usage")


class ChoicesApi:
    """The half of an `Api` that reads and writes replies made of `choices`."""

    answer_field = "choices"
    lacks: frozenset[str] = frozenset()
    takes_messages: bool
    stores_replies = False
    error_body = staticmethod(error_body)

    def read_reply(self, body: Members, options: ReadOptions) -> tuple[Members, Output]:
        choices = each_members(body.get("choices"))
        generations = []
        for choice in sorted(choices, key=_index):
            draft = _ChoiceDraft()
            draft.add(choice)
            generations.append(draft.generation(options.filtered))
        if options.hide_logprobs and choices:
            body = {**body, "choices": raw([_without_logprobs(choice, options) for choice in choices])}
        return body, Output(generations, read_token_count(body.get("usage")), body)

    def stream(self, request: Request, options: ReadOptions) -> Stream:
        return ChoiceStream(request.choices, options)

    def rewrite(
        self, request: Request, output: Output, texts: Sequence[str], report: Report, as_stream: bool
    ) -> bytes:
        head = output.kept(_HARMLESS)
        if not as_stream:
            choices = [self._choice(index, "message", text, "stop") for index, text in enumerate(texts)]
            return encode({**head, "choices": choices, "uncertainty": report})
        usage = head.pop("usage", None)
        choices = [self._choice(index, "delta", text, None) for index, text in enumerate(texts)]
        choices += [self._choice(index, "delta", None, "stop") for index in range(len(texts))]
        chunks = [{**head, "choices": [choice]} for choice in choices]
        chunks[-1]["uncertainty"] = report
        asked = read(request.body.get("stream_options"), _STREAM_OPTIONS)
        if usage and asked and asked.include_usage:
            chunks.append({**head, "choices": [], "usage": usage})
        return b"".join(data_event(payload) for payload in (*map(encode, chunks), DONE))

    def _choice(self, index: int, holder: str, text: str | None, finish_reason: str | None) -> dict[str, Any]:
        message = {} if text is None else {"role": "assistant", "content": text}
        said = {holder: message} if self.takes_messages else {"text": text or ""}
        return {"index": index, **said, "logprobs": None, "finish_reason": finish_reason}


class _ChoiceDraft:
    """One choice, put together from a whole message or from a stream's deltas."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._texts: list[str] = []
        self._entries: list[LogprobEntry] = []
        self._padded: list[
            LogprobEntry
        ] = []  # The same, with a blank entry for each piece of text that had none.
        self._calls: dict[object, _CallDraft] = {}
        self._refused = False

    def add(self, choice: Members) -> bool:
        """Take in a choice, and say whether it had anything for a reader to see."""
        message = read(choice.get("delta") or choice.get("message"), _MESSAGE) or _NO_MESSAGE
        text = _text(message) or read(choice.get("text"), TEXT) or ""
        entries = read_entries(choice["logprobs"], text) if is_set(choice.get("logprobs")) else []
        self._texts.append(text)
        self._entries += entries
        self._padded += entries or [LogprobEntry(text)]
        self._refused |= bool(message.refusal)
        calls = message.tool_calls or ([_Call(0, function=f)] if (f := message.function_call) else [])
        for call in calls:
            self._add_call(call, is_delta="delta" in choice)
        self.finish_reason = read(choice.get("finish_reason"), TEXT) or self.finish_reason
        return bool(text or calls or message.refusal)

    def generation(self, filtered: bool) -> Generation:
        text = "".join(self._texts)
        # Padding marks gaps exactly, unless the logprobs only ran ahead of their text.
        padded = [entry for entry in self._padded if entry.token or entry.logprob is not None]
        has_gaps = len(padded) > len(self._entries) and "".join(e.token for e in padded).startswith(text)
        runs_ahead = has_gaps and "".join(entry.token for entry in self._entries).startswith(text)
        return Generation(
            text,
            trusted_tokens(padded if has_gaps and not runs_ahead else self._entries, text, filtered),
            tuple(ToolCall(call.id, call.name, "".join(call.arguments)) for call in self._calls.values()),
            refused=self._refused or (self.finish_reason == "content_filter" and not text),
            truncated=self.finish_reason == "length",
        )

    def _add_call(self, call: _Call, is_delta: bool) -> None:
        if is_delta and call.index is not None:
            key: object = call.index
        elif is_delta and not call.id and self._calls:
            key = next(reversed(self._calls))
        else:  # Gemini streams whole calls with no index.
            key = (call.id, len(self._calls))
        draft = self._calls.setdefault(key, _CallDraft())
        function = call.function or call.custom or _Function()
        draft.id = draft.id or str(call.id or "")
        draft.name = draft.name or function.name or ""
        arguments = function.arguments or function.input or ""
        draft.arguments.append(arguments if isinstance(arguments, str) else bytes(raw(arguments)).decode())


def _index(choice: Members) -> int:
    return read(choice.get("index"), INTEGER) or 0


def _without_logprobs(choice: Members, options: ReadOptions) -> Members:
    if "logprobs" not in choice:
        return choice
    if options.null_logprobs:
        return {**choice, "logprobs": NULL}
    return {name: value for name, value in choice.items() if name != "logprobs"}


def _text(message: _OutputMessage) -> str:
    if isinstance(message.content, list):
        return "".join(str(part.get("text") or "") for part in message.content if part.get("type") == "text")
    return message.content or (message.audio.transcript if message.audio else None) or ""


class ChoiceStream:
    """A `Stream` of `choices` chunks, which holds the finish chunk back for the report."""

    def __init__(self, choices: int, options: ReadOptions) -> None:
        self._expected = choices
        self._options = options
        self._drafts: defaultdict[int, _ChoiceDraft] = defaultdict(_ChoiceDraft)
        self._finished: set[int] = set()
        self._usage: Members = {}
        self._last: Members = {}
        self._finish: tuple[ServerSentEvent, Members] | None = None
        self._held: list[bytes] = []
        self._is_done = False
        self._is_released = False
        self.has_failed = False

    @property
    def is_complete(self) -> bool:
        has_all = self._finish is not None and len(self._finished) >= self._expected
        return not self.has_failed and (self._is_done or has_all)

    def feed(self, event: ServerSentEvent) -> bytes:
        if event.data is None:
            return event.raw
        if event.data.strip() == DONE:
            self._is_done = True
            return self._in_turn(event.raw)
        if (chunk := object_in(event.data)) is None:
            return self._in_turn(event.raw)
        self.has_failed |= is_set(chunk.get("error"))
        if is_set(chunk.get("usage")):
            self._usage = {"usage": chunk["usage"]}
        choices = each_members(chunk.get("choices"))
        has_content = self._collect(choices)
        relayed = event.with_data(encode(chunk)) if may_be_lenient(event.data) else event.raw
        if self._options.hide_logprobs and any(is_set(choice.get("logprobs")) for choice in choices):
            choices = [_without_logprobs(choice, self._options) for choice in choices]
            chunk["choices"] = raw(choices)
            relayed = event.with_data(encode(chunk))

        if self._is_released or not self._ends_answer(choices):
            return self._flush() + relayed if has_content else self._in_turn(relayed)
        earlier = self._flush()  # Some servers repeat the finish reason, and only the last is the end.
        if has_content:
            content, chunk = _split_finish(chunk, choices)
            earlier += event.with_data(encode(content))
        self._finish, self._last = (event, chunk), chunk
        return earlier

    def output(self) -> Output:
        drafts = (self._drafts[index] for index in sorted(self._drafts))
        generations = [draft.generation(self._options.filtered) for draft in drafts]
        return Output(generations, read_token_count(self._usage.get("usage")), self._last | self._usage)

    def release(self, report: Report) -> bytes:
        self._is_released = True
        if self._finish:
            self._finish[1]["uncertainty"] = raw(report)
        return self._flush()

    def error_event(self, error: ApiError) -> bytes:
        return data_event(error_body(error))

    def _collect(self, choices: list[Members]) -> bool:
        has_content = False
        for choice in choices:
            index = _index(choice)
            has_content |= self._drafts[index].add(choice)
            if self._drafts[index].finish_reason:
                self._finished.add(index)
        return has_content

    def _ends_answer(self, choices: list[Members]) -> bool:
        # A server that ignores `n` sends fewer choices, so any finish that leaves none open may be the last.
        return len(self._finished) == len(self._drafts) and any(
            is_set(c.get("finish_reason")) for c in choices
        )

    def _in_turn(self, relayed: bytes) -> bytes:
        """What follows the finish chunk stays behind it."""
        if self._is_released or not (self._finish or self._is_done):
            return relayed
        self._held.append(relayed)
        return b""

    def _flush(self) -> bytes:
        if self._finish:
            event, chunk = self._finish
            self._held.insert(0, event.with_data(encode(chunk)))
        held = b"".join(self._held)
        self._finish, self._held = None, []
        return held


def _split_finish(chunk: Members, choices: list[Members]) -> tuple[Members, Members]:
    """The last words and the finish reason as two chunks, so that the words need not wait for the score."""
    content = {name: value for name, value in chunk.items() if name != "usage"}
    content["choices"] = raw([{**choice, "finish_reason": NULL} for choice in choices])
    blanks = {"delta": Raw(b"{}"), "text": Raw(b'""'), "logprobs": NULL, "token_ids": NULL}
    emptied = [{name: blanks.get(name, value) for name, value in choice.items()} for choice in choices]
    return content, {**chunk, "choices": raw(emptied)}
