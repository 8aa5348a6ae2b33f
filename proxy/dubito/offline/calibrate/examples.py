"""The labelled answers to calibrate on, from a file or from feedback, and their split."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import SetupError
from dubito.core.generation import Span
from dubito.core.judging import VERIFIER
from dubito.core.records import Feedback, Observation
from dubito.offline.labelling import FileJob, Resources, answer_and_grade, score_rows
from dubito.offline.learning import split_by_hash
from dubito.offline.outcomes import Outcome, is_in_false_text
from dubito.offline.records import Record, label_sources, matches
from dubito.offline.witnesses import NO_WITNESS
from dubito.text.labels import label_in

FITTING_SHARE = 0.3


class LabelledAnswer(Struct, frozen=True):
    """What scoring saw of one answer, with its labels."""

    question: str
    """Equal for repeats of a request."""
    seen: Observation
    is_wrong: bool
    is_drawn: bool = True
    """It is from a file or was drawn at random, and so may certify."""
    parts_true: tuple[bool, ...] | None = None
    """For each of `seen.parts`, if the claims are labelled."""
    right_options: tuple[int, ...] | None = None
    """Positions in `seen.options`, if the right answer is known."""

    @property
    def are_parts_true(self) -> tuple[bool, ...]:
        """Where a wrong answer's claims are not labelled, any of them may be the false one."""
        return self.parts_true or (not self.is_wrong,) * len(self.seen.parts)


class AnswerSplit(Struct, frozen=True):
    """The answers to fit on, and those to certify on."""

    fitting: list[LabelledAnswer]
    certifying: list[LabelledAnswer]


def one_per_question(examples: Iterable[LabelledAnswer]) -> list[LabelledAnswer]:
    """A question's first drawn example, or else its first. Repeats would count as fresh evidence."""
    kept: dict[str, LabelledAnswer] = {}
    for example in sorted(examples, key=lambda example: not example.is_drawn):
        kept.setdefault(example.question, example)
    return list(kept.values())


def split(examples: Iterable[LabelledAnswer], salt: str = "") -> AnswerSplit:
    """Divide the examples by question. Those that were not drawn at random only ever help to fit."""

    def key(example: LabelledAnswer) -> str:
        return salt + example.question

    examples = one_per_question(examples)
    fitting, certifying = split_by_hash((e for e in examples if e.is_drawn), key, FITTING_SHARE)
    volunteered, _ = split_by_hash((e for e in examples if not e.is_drawn), key, 1)
    return AnswerSplit(fitting + volunteered, certifying)


_HOW_TO_DRAW = "Label the answers that /ui or POST /v1/uncertainty/review draws, or give a FILE"


class LabelledData(Struct, frozen=True):
    """The answers to calibrate on, with what to tell the user of their origin."""

    name: str
    examples: list[LabelledAnswer]
    labelled_by: str
    notes: list[str]
    at_any_temperature: bool = False
    policy: str | None = None
    """The one that served them, if they are feedback."""


class FeedbackFilter(Struct, frozen=True):
    """Which feedback to use. None is any."""

    policy: str | None
    model: str | None
    profile: str | None
    judge: str | None
    scorers: Mapping[int, str]
    """The digest of the rules, for each version that may be used."""

    def fits(self, seen: Observation) -> bool:
        judge = seen.case.judge and seen.case.judge.partition(":")[0]
        if self.judge == VERIFIER and not seen.method.has_context and judge == "lexical":
            judge = VERIFIER  # It leaves samples to the word rules.
        return (
            self.scorers.get(seen.method.scorer) == seen.method.rules
            and self.model in (None, seen.method.model)
            and self.profile in (None, seen.method.profile)
            and (judge is None or self.judge in (None, "auto", judge) or "://" in (self.judge or ""))
        )


def from_records(
    name: str, records: Sequence[Record], outcomes: Sequence[Outcome], labelled_by: str, notes: Sequence[str]
) -> LabelledData:
    """The labelled answers among a file's scored rows."""
    examples = [
        LabelledAnswer(
            record.request.prompt.digest,
            outcome.seen,
            not record.correct,
            parts_true=_parts_true(record, outcome.seen),
            right_options=_right_options(record, outcome),
        )
        for record, outcome in zip(records, outcomes, strict=True)
        if outcome.seen
    ]
    unusable = Counter(_why_unusable(o) for o in outcomes if o.seen is None or o.seen.score is None)
    notes = [*notes, *(f"{count:,} have no score to calibrate, as {why}." for why, count in unusable.items())]
    if not examples:
        raise SetupError(" ".join([f"Nothing in {name} can be calibrated on.", *notes]))
    is_unstated = all(example.seen.case.temperature is None for example in examples)
    return LabelledData(
        name, one_per_question(examples), labelled_by, [*notes, *_repeats(examples)], is_unstated
    )


