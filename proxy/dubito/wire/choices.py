"""Replies made of `choices`, which chat and legacy completions share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.core.report import Report
from dubito.wire.api import Ending, Output, ReadOptions, Request, Stream, Writer
from dubito.wire.choice_draft import ChoiceDraft, read_choices
from dubito.wire.errors import error_body, has_error
from dubito.wire.objects import (
    INTEGER,
    NULL,
    TEXT,
    TRUE,
    Members,
    encode,
    is_empty,
    is_object,
    is_set,
    may_be_lenient,
    members,
    raw,
    read,
)
from dubito.wire.parts import Version
from dubito.wire.sse import DONE, ServerSentEvent, data_event


class _StreamOptions(Struct):
    include_usage: bool | None = None


_STREAM_OPTIONS = Decoder(_StreamOptions)
_SAID = ("delta", "text", "message", "logprobs", "token_ids")
_ZERO = Raw(b"0")
_HARMLESS = ("id", "object", "created", "model", "system_fingerprint", "service_tier", "usage")


class ChoicesApi:
    """The half of an `Api` that reads and writes replies made of `choices`."""

    answer_field = "choices"
    lacks: frozenset[str] = frozenset()
    takes_messages: bool
    stores_replies = False
    error_body = staticmethod(error_body)

    def read_reply(self, body: Members, options: ReadOptions) -> tuple[Members, Output]:
        choices = read_choices(body.get("choices"))
        generations = []
        for choice in sorted(choices, key=_index):
            draft = ChoiceDraft()
            draft.add(choice)
            generations.append(draft.generations(options.filtered))
        if options.hide_logprobs and any("logprobs" in choice for choice in choices):
            body = {**body, "choices": raw([_without_logprobs(choice, options) for choice in choices])}
        return body, Output.of(generations, body)

    def stream_fields(self) -> Members:
        return {"stream": TRUE, "stream_options": raw({"include_usage": True})}

    def stream(self, request: Request, options: ReadOptions) -> Stream:
        return ChoiceStream(request.choices, options)

    def writer(self, request: Request, output: Output) -> Writer:
        return ChoiceWriter(request, output)

    def blank(self, event: Members) -> dict[str, Any] | None:
        choices = read_choices(event.get("choices"))
        if not choices or not ChoiceDraft().add(choices[0]):
            return None
        nothing = {"delta": {"content": ""}} if self.takes_messages else {"text": ""}
        return {**_head(event), "choices": [{"index": 0, **nothing, "finish_reason": None}]}

    def closes_text(self, event: Members) -> bool:
        return False  # The finish chunk waits for the report anyway.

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
        if usage and _wants_usage(request):
            chunks.append({**head, "choices": [], "usage": usage})
        return b"".join(data_event(payload) for payload in (*map(encode, chunks), DONE))

    def _choice(self, index: int, holder: str, text: str | None, finish_reason: str | None) -> dict[str, Any]:
        message = {} if text is None else {"role": "assistant", "content": text}
        said = {holder: message} if self.takes_messages else {"text": text or ""}
        return {"index": index, **said, "logprobs": None, "finish_reason": finish_reason}


class ChoiceWriter:
    """A `Writer` of one choice's chunks."""

    def __init__(self, request: Request, output: Output) -> None:
        self._request, self._head = request, _head(output.envelope)
        self._role = {"role": "assistant"}

    def text(self, text: str, logprobs: Sequence[dict[str, Any]] = ()) -> bytes:
        role, self._role = self._role, {}
        if self._request.api.takes_messages:
            listed = {"content": logprobs} if logprobs else None
            return self._chunk({"delta": {**role, "content": text}, "logprobs": listed})
        return self._chunk({"text": text, "logprobs": _as_columns(logprobs) if logprobs else None})

    def end(self, output: Output, report: Report, ending: Ending) -> bytes:
        reason = "length" if output.generations[0].truncated else "stop"
        reason = "content_filter" if ending == "cut" else reason
        last, about, deltas = dict[str, Any](self._head), Members(), list[bytes]()
        if ending == "intact":
            last = {name: value for name, value in output.envelope.items() if name != "usage"}
            about = {name: one for name, one in read_choices(last["choices"])[0].items() if name not in _SAID}
            reason = read(about.get("finish_reason"), TEXT) or reason
            deltas = [self._chunk({"delta": delta}) for delta in map(_beside_text, output.rest) if delta]
        nothing: dict[str, Any] = {"delta": {}} if self._request.api.takes_messages else {"text": ""}
        last |= {
            "choices": [{**about, "index": 0, **nothing, "finish_reason": reason}],
            "uncertainty": report,
        }
        usage = output.kept(["usage"])
        chunks = (
            [last, {**self._head, "choices": [], **usage}]
            if usage and _wants_usage(self._request)
            else [last | usage]
        )
        return b"".join((*deltas, *map(data_event, (*map(encode, chunks), DONE))))

    def error_event(self, error: ApiError, report: Report | None = None) -> bytes:
        return data_event(error_body(error, report))

    def _chunk(self, choice: dict[str, Any]) -> bytes:
        return data_event(encode({**self._head, "choices": [{"index": 0, **choice, "finish_reason": None}]}))


