"""An evaluation from start to end: answer, grade, score, sum up."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.offline.evaluation.asking import ChatClient
from dubito.offline.evaluation.grading import MATCH, by_match, by_model
from dubito.offline.evaluation.journal import Journal
from dubito.offline.evaluation.notes import caveats
from dubito.offline.evaluation.outcomes import Outcome, RecordScorer, score_all
from dubito.offline.evaluation.record import Record
from dubito.offline.evaluation.recording import record_answers
from dubito.offline.evaluation.results import AnswerResult, Results
from dubito.offline.evaluation.summary import Run, profile_result, signal_results
from dubito.policy.plan import Plan


class Parts(Protocol):
    """What the command wires up. Models are slow to load, so each step starts only what it needs."""

    @property
    def scoring_settings(self) -> str: ...

    @property
    def notes(self) -> Sequence[str]:
        """What did not start as asked."""

    def asker(self, purpose: str) -> AbstractAsyncContextManager[ChatClient]: ...

    def scorer(
        self, needs_judge: bool, signals: Sequence[str] = ()
    ) -> AbstractAsyncContextManager[RecordScorer]:
        """A new one each time: verdicts cached under one profile would make the next look fast."""


class Job(Struct, frozen=True):
    file: Path
    folder: Path
    plans: Sequence[Plan]
    """Cheapest first."""
    model: str | None
    grader: str | None

    @property
    def grading_model(self) -> str | None:
        return None if self.grader == MATCH else self.grader


async def evaluate(job: Job, records: Sequence[Record], parts: Parts) -> Results:
    records, notes = await labelled(job, records, parts)
    _require_both_classes(records, notes)
    has_samples = any(record.samples for record in records)
    runs = []
    with Journal(job.folder / "scores.jsonl", Outcome, is_paid_for=False) as journal:
        for plan in job.plans:
            needs_judge = bool(plan.max_samples and has_samples) or plan.context is not False
            async with parts.scorer(needs_judge, plan.signals) as scorer:
                runs.append(
                    Run(plan, await score_all(records, scorer, plan, parts.scoring_settings, journal))
                )
    return _results(job, records, runs, [*notes, *parts.notes, *caveats(records, runs)])


async def labelled(job: Job, records: Sequence[Record], parts: Parts) -> tuple[list[Record], list[str]]:
    questions = [record for record in records if record.answer is None]
    if job.grader and not any(record.gold for record in records):
        raise SetupError(f"--grader compares with gold answers, and {job.file} has none. Add them as gold")
    notes: list[str] = []
    if questions or job.grading_model:
        purpose = f"{job.file}, {questions[0].place} has no answer" if questions else "--grader names a model"
        async with parts.asker(purpose) as asker:
            if questions:
                model = job.model or _model_named_in(questions) or await asker.only_model()
                records, notes = await record_answers(records, asker, model, job.plans[-1], job.folder)
            if job.grading_model:
                graded, more_notes = await by_model(records, asker, job.grading_model, job.folder)
                return graded, notes + more_notes
    return by_match(records, keep_labels=job.grader is None), notes


def _model_named_in(questions: Sequence[Record]) -> str | None:
    names = {question.model for question in questions if question.model}
    if len(names) > 1:
        raise SetupError(
            f"The questions name {len(names)} models, and a run asks one. Choose it with --model"
        )
    return next(iter(names), None)


def _require_both_classes(records: Sequence[Record], notes: Sequence[str]) -> None:
    """Long answers may all be wrong somewhere, and their claims still be worth measuring."""
    claim_labels = {claim.correct for record in records for claim in record.claims or ()}
    has_mixed_claims = len(claim_labels) > 1 or any(record.unsupported for record in records)
    if len({record.correct for record in records}) == 1 and not has_mixed_claims:
        kind, fix = ("right", "Add harder questions") if records[0].correct else ("wrong", "Check the labels")
        problem = (
            f"Every answer ({len(records):,}) is {kind}, and detection is measured on right and wrong ones."
        )
        raise SetupError(" ".join([problem, f"{fix}, or use more rows.", *notes]))


def _results(job: Job, records: Sequence[Record], runs: Sequence[Run], notes: list[str]) -> Results:
    return Results(
        file=job.file.name,
        models=sorted({record.model for record in records if record.model}),
        count=len(records),
        wrong=sum(not record.correct for record in records),
        labels=dict(Counter(record.graded_by for record in records).most_common()),
        grader=job.grading_model,
        context=any(run.plan.context for run in runs),
        profiles=[profile_result(records, run) for run in runs],
        signals=signal_results(records, runs),
        notes=notes,
        answers=[
            AnswerResult(
                record.id,
                bool(record.correct),
                record.graded_by,
                {run.plan.profile: run.outcomes[index].score for run in runs},
            )
            for index, record in enumerate(records)
        ],
    )
