"""Ask the upstream the questions that have no answer yet, and record every reply as it comes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import SetupError, Unavailable
from dubito.core.generation import Generation, Token, ToolCall
from dubito.core.sources import Sampler
from dubito.offline.client import (
    ChatClient,
    ChatReply,
    RateLimited,
    RequestRejected,
    TransientError,
    ask,
    run_concurrently,
    with_retries,
)
from dubito.offline.journal import Journal
from dubito.offline.reader import record_of
from dubito.offline.records import Record, digest, is_gold
from dubito.offline.rows import row_of
from dubito.offline.terminal import progress
from dubito.policy.plan import Plan
from dubito.upstream.exchange import Exchange
from dubito.upstream.pool import sampler_for
from dubito.wire.api import Output
from dubito.wire.objects import ANYTHING, read
from dubito.wire.tokens import LogprobEntry


class RecordedOutput(Struct, frozen=True, omit_defaults=True):
    text: str
    logprobs: list[dict[str, Any]] | None = None
    truncated: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    model: str = ""
    """Only of a witness's answer."""


class QuestionReplies(Struct, frozen=True):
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
    tools: Any = None
    tool_choice: Any = None
    parallel_tool_calls: Any = None
    functions: Any = None
    function_call: Any = None
    answer: str
    tool_calls: tuple[ToolCall, ...] = ()
    logprobs: list[dict[str, Any]] | None = None
    truncated: bool = False
    samples: tuple[RecordedOutput, ...]
    gold: tuple[str, ...]
    labels: tuple[str, ...] = ()
    correct: bool
    graded_by: str

    @classmethod
    def of(cls, question: Record, model: str, replies: QuestionReplies) -> "RecordedAnswer":
        answer = Generation(replies.answer.text, tool_calls=replies.answer.tool_calls)
        witnessed = [
            (name, one) for name, said in question.witnesses.items() if name != model for one in said
        ]
        return cls(
            key=replies.key,
            id=question.id,
            model=model,
            answer=answer.text,
            tool_calls=answer.tool_calls,
            logprobs=replies.answer.logprobs,
            truncated=replies.answer.truncated,
            samples=(
                *replies.samples,
                *(replace(recorded_sample(one), model=name) for name, one in witnessed),
            ),
            gold=question.gold,
            labels=question.labels,
            correct=is_gold(answer, question.gold, question.labels),
            graded_by="match",
            **{name: read(value, ANYTHING) for name, value in question.body.items()},
        )

    def as_record(self, place: str) -> Record:
        """Through the reader, so that evaluating the recording later gives what this run gives."""
        return record_of(row_of(place, list(msgspec.json.decode(msgspec.json.encode(self)).items())))


def recorded_reply(answered: ChatReply) -> RecordedOutput:
    generation = answered.generation
    entries = [_entry(entry, with_bytes=not generation.text.isascii()) for entry in answered.logprobs]
    return RecordedOutput(generation.text, entries or None, generation.truncated, generation.tool_calls)


def recorded_sample(sample: Generation) -> RecordedOutput:
    entries = _spelling(sample.text, sample.tokens) if isinstance(sample.tokens, tuple) else None
    return RecordedOutput(sample.text, entries, sample.truncated, sample.tool_calls)


def _entry(entry: LogprobEntry, with_bytes: bool) -> dict[str, Any]:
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


_TRANSIENT_CODES = ("rate_limited", "overloaded")


async def record_answers(
    records: Sequence[Record], client: ChatClient, model: str, plan: Plan, folder: Path
) -> tuple[list[Record], list[str]]:
    """Return the records, now all with answers, and notes for the user. `plan` says how many samples."""
    # One row for each question, and no row is rewritten: so another model or more samples make another file.
    heard = f"-with-{digest(plan.witnesses, plan.most_witness_samples)[:6]}" if plan.witnesses else ""
    path = folder / f"answers-{re.sub(r'[^A-Za-z0-9.]+', '-', model)[-80:]}-{plan.max_samples}{heard}.jsonl"
    with (
        Journal(folder / "replies.jsonl", QuestionReplies) as replies,
        Journal(path, RecordedAnswer, is_paid_for=False) as answers,
    ):
        recorder = _Recorder(client, model, plan, replies, answers)
        questions = {recorder.key(record): record for record in records if record.answer is None}
        with progress("Asking", len(questions)) as advance:
            await run_concurrently(recorder.record, questions.values(), advance)
        answered = [
            found for record in records if (found := record if record.answer else recorder.find(record))
        ]
    if not answered:
        raise SetupError(recorder.rejections[0])
    notes = [f"The answers are recorded in {path}."]
    if left_out := len(records) - len(answered):
        notes.append(f"Left out: {left_out} that the upstream rejected, such as {recorder.rejections[0]}")
    if failures := recorder.sample_failures:
        notes.append(f"Samples are missing for {len(failures)}, as {failures[0]}. Run again to draw them.")
    return answered, notes


class _Recorder(Struct):
    client: ChatClient
    model: str
    plan: Plan
    replies: Journal[QuestionReplies]
    answers: Journal[RecordedAnswer]
    rejections: list[str] = []
    sample_failures: list[str] = []

    def key(self, question: Record) -> str:
        return digest(self.model, question.body, self.plan.sample_temperature, self.plan.prompts)

    def find(self, question: Record) -> Record | None:
        replies = self.replies.get(self.key(question))
        return RecordedAnswer.of(question, self.model, replies).as_record(question.place) if replies else None

    async def record(self, question: Record) -> None:
        key = self.key(question)
        exchange = self.client.exchange(self.model, question.body, self.plan.max_extra_tokens)
        try:
            replies = await self._with_samples(await self._answer(key, exchange), exchange)
        except RequestRejected as error:
            self.rejections.append(f"{question.place}: {error}")
        except Unavailable as error:
            self.sample_failures.append(error.skipped.message)
        except TransientError as error:
            raise SetupError(f"{error} What has come is kept: run the same command to go on") from None
        else:
            if self.answers.get(key) is None:
                self.answers.add(RecordedAnswer.of(question, self.model, replies))

    async def _answer(self, key: str, exchange: Exchange) -> QuestionReplies:
        if replies := self.replies.get(key):
            exchange.conclude(Output((), None))
        else:
            self.replies.add(replies := QuestionReplies(key, recorded_reply(await ask(exchange))))
        return replies

    async def _with_samples(self, replies: QuestionReplies, exchange: Exchange) -> QuestionReplies:
        plan, tried = self.plan, replies.samples_tried
        if tried >= plan.max_samples:
            return replies
        sampler = sampler_for(exchange, plan)
        try:
            await draw_samples(sampler, plan.max_samples - len(replies.samples))
            tried = plan.max_samples
        finally:  # Samples that came before a failure or a Ctrl-C are paid for too.
            samples = (*replies.samples, *map(recorded_sample, sampler.samples))
            self.replies.add(replies := replace(replies, samples=samples, samples_tried=tried))
        return replies


@with_retries
async def draw_samples(sampler: Sampler, total: int) -> None:
    """Draw up to `total` samples, or fewer if trying again would not help, as when the budget is spent."""
    try:
        if total > len(sampler.samples):
            await sampler.draw(total - len(sampler.samples))
    except Unavailable as error:
        if error.skipped.code in _TRANSIENT_CODES:
            raise RateLimited(f"No samples come: {error}.") from None
        if error.skipped.code == "upstream_error":
            raise
