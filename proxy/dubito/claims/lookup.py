"""Look a figure up among the context's figures for the same subject."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from dubito.claims.source import Source, SourceFigure
from dubito.text.figures import Figure
from dubito.text.search import Sentence
from dubito.text.terms import Term

Status = Literal["stated", "derived", "conflicting", "absent"]

LOOKS_BACK = re.compile(r"(?i)\W*(?:it|its|they|their|s?he|his|her|this|that|these)\b|[\W\d]*\Z")
"""It matches a sentence that takes its subject from the one before."""

# What a word counts for outside the figure's own clause: in the claim, and in the context's prose and data.
_ELSEWHERE_IN_CLAIM, _ELSEWHERE_IN_SENTENCE, _ELSEWHERE_IN_RECORD = 0.4, 0.6, 0.8
_PARALLEL, _LEAST_GAIN = 0.25, 0.04
# A figure that the context has, though of something else, is less surely a mistake than one that it lacks.
_SWAP = 0.8
# A rival whose statement has this much of the claim's subject is a figure of the same thing.
SAME_SUBJECT = 0.5
_UNRELATED, ALL_OF_SUBJECT = 0.1, 0.9
# With this many digits, a figure does not match by chance, wherever in the context it stands.
DISTINCTIVE_DIGITS = 2
_SMALL_COUNT = 10
_WORDING, LOOSE = 0.3, 0.6


class CheckedFigure(Struct, frozen=True):
    """One figure of a claim, and what the context says of it."""

    figure: Figure
    status: Status
    entry: SourceFigure | None = None
    """The context's figure that states it, or that stands in its place."""
    sureness: float = 1.0
    """How surely that entry is about the same thing. Of an absent figure, how surely it needed a source."""
    is_reworded: bool = False
    """It is stated in another unit, scale or precision."""
    correction: float | None = None
    """What the claim's own arithmetic gives instead."""
    is_elsewhere: bool = False
    """It conflicts, though the context has it of something else."""

    @property
    def is_doubted(self) -> bool:
        """Whether it fails, and is more than a turn of phrase."""
        return self.status == "conflicting" or (self.status == "absent" and self.sureness > _WORDING)

    @property
    def is_distinctive(self) -> bool:
        """Whether it is an amount that the context states, with too many digits to be there by chance."""
        return bool(self.entry) and self.figure.kind == "amount" and self.figure.digits > DISTINCTIVE_DIGITS

    @property
    def is_unsourced(self) -> bool:
        """Whether it needed a source, and the context has it nowhere."""
        if self.status == "conflicting":
            return (
                not self.is_elsewhere and not _is_wording(self.figure) and self.figure.bound in ("", "about")
            )
        return self.status == "absent" and self.sureness == 1


def subject_of(
    figure: Figure, clause: frozenset[str], found: Sequence[Term], lead: Sequence[Term], source: Source
) -> dict[str, float]:
    """Return the words that say what a figure is of, weighted by rarity and nearness. Its own sum to 1."""
    own = {term.key for term in found if figure.span.start <= term.start < figure.span.end}
    keys = {term.key for term in (*found, *lead) if term.kind != "negation"} - own
    index = source.text.index
    weights = {key: index.rarity(key) * (1 if key in clause else _ELSEWHERE_IN_CLAIM) for key in keys}
    # A word that the context never uses may be mere rewording.
    weights = {key: weight if key in index.keys else weight / 2 for key, weight in weights.items()}
    # The lead tells two figures apart, but a figure's statement need not repeat it.
    total = sum(weights[key] for key in weights.keys() & {term.key for term in found}) or sum(
        weights.values()
    )
    return {key: weight / total for key, weight in weights.items()} if total else {}


