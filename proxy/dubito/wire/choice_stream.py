"""Relay a stream of `choices` chunks, holding the finish chunk back for the report."""

from collections import defaultdict

from msgspec import Raw

from dubito.core.report import Report
from dubito.wire.api import Output, Reading, read_token_count
from dubito.wire.choices import Draft, choice_index, without_logprobs
from dubito.wire.objects import (
    NULL,
    MalformedJson,
    Members,
    each_members,
    encode,
    is_set,
    may_be_lenient,
    members,
    raw,
)
from dubito.wire.sse import DONE, Event, data_event


class ChoiceStream:
    def __init__(self, choices: int, reading: Reading) -> None:
        self._expected = choices
        self._reading = reading
        self._drafts: defaultdict[int, Draft] = defaultdict(Draft)
        self._finished: set[int] = set()
        self._usage: Members = {}
        self._last: Members = {}
        self._finish: tuple[Event, Members] | None = None
        self._held: list[bytes] = []
        self._is_done = False
        self._is_released = False
        self.has_failed = False

    @property
    def is_complete(self) -> bool:
        has_all = self._finish is not None and len(self._finished) >= self._expected
        return not self.has_failed and (self._is_done or has_all)

    def feed(self, event: Event) -> bytes:
        if event.data is None:
            return event.raw
        if event.data.strip() == DONE:
            self._is_done = True
            return self._in_turn(event.raw)
        try:
            chunk = members(event.data)
        except MalformedJson:
            return self._in_turn(event.raw)
        self.has_failed |= is_set(chunk.get("error"))
        if is_set(chunk.get("usage")):
            self._usage = {"usage": chunk["usage"]}
        choices = each_members(chunk.get("choices"))
        has_content = self._collect(choices)
        relayed = event.with_data(encode(chunk)) if may_be_lenient(event.data) else event.raw
        if self._reading.hide_logprobs and any(is_set(choice.get("logprobs")) for choice in choices):
            choices = [without_logprobs(choice, self._reading) for choice in choices]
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
        generations = [draft.generation(self._reading.filtered) for draft in drafts]
        return Output(generations, read_token_count(self._usage.get("usage")), self._last | self._usage)

    def release(self, report: Report) -> bytes:
        self._is_released = True
        if self._finish:
            self._finish[1]["uncertainty"] = raw(report)
        return self._flush()

    def error_event(self, error: dict[str, str | None]) -> bytes:
        return data_event(encode({"error": error}))

    def _collect(self, choices: list[Members]) -> bool:
        has_content = False
        for choice in choices:
            index = choice_index(choice)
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
