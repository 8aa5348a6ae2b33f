"""What the upstream said, in the format of a file of recorded answers."""

from typing import Any

import msgspec
from msgspec import Struct

from dubito.core.generation import Generation, Token
from dubito.offline.evaluation.asking import Answered
from dubito.offline.evaluation.matching import matches
from dubito.offline.evaluation.record import Record
from dubito.offline.reading.records import record_of
from dubito.offline.reading.rows import row_of
from dubito.wire.logprobs import Entry
from dubito.wire.objects import ANYTHING, read


class RecordedOutput(Struct, frozen=True, omit_defaults=True):
    text: str
    logprobs: list[dict[str, Any]] | None = None
    truncated: bool = False


class Replies(Struct, frozen=True):
    """All that has been paid for on one question."""

    key: str
    answer: RecordedOutput
    samples: tuple[RecordedOutput, ...] = ()
    samples_tried: int = 0
    """How many were asked for without a failure that might pass. A budget can leave fewer."""


class RecordedAnswer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    key: str
    id: str
    model: str
    messages: Any
    temperature: Any = None
    max_tokens: Any = None
    max_completion_tokens: Any = None
    reasoning_effort: Any = None
    response_format: Any = None
    answer: str
    logprobs: list[dict[str, Any]] | None = None
    truncated: bool = False
    samples: tuple[RecordedOutput, ...]
    gold: tuple[str, ...]
    labels: tuple[str, ...] = ()
    correct: bool
    graded_by: str

    @classmethod
    def of(cls, question: Record, model: str, replies: Replies) -> "RecordedAnswer":
        return cls(
            key=replies.key,
            id=question.id,
            model=model,
            answer=replies.answer.text,
            logprobs=replies.answer.logprobs,
            truncated=replies.answer.truncated,
            samples=replies.samples,
            gold=question.gold,
            labels=question.labels,
            correct=matches(replies.answer.text, question.gold, question.labels),
            graded_by="match",
            **{name: read(value, ANYTHING) for name, value in question.body.items()},
        )

    def as_record(self, place: str) -> Record:
        """Through the reader, so that evaluating the recording later gives what this run gives."""
        return record_of(row_of(place, list(msgspec.json.decode(msgspec.json.encode(self)).items())))


def answer_said(answered: Answered) -> RecordedOutput:
    generation = answered.generation
    entries = [_entry(entry, with_bytes=not generation.text.isascii()) for entry in answered.logprobs]
    return RecordedOutput(generation.text, entries or None, generation.truncated)


def sample_said(sample: Generation) -> RecordedOutput:
    entries = _spelling(sample.text, sample.tokens) if isinstance(sample.tokens, tuple) else None
    return RecordedOutput(sample.text, entries, sample.truncated)


def _entry(entry: Entry, with_bytes: bool) -> dict[str, Any]:
    """Only bytes can place the pieces of a split character."""
    octets = read(entry.octets, ANYTHING) if with_bytes else None
    written = {"token": entry.token, "logprob": entry.logprob, "top_logprobs": entry.top_logprobs}
    return written | ({"bytes": octets} if octets else {})


def _spelling(text: str, tokens: tuple[Token, ...]) -> list[dict[str, Any]]:
    """Entries that spell the text. The pieces of a split character become one, with their joint logprob."""
    entries: list[dict[str, Any]] = []
    end = 0
    for token in tokens:
        if token.start > end:
            entries.append({"token": text[end : token.start], "logprob": None})
        if token.start < end:
            entries[-1]["token"] += text[end : token.end]
            entries[-1]["logprob"] += token.logprob
        else:
            rivals = {"top_logprobs": token.alternatives} if token.alternatives else {}
            entries.append({"token": text[token.start : token.end], "logprob": token.logprob, **rivals})
        end = max(end, token.end)
    return entries + ([{"token": text[end:], "logprob": None}] if end < len(text) else [])
