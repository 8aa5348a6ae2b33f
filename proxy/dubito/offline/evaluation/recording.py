"""Ask the upstream the questions that have no answer yet, and keep every reply as it comes."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from dubito.core.errors import SetupError, Unavailable
from dubito.core.sources import Sampler
from dubito.offline.evaluation.asking import (
    ChatClient,
    Passing,
    RateLimited,
    Rejected,
    a_few_at_a_time,
    ask,
    with_retries,
)
from dubito.offline.evaluation.journal import Journal
from dubito.offline.evaluation.progress import progress
from dubito.offline.evaluation.record import Record, digest
from dubito.offline.evaluation.recorded import RecordedAnswer, Replies, answer_said, sample_said
from dubito.policy.plan import Plan
from dubito.upstream.across_prompts import sampler_for
from dubito.upstream.exchange import Exchange
from dubito.wire.api import Output

_PASSING = ("rate_limited", "overloaded")


async def record_answers(
    records: Sequence[Record], asker: ChatClient, model: str, plan: Plan, folder: Path
) -> tuple[list[Record], list[str]]:
    """The records, now all with answers, and notes for the user. `plan` says how many samples to draw."""
    # One row for each question, and no row is rewritten: so another model or more samples make another file.
    path = folder / f"answers-{re.sub(r'[^A-Za-z0-9.]+', '-', model)[-80:]}-{plan.max_samples}.jsonl"
    with Journal(folder / "replies.jsonl", Replies) as replies, Journal(path, RecordedAnswer) as answers:
        recorder = _Recorder(asker, model, plan, replies, answers)
        questions = {recorder.key(record): record for record in records if record.answer is None}
        with progress("Asking", len(questions)) as advance:

            async def record_one(question: Record) -> None:
                await recorder.record(question)
                advance()

            await a_few_at_a_time(record_one, questions.values())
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


class _Recorder:
    def __init__(
        self,
        asker: ChatClient,
        model: str,
        plan: Plan,
        replies: Journal[Replies],
        answers: Journal[RecordedAnswer],
    ) -> None:
        self.rejections: list[str] = []
        self.sample_failures: list[str] = []
        self._asker = asker
        self._model = model
        self._plan = plan
        self._replies = replies
        self._answers = answers

    def key(self, question: Record) -> str:
        return digest(self._model, question.body, self._plan.sample_temperature, self._plan.prompts)

    def find(self, question: Record) -> Record | None:
        replies = self._replies.get(self.key(question))
        return (
            RecordedAnswer.of(question, self._model, replies).as_record(question.place) if replies else None
        )

    async def record(self, question: Record) -> None:
        key = self.key(question)
        exchange = self._asker.exchange(self._model, question.body, self._plan.max_extra_tokens)
        try:
            replies = await self._with_samples(await self._answer(key, exchange), exchange)
        except Rejected as error:
            self.rejections.append(f"{question.place}: {error}")
        except Unavailable as error:
            self.sample_failures.append(error.skipped.message)
        except Passing as error:
            raise SetupError(f"{error} What has come is kept: run the same command to go on") from None
        else:
            if self._answers.get(key) is None:
                self._answers.add(RecordedAnswer.of(question, self._model, replies))

    async def _answer(self, key: str, exchange: Exchange) -> Replies:
        if replies := self._replies.get(key):
            exchange.conclude(Output((), None))
        else:
            self._replies.add(replies := Replies(key, answer_said(await ask(exchange))))
        return replies

    async def _with_samples(self, replies: Replies, exchange: Exchange) -> Replies:
        plan, tried = self._plan, replies.samples_tried
        if tried >= plan.max_samples:
            return replies
        sampler = sampler_for(exchange, plan)
        try:
            await draw_samples(sampler, plan.max_samples - len(replies.samples))
            tried = plan.max_samples
        finally:  # Samples that came before a failure or a Ctrl-C are paid for too.
            samples = (*replies.samples, *map(sample_said, sampler.samples))
            self._replies.add(replies := replace(replies, samples=samples, samples_tried=tried))
        return replies


@with_retries
async def draw_samples(sampler: Sampler, total: int) -> None:
    """It returns with fewer if trying again would not help, as when the budget is spent."""
    try:
        if total > len(sampler.samples):
            await sampler.draw(total - len(sampler.samples))
    except Unavailable as error:
        if error.skipped.code in _PASSING:
            raise RateLimited(f"No samples come: {error}.") from None
        if error.skipped.code == "upstream_error":
            raise