def from_feedback(name: str, labels: Sequence[Feedback], wanted: FeedbackFilter) -> LabelledData:
    """The labelled answers of the policy and method with the most drawn labels. A calibration is for one."""
    if not labels:
        raise SetupError(f"{name} has no feedback. {_HOW_TO_DRAW}")
    if not any(label.scorer in wanted.scorers for label in labels):
        raise SetupError(
            f"The labels in {name} are of scorer {labels[0].scorer}, and only those of scorer "
            f"{' or '.join(map(str, wanted.scorers))} count here. Change the policy's scorer, or label anew"
        )
    if not (own := [label for label in labels if wanted.policy in (None, label.policy)]):
        policies = ", ".join(sorted({label.policy for label in labels}))
        raise SetupError(
            f"{name} has no labels of the policy '{wanted.policy}', only of: {policies}. Give --policy"
        )
    current = [(label, label.seen) for label in own if label.seen and wanted.fits(label.seen)]
    methods = Counter((label.policy, seen.method) for label, seen in current if label.is_drawn)
    if not methods:
        raise SetupError(
            f"Of the {len(labels):,} labels in {name}, {len(current):,} fit these settings, and none of "
            f"those was drawn at random. Complaints are a biased sample, and cannot certify. {_HOW_TO_DRAW}"
        )
    policy, method = methods.most_common(1)[0][0]
    examples = [_example(one, seen) for one, seen in current if (one.policy, seen.method) == (policy, method)]
    kept = one_per_question(examples)
    drawn = sum(example.is_drawn for example in kept)
    notes = list(_repeats(examples))
    by_scorer = Counter(label.scorer for label in labels if label.scorer != method.scorer)
    notes += [f"Left out: {count:,} that scorer {other} scored." for other, count in by_scorer.items()]
    if by_policy := sum(label.scorer == method.scorer and label.policy != policy for label in labels):
        notes.append(f"Left out: {by_policy:,} of other policies than '{policy}'.")
    if unlike := len(labels) - len(examples) - by_scorer.total() - by_policy:
        notes.append(f"Left out: {unlike:,} with another model or other settings, or with less evidence.")
    labelled_by = f"{drawn:,} drawn at random, {len(kept) - drawn:,} volunteered"
    return LabelledData(name, kept, labelled_by, notes, policy=policy)


def read_export(text: str, name: str) -> list[Feedback] | None:
    """Read what `dubito feedback` prints. None if the text is something else."""
    if not text.lstrip().startswith('{"feedback_version"'):
        return None
    labels = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            labels += [msgspec.json.decode(line, type=Feedback)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise SetupError(f"{name}, line {number} is not from dubito feedback: {error}") from None
    return labels


def _example(label: Feedback, seen: Observation) -> LabelledAnswer:
    false = {(claim.start, claim.end) for claim in label.claims if not claim.correct}
    parts_true = tuple((part.start, part.end) not in false for part in seen.parts)
    return LabelledAnswer(
        label.question, seen, not label.correct, label.is_drawn, None if all(parts_true) else parts_true
    )


def _parts_true(record: Record, seen: Observation) -> tuple[bool, ...] | None:
    if record.claims is None and record.unsupported is None:
        return None
    return tuple(not is_in_false_text(Span(part.start, part.end), record) for part in seen.parts)


def _right_options(record: Record, outcome: Outcome) -> tuple[int, ...] | None:
    if not record.gold:
        return None
    if outcome.labels:
        found = (label_in(gold, outcome.labels) for gold in record.gold)
        if right := tuple(at for at in found if at is not None):
            return right
        raise SetupError(f"In {record.place}, gold is none of the labels")
    return tuple(
        at
        for at, other in enumerate(outcome.alternatives)
        if (record.correct if other.served else matches(other.text or "", record.gold))
    )


def _why_unusable(outcome: Outcome) -> str:
    found = (outcome.skipped.get(name) for name in ("samples", "witnesses", "judge", "claims", "score"))
    return next((why.message for why in found if why), "part of the answer could not be checked")


def _repeats(examples: Sequence[LabelledAnswer]) -> Iterator[str]:
    if count := len(examples) - len({example.question for example in examples}):
        yield f"{count:,} repeat an earlier question, and are not counted again."


async def examples_in(job: FileJob, records: Sequence[Record], resources: Resources) -> LabelledData:
    """Answer, grade and score a file's rows as `dubito eval` does."""
    (plan,) = job.plans
    records, notes = await answer_and_grade(job, _of_one_model(job, records), resources)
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
    sampled = _with_witnesses(job, sampled, notes)
    outcomes, _ = await score_rows(job, sampled, plan, resources)
    graded_by = label_sources(Counter(record.graded_by for record in sampled), job.grading_model)
    return from_records(job.file.name, sampled, outcomes, graded_by, [*notes, *resources.notes])


def _with_witnesses(job: FileJob, records: Sequence[Record], notes: list[str]) -> list[Record]:
    """A witness is asked again only if it differs, so rows with too few of its answers would skew it."""
    plan = job.plans[0].for_model(records[0].model)
    most = plan.most_witness_samples
    heard = [
        one for one in records if all(len(one.witnesses.get(name, ())) >= most for name in plan.witnesses)
    ]
    if 2 * len(heard) <= len(records):
        raise SetupError(
            f"{plan.profile} takes up to {most} answers of each witness ({', '.join(plan.witnesses)}), and "
            f"most rows of {job.file} have fewer. Record more, or give --witness {NO_WITNESS}"
        )
    if short := len(records) - len(heard):
        notes.append(f"Left out: {short:,} with fewer than {most} answers of a witness.")
    return heard


def _of_one_model(job: FileJob, records: Sequence[Record]) -> Sequence[Record]:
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