def looked_up(
    figure: Figure,
    subject: Mapping[str, float],
    beside: Sequence[Figure],
    nearby: Sequence[Sentence],
    source: Source,
) -> CheckedFigure:
    """Find the figure in the context, unless another fits its subject plainly better.

    `beside` holds the figures of its own clause, which may account for what looks like a rival.
    """

    def fit(entry: SourceFigure) -> float:
        return sum(weight * _nearness(key, entry) for key, weight in subject.items())

    around = [entry for sentence in nearby for entry in source.entries(sentence)]
    anywhere = [
        entry
        for entry in _of_its_size(figure, source)
        if figure.kind != "amount"
        or figure.digits >= DISTINCTIVE_DIGITS
        or entry.figure.face == figure.face
        or (figure.unit and entry.figure.step < 1 and entry.figure.unit in (figure.unit, None))
    ]
    equal = max((entry for entry in (*around, *anywhere) if _states(entry, figure)), key=fit, default=None)
    rivals = [entry for entry in around if _competes(entry, figure) and not _states(entry, figure)]
    if equal is None and figure.bound in ("above", "below"):
        close = (e for e in around if e.figure.kind == figure.kind and e.figure.dimension == figure.dimension)
        within = (*rivals, *(e for e in close if 0.8 * figure.value <= e.figure.value <= 1.25 * figure.value))
        equal = max((entry for entry in within if _is_within(entry, figure)), key=fit, default=None)
        rivals = [entry for entry in rivals if not _is_within(entry, figure)]
    # A year or a small number may stand in an unrelated statement by chance.
    is_common = figure.kind == "year" or (figure.kind == "amount" and figure.digits < DISTINCTIVE_DIGITS)
    if equal and is_common and fit(equal) < _UNRELATED and any(fit(one) > ALL_OF_SUBJECT for one in rivals):
        equal = None
    if equal:
        swapped = [entry for entry in rivals if _displaces(entry, equal, figure, subject)]
        swapped = [entry for entry in swapped if not any(_states(entry, other) for other in beside)]
        if (rival := max(swapped, key=fit, default=None)) and fit(rival) >= SAME_SUBJECT:
            sureness = _SWAP * (1 if _has_its_noun(rival, equal, figure) else min(1, fit(rival)))
            return CheckedFigure(figure, "conflicting", rival, sureness, is_elsewhere=True)
        is_same = (equal.figure.face, equal.figure.scale) == (figure.face, figure.scale)
        return CheckedFigure(figure, "stated", equal, fit(equal), not is_same or figure.kind == "time")
    rivals = [entry for entry in rivals if not any(_states(entry, other) for other in beside)]
    rival = max(rivals, key=lambda entry: (fit(entry), entry.figure.face == figure.face), default=None)
    # The same number in another unit or scale needs less to show that it is the same thing.
    if rival and fit(rival) >= SAME_SUBJECT / (1 + (rival.figure.face == figure.face)):
        return CheckedFigure(figure, "conflicting", rival, min(1, fit(rival)))
    # "Over 100 years" may rest on more than the rules can work out.
    is_loose = figure.bound in ("above", "below") or (figure.kind == "date" and figure.step > 0)
    return CheckedFigure(
        figure, "absent", sureness=_WORDING if _is_wording(figure) else LOOSE if is_loose else 1.0
    )


def _is_wording(figure: Figure) -> bool:
    """ "The two sides" and "half of it" are wording more often than they are counts."""
    return figure.kind == "amount" and figure.amount <= _SMALL_COUNT and (figure.is_spelt or not figure.unit)


def _nearness(key: str, entry: SourceFigure) -> float:
    if key in entry.label or key not in entry.sentence.keys:
        return float(key in entry.label)
    return _ELSEWHERE_IN_RECORD if entry.is_field else _ELSEWHERE_IN_SENTENCE


def _displaces(
    rival: SourceFigure, equal: SourceFigure, figure: Figure, subject: Mapping[str, float]
) -> bool:
    """Whether the two stand side by side, as in two rows or columns, and the claim is about the rival."""
    ours, theirs = ({t.key for t in e.sentence.terms if t.kind != "number"} for e in (rival, equal))
    if any(one.is_spelt and _is_wording(one) for one in (figure, rival.figure)):
        return False
    if _has_its_noun(rival, equal, figure):
        return True
    if rival.is_field and rival.label.isdisjoint(equal.label) and not rival.label <= subject.keys():
        return False  # "A seat is $137" does not name the column `seats_left`.
    is_parallel = len(ours & theirs) >= _PARALLEL * len(ours | theirs)
    # "It costs $20" names no subject of its own, so it may be about the claim's.
    words = equal.label if rival.sentence is equal.sentence else equal.sentence.keys
    has_subject = not LOOKS_BACK.match(equal.sentence.text) or rival.sentence is equal.sentence
    has_subject &= bool(words - subject.keys() - {equal.figure.noun} - _own_keys(equal))
    gains = [weight * (_nearness(key, rival) - _nearness(key, equal)) for key, weight in subject.items()]
    # In "Sales were 41 in 2022 and 53 in 2023", the second clause borrows what it leaves out.
    if (
        rival.sentence is equal.sentence
        and rival.figure.span > equal.figure.span
        and rival.label <= subject.keys()
    ):
        gains = [max(gain, 0) for gain in gains]
    return is_parallel and has_subject and min(gains, default=0) >= 0 and sum(gains) >= _LEAST_GAIN