def _head(chunk: Members) -> Members:
    return {name: chunk[name] for name in _HARMLESS if name in chunk and name != "usage"}


def _wants_usage(request: Request) -> bool:
    return bool((read(request.body.get("stream_options"), _STREAM_OPTIONS) or _StreamOptions()).include_usage)


def _beside_text(choice: Members) -> Members:
    delta = members(choice["delta"]) if is_object(choice["delta"]) else {}
    return {
        name: value
        for name, value in delta.items()
        if name not in ("role", "content") and not is_empty(value)
    }


def _as_columns(entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return logprobs in the layout of legacy completions."""
    return {
        "tokens": [entry["token"] for entry in entries],
        "token_logprobs": [entry["logprob"] for entry in entries],
        "top_logprobs": [
            {one["token"]: one["logprob"] for one in entry["top_logprobs"]} for entry in entries
        ],
    }


def _index(choice: Members) -> int:
    index = choice.get("index")
    return 0 if index == _ZERO else read(index, INTEGER) or 0


def _without_logprobs(choice: Members, options: ReadOptions) -> Members:
    if "logprobs" not in choice:
        return choice
    if options.null_logprobs:
        return {**choice, "logprobs": NULL}
    return {name: value for name, value in choice.items() if name != "logprobs"}


class ChoiceStream:
    """A `Stream` of `choices` chunks, which holds the finish chunk back for the report."""

    def __init__(self, choices: int, options: ReadOptions) -> None:
        self._expected = choices
        self._options = options
        self._drafts: defaultdict[int, ChoiceDraft] = defaultdict(ChoiceDraft)
        self._chunks: list[Raw | None] = []
        """Each chunk's `choices`, unread, so that the garbage collector has nothing to walk."""
        self._is_misnumbered = False
        self._before_done: list[Version] | None = None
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

    @property
    def texts(self) -> Sequence[str]:
        return [draft.text.getvalue() for draft in self._drafts.values()] + [""] * (
            self._expected - len(self._drafts)
        )

    def feed(self, event: ServerSentEvent) -> bytes:
        if event.data is None:
            return event.raw
        if event.data.strip() == DONE:
            self._is_done = True
            return self._in_turn(event.raw)
        chunk = members(event.data)
        self.has_failed |= has_error(chunk)
        if has_usage := "usage" in chunk and is_set(chunk["usage"]):
            self._usage = {"usage": chunk["usage"]}
        if choices := read_choices(chunk.get("choices")):
            self._last = self._last if self._finish else chunk
        self._chunks.append(chunk.get("choices"))
        has_content = self._collect(choices)
        relayed = event.with_data(encode(chunk)) if may_be_lenient(event.data) else event.raw
        if self._options.hide_logprobs and any(is_set(choice.get("logprobs")) for choice in choices):
            choices = [_without_logprobs(choice, self._options) for choice in choices]
            chunk["choices"] = raw(choices)
            relayed = event.with_data(encode(chunk))

        # Where no finish chunk comes, the report must still get ahead of the usage.
        if not self._is_released and (self._is_done or (has_usage and not choices)):
            self._held.append(relayed)
            return b""
        if self._is_released or not self._ends_answer(choices):
            return self._flush() + relayed if has_content else self._in_turn(relayed)
        earlier = self._flush()  # Some servers repeat the finish reason, and only the last is the end.
        if has_content:
            content, chunk = _split_finish(chunk, choices)
            earlier += event.with_data(encode(content))
        self._finish, self._last = (event, chunk), chunk
        return earlier

    def pass_unread(self, event: ServerSentEvent) -> bytes:
        return self._in_turn(event.raw)

    def output(self) -> Output:
        others = [*(self._before_done or ()), *self._by_position()]
        choices = [
            self._drafts[index].generations(self._options.filtered, () if position else others)
            for position, index in enumerate(sorted(self._drafts))
        ]
        rest = [{"delta": delta} for draft in self._drafts.values() for delta in draft.others]
        return replace(Output.of(choices, self._last | self._usage), rest=rest)

    def release(self, report: Report) -> bytes:
        self._is_released = True
        if self._finish:
            self._finish[1]["uncertainty"] = raw(report)
        elif self.is_complete and self._last:  # TGI's tool calls and OpenAI's audio end with no finish chunk.
            self._held.insert(0, data_event(encode({**_blank(self._last), "uncertainty": report})))
        return self._flush()

    def error_event(self, error: ApiError) -> bytes:
        return data_event(error_body(error))

    def _collect(self, choices: list[Members]) -> bool:
        if self._is_done and choices and self._before_done is None:  # SDKs stop there, and others read on.
            self._before_done = [version for draft in self._drafts.values() for version in draft.versions()]
        self._is_misnumbered |= len(choices) > 1 and len(set(map(_index, choices))) < len(choices)
        has_content = False
        for choice in choices:
            draft = self._drafts[index := _index(choice)]
            has_content |= draft.add(choice)
            if draft.finish_reason:
                self._finished.add(index)
        return has_content

    def _by_position(self) -> list[Version]:
        """Return what a client reads that ignores `index`, if the indexes are not those that it asked for."""
        if not self._is_misnumbered and len(self._drafts) <= self._expected:
            return []
        drafts: defaultdict[int, ChoiceDraft] = defaultdict(ChoiceDraft)
        for choices in map(read_choices, self._chunks):
            for position, choice in enumerate(choices):
                drafts[position].add(choice)
        return [version for draft in drafts.values() for version in draft.versions()]

    def _ends_answer(self, choices: list[Members]) -> bool:
        # A server that ignores `n` sends fewer choices, so any finish that leaves none open may be the last.
        return len(self._finished) == len(self._drafts) and any(
            is_set(c.get("finish_reason")) for c in choices
        )

    def _in_turn(self, relayed: bytes) -> bytes:
        """What follows the finish chunk stays behind it."""
        if self._is_released or not (self._finish or self._is_done or self._held):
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


def _blank(chunk: Members) -> dict[str, Any]:
    """Return a chunk like this one that adds nothing. It keeps a choice, as many clients count on one."""
    last = read_choices(chunk["choices"])[0]
    nothing: dict[str, Any] = {"delta": {}} if "delta" in last or "text" not in last else {"text": ""}
    return {**_head(chunk), "choices": [{"index": _index(last), **nothing, "finish_reason": None}]}


def _split_finish(chunk: Members, choices: list[Members]) -> tuple[Members, Members]:
    """The last words and the finish reason as two chunks, so that the words need not wait for the score."""
    content = {name: value for name, value in chunk.items() if name != "usage"}
    content["choices"] = raw([{**choice, "finish_reason": NULL} for choice in choices])
    blanks = {"delta": Raw(b"{}"), "text": Raw(b'""'), "logprobs": NULL, "token_ids": NULL}
    emptied = [{name: blanks.get(name, value) for name, value in choice.items()} for choice in choices]
    return content, {**chunk, "choices": raw(emptied)}
