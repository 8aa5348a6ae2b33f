"""Replies made of `choices`, which chat and legacy completions share."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from dubito.core.generation import Generation, ToolCall
from dubito.wire.api import Output, Reading, read_token_count
from dubito.wire.logprobs import Entry, read_entries
from dubito.wire.objects import INTEGER, NULL, TEXT, Members, each_members, is_set, raw, read
from dubito.wire.tokens import trusted_tokens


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


class _Message(Struct):
    audio: _Audio | None = None
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _CallDraft(Struct):
    id: str = ""
    name: str = ""
    arguments: list[str] = []


_MESSAGE = Decoder(_Message)
_NO_MESSAGE = _Message()


class Draft:
    """One choice, put together from a whole message or from a stream's deltas."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._texts: list[str] = []
        self._entries: list[Entry] = []
        self._padded: list[Entry] = []  # The same, with a blank entry for each piece of text that had none.
        self._calls: dict[object, _CallDraft] = {}
        self._refused = False

    def add(self, choice: Members) -> bool:
        """Take in a choice, and say whether it had anything for a reader to see."""
        message = read(choice.get("delta") or choice.get("message"), _MESSAGE) or _NO_MESSAGE
        text = _text(message) or read(choice.get("text"), TEXT) or ""
        entries = read_entries(choice["logprobs"], text) if is_set(choice.get("logprobs")) else []
        self._texts.append(text)
        self._entries += entries
        self._padded += entries or [Entry(text)]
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


def read_reply(body: Members, reading: Reading) -> tuple[Members, Output]:
    choices = each_members(body.get("choices"))
    generations = []
    for choice in sorted(choices, key=choice_index):
        draft = Draft()
        draft.add(choice)
        generations.append(draft.generation(reading.filtered))
    if reading.hide_logprobs and choices:
        body = {**body, "choices": raw([without_logprobs(choice, reading) for choice in choices])}
    return body, Output(generations, read_token_count(body.get("usage")), body)


def choice_index(choice: Members) -> int:
    return read(choice.get("index"), INTEGER) or 0


def without_logprobs(choice: Members, reading: Reading) -> Members:
    if "logprobs" not in choice:
        return choice
    if reading.null_logprobs:
        return {**choice, "logprobs": NULL}
    return {name: value for name, value in choice.items() if name != "logprobs"}


def _text(message: _Message) -> str:
    if isinstance(message.content, list):
        return "".join(str(part.get("text") or "") for part in message.content if part.get("type") == "text")
    return message.content or (message.audio.transcript if message.audio else None) or ""