def _own_keys(entry: SourceFigure) -> set[str]:
    span = entry.figure.span
    return {term.key for term in entry.sentence.terms if span.start <= term.start < span.end}


def _has_its_noun(rival: SourceFigure, equal: SourceFigure, figure: Figure) -> bool:
    """As in "310 cars" against "310 passengers and 64 cars"."""
    is_other = equal.figure.noun not in ("", figure.noun) and figure.noun not in equal.label
    return rival.sentence is equal.sentence and rival.figure.noun == figure.noun != "" and is_other


def _of_its_size(figure: Figure, source: Source) -> Iterator[SourceFigure]:
    low, high = sorted(map(abs, figure.range))
    unit = figure.unit.factor if figure.unit else 1
    scales = (figure.scale / declared for declared in (1, 1e3, 1e6, 1e9) if declared <= abs(figure.amount))
    for factor in {1, figure.scale * unit, *scales}:
        yield from source.between(low * factor, high * factor)
    if figure.is_ambiguous or figure.kind == "time":
        yield from source.between((low + 720) % 1440, (high + 720) % 1440)


def _states(entry: SourceFigure, figure: Figure) -> bool:
    other = entry.figure
    if figure.dimension.startswith("money") and not other.unit and entry.currencies - {figure.dimension}:
        return figure.dimension in entry.currencies and agrees(figure, other)
    if agrees(figure, other):
        return True
    if other.kind != "amount" or other.scale != 1 or other.noun:
        return False
    # A table gives its scale in a header, which an excerpt of it may lack.
    is_cell = not entry.is_field and min(figure.digits, other.digits) >= DISTINCTIVE_DIGITS
    scales = (entry.scale,) if entry.scale > 1 else (1e3, 1e6) if is_cell else ()
    return any(agrees(figure, replace(other, scale=scale)) for scale in scales)


def agrees(figure: Figure, other: Figure) -> bool:
    """Return whether `figure` is a way of writing `other`."""
    if figure.kind != other.kind:
        kinds = {figure.kind, other.kind}
        return (
            "amount" in kinds
            and "date" not in kinds
            and "time" not in kinds
            and figure.amount == other.amount > 0
        )
    if figure.kind == "code":
        return (figure.face, figure.noun) == (other.face, other.noun)
    if figure.kind != "amount":
        return figure.rounds(other.face) or (other.is_ambiguous and other.rounds(figure.face))
    if figure.period and other.period and figure.period != other.period:
        return False
    if not (figure.unit and other.unit):
        is_share = "share" in (figure.dimension, other.dimension)
        is_converted = (
            is_share and not (figure.noun or other.noun) and figure.rounds(figure.face_of(other.value))
        )
        return is_converted or figure.rounds(math.copysign(other.amount / figure.scale, figure.face))
    if figure.unit.name == other.unit.name:
        return figure.rounds(other.amount / figure.scale)
    return figure.dimension == other.dimension and figure.rounds(figure.face_of(other.value))


def _competes(entry: SourceFigure, figure: Figure) -> bool:
    """Whether the two are of one sort, so that only one of them can be right of one thing."""
    other = entry.figure
    if figure.kind != other.kind or (figure.kind == "code" and not figure.face):
        return False
    if figure.kind == "code" or (_is_wording(figure) and figure.is_spelt and not figure.unit):
        return figure.noun == other.noun != ""
    if agrees(other, figure) or (other.bound in ("above", "below") and _holds(other, figure)):
        return False  # The context is only vaguer.
    if figure.kind != "amount" or (figure.face == other.face and figure.unit and other.unit):
        return True
    if figure.unit and other.unit:
        return figure.dimension.partition(":")[0] == other.dimension.partition(":")[0]
    if figure.dimension == "share" and (other.face > 100 or not entry.is_field):
        return False
    if other.unit or other.noun:
        return not figure.unit and (figure.noun == other.noun or not figure.noun) and bool(other.noun)
    return not figure.noun or figure.noun in entry.label or entry.is_field


def _is_within(entry: SourceFigure, figure: Figure) -> bool:
    """Whether "more than 200" is a way of writing the entry. One limit is no way of writing another."""
    if (other := entry.figure).bound in ("above", "below"):
        return False
    scaled = replace(other, scale=entry.scale) if other.scale == 1 < figure.scale else other
    return _holds(figure, scaled)


def _holds(bounded: Figure, other: Figure) -> bool:
    face = bounded.face_of(other.value) if bounded.unit and other.unit else other.amount / bounded.scale
    return face >= bounded.face if bounded.bound == "above" else face <= bounded.face
