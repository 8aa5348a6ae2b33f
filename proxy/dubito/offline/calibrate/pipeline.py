"""From a file's rows to examples: answer, grade and score them as `dubito eval` does."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from dubito.core.errors import SetupError
from dubito.offline.calibrate.sources import Source, from_records
from dubito.offline.evaluation.journal import Journal
from dubito.offline.evaluation.outcomes import Outcome, score_all
from dubito.offline.evaluation.pipeline import Job, Parts, labelled
from dubito.offline.evaluation.record import Record
from dubito.offline.report.wording import label_sources


async def examples_in(job: Job, records: Sequence[Record], parts: Parts) -> Source:
    (plan,) = job.plans
    records, notes = await labelled(job, _of_one_model(job, records), parts)
    # A row that runs out of samples only when it is doubtful would leave the sure ones behind.
    sampled = [record for record in records if len(record.samples) >= plan.max_samples]
    if 2 * len(sampled) <= len(records):
        usual = Counter(len(record.samples) for record in records).most_common(1)[0][0]
        fix = f"--samples {usual}" if usual else "--profile fast"
        raise SetupError(
            f"{plan.profile} takes up to {plan.max_samples} samples, and most rows of {job.file} have "
            f"{usual}. Give {fix}, and serve with the same"
        )
    if short := len(records) - len(sampled):
        notes.append(f"Left out: {short:,} with fewer than {plan.max_samples} samples.")
    with Journal(job.folder / "scores.jsonl", Outcome, is_paid_for=False) as journal:
        async with parts.scorer(bool(plan.max_samples) or plan.context is not False, plan.signals) as scorer:
            outcomes = await score_all(sampled, scorer, plan, parts.scoring_settings, journal)
    graded_by = label_sources(Counter(record.graded_by for record in sampled), job.grading_model)
    return from_records(job.file.name, sampled, outcomes, graded_by, [*notes, *parts.notes])


def _of_one_model(job: Job, records: Sequence[Record]) -> Sequence[Record]:
    """A calibration holds for one model, by the name that requests give it."""
    answered = [record for record in records if record.answer]
    names = sorted({record.model for record in answered} - {""})
    if not answered:
        return records
    if job.model is None and len(names) != 1:
        held = f"answers of {', '.join(names[:10])}" if names else "answers of no named model"
        raise SetupError(f"{job.file} holds {held}. A calibration is for one: name it with --model")
    model = job.model or names[0]
    if len(names) > 1:
        if model not in names:
            raise SetupError(f"{job.file} has no answer of {model}, only of {', '.join(names[:10])}")
        records = [record for record in records if record.model in (model, "")]
    return [replace(record, model=model) for record in records]
