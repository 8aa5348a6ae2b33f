"""Examples to calibrate on: from a file's scored rows, or from feedback."""

from collections import Counter
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.core.generation import Span
from dubito.core.records import Feedback, Observation
from dubito.offline.calibrate.examples import Example, once_each
from dubito.offline.evaluation.claims import is_in_false_text
from dubito.offline.evaluation.matching import matches
from dubito.offline.evaluation.outcomes import Outcome
from dubito.offline.evaluation.record import Record
from dubito.text.labels import label_in

_HOW_TO_DRAW = "Label the answers that /ui or POST /v1/uncertainty/review draws, or give a FILE"


class Source(Struct, frozen=True):
    name: str
    examples: list[Example]
    labelled_by: str
    notes: list[str]
    at_any_temperature: bool = False


class Wanted(Struct, frozen=True):
    """Which feedback to use. None is any."""

    policy: str | None
    model: str | None
    profile: str | None
    judge: str | None
    rules: str

    def fits(self, seen: Observation) -> bool:
        judge = seen.case.judge and seen.case.judge.partition(":")[0]
        return (
            self.model in (None, seen.method.model)
            and self.profile in (None, seen.method.profile)
            and (judge is None or self.judge in (None, "auto", judge) or "://" in (self.judge or ""))
        )


def from_records(
    name: str, records: Sequence[Record], outcomes: Sequence[Outcome], labelled_by: str, notes: Sequence[str]
) -> Source:
    examples = [
        Example(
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
    return Source(name, once_each(examples), labelled_by, [*notes, *_repeats(examples)], is_unstated)


def from_feedback(name: str, labels: Sequence[Feedback], wanted: Wanted) -> Source:
    """One calibration holds for one method, so it takes the method with the most drawn labels."""
    if not labels:
        raise SetupError(f"{name} has no feedback. {_HOW_TO_DRAW}")
    own = [label for label in labels if wanted.policy in (None, label.policy)]
    usable = [_example(label, label.seen) for label in own if label.seen and wanted.fits(label.seen)]
    current = [example for example in usable if example.seen.method.rules == wanted.rules]
    methods = Counter(example.seen.method for example in current if example.is_drawn)
    if not methods:
        raise SetupError(
            f"Of the {len(labels):,} labels in {name}, {len(current):,} fit these settings, and none of "
            f"those was drawn at random. Complaints are a biased sample, and cannot certify. {_HOW_TO_DRAW}"
        )
    ((method, _),) = methods.most_common(1)
    examples = [example for example in current if example.seen.method == method]
    kept = once_each(examples)
    drawn = sum(example.is_drawn for example in kept)
    notes = list(_repeats(examples))
    if others := len(labels) - len(examples):
        notes.append(f"Left out: {others:,} with another model or other settings, or with less evidence.")
    return Source(name, kept, f"{drawn:,} drawn at random, {len(kept) - drawn:,} volunteered", notes)


def read_export(text: str, name: str) -> list[Feedback] | None:
    """None if the text is not what `dubito feedback` prints."""
    if not text.lstrip().startswith('{"feedback_version"'):
        return None
    labels = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            labels += [msgspec.json.decode(line, type=Feedback)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise SetupError(f"{name}, line {number} is not from dubito feedback: {error}") from None
    return labels


def _example(label: Feedback, seen: Observation) -> Example:
    false = {(claim.start, claim.end) for claim in label.claims if not claim.correct}
    parts_true = tuple((part.start, part.end) not in false for part in seen.parts)
    return Example(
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
    found = (outcome.skipped.get(name) for name in ("samples", "judge", "claims", "score"))
    return next((why.message for why in found if why), "part of the answer could not be checked")


def _repeats(examples: Sequence[Example]) -> Iterator[str]:
    if count := len(examples) - len({example.question for example in examples}):
        yield f"{count:,} repeat an earlier question, and are not counted again."
