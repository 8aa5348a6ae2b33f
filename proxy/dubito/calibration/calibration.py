"""A calibration: the contents of its file, and the rule that it serves. Fitting certifies this very rule."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import accumulate
from typing import Annotated, Literal

from msgspec import Meta, Struct, json

from dubito.calibration import conformal
from dubito.core.records import Case, Method, Observation
from dubito.core.report import DEFAULT_THRESHOLD

NEWEST_FORMAT = 2
"""Only a file with a claim regression has it, as a reader of format 1 would pass that over."""
SHIPPED_SCORE = "score"
"""The feature that holds the log odds of the score before calibration."""
HISTOGRAM_BINS = 20
DRIFT_WINDOW = 1000

Share = Annotated[float, Meta(gt=0, lt=1)]
_SUREST = 1e-4


class Regression(Struct, frozen=True):
    """A logistic model of the chance of being wrong, with its weights by signal."""

    bias: float
    weights: dict[str, float]

    def __call__(self, inputs: dict[str, float]) -> float:
        return round(logistic(self.bias + sum(w * inputs[name] for name, w in self.weights.items())), 4)


class AnswerGuarantee(Struct, frozen=True):
    """The promise that at most `max_error` of the answers that pass are wrong, with this confidence."""

    threshold: float
    max_error: Share
    confidence: Share


class ClaimGuarantee(Struct, frozen=True):
    """The promise that all claims below the threshold are true, but in `max_error` of answers."""

    threshold: float
    max_error: Share


class SetGuarantee(Struct, frozen=True):
    """The promise that the set holds the truth for `coverage` of requests."""

    threshold: float
    coverage: Share
    method: conformal.Method
    of: Literal["labels", "meanings"]


class Calibration(Struct, frozen=True, kw_only=True):
    """The file of `dubito calibrate`: regressions, thresholds, and the answers that they hold for."""

    format_version: int = 1
    method: Method
    cases: tuple[Case, ...]
    at_any_temperature: bool = False
    """Its data did not say at which temperature the answers were made."""
    regressions: tuple[Regression, ...] = ()
    """For answers, best informed first."""
    claim_regression: Regression | None = None
    answers: AnswerGuarantee | None = None
    claims: ClaimGuarantee | None = None
    sets: SetGuarantee | None = None
    histogram: Annotated[tuple[int, ...], Meta(max_length=HISTOGRAM_BINS)] = ()
    """Of the calibrated scores of held-out answers, to measure drift against."""

    @property
    def threshold(self) -> float:
        return self.answers.threshold if self.answers else DEFAULT_THRESHOLD

    @property
    def inputs(self) -> tuple[str, ...]:
        """What its best informed regressions read, for answers and for claims."""
        best = filter(None, (*self.regressions[:1], self.claim_regression))
        return tuple(dict.fromkeys(name for regression in best for name in regression.weights))

    def unlike(self, method: Method) -> str | None:
        # Another scorer brings other differences with it, so it is the one to name.
        names = sorted(_differing(method, self.method), key=lambda name: name != "scorer")
        return _contrast(names[0], method, self.method) if names else None

    def difference(self, seen: Observation) -> str | None:
        """Why it does not hold for this answer, or None if it does."""
        if why := self.unlike(seen.method) or self.lack_in(seen):
            return why
        ignored = {"temperature"} if self.at_any_temperature else set()
        differences = [([n for n in _differing(seen.case, c) if n not in ignored], c) for c in self.cases]
        names, nearest = min(differences, key=lambda pair: len(pair[0]))
        return _contrast(names[0], seen.case, nearest) if names else None

    def lack_in(self, seen: Observation) -> str | None:
        """Which signal the claim regression needs and a claim lacks, as a reason, or None."""
        fit = self.claim_regression
        lost = {name for row in claim_features(seen) for name in fit.weights.keys() - row} if fit else None
        return f"the calibration needs {min(lost)} for every claim" if lost else None

    def probability(self, seen: Observation) -> float | None:
        """By the first regression that has all it needs. A missing signal is never filled in."""
        if seen.score is None:
            return None
        given = features(seen.score, seen.signals)
        return next((each(given) for each in self.regressions if each.weights.keys() <= given.keys()), None)

    def part_scores(self, seen: Observation) -> list[float]:
        """The scores of `seen.parts`, which lack nothing: by the claim regression, or else as shipped."""
        fitted = list(map(self.claim_regression, claim_features(seen))) if self.claim_regression else []
        return fitted + [part.score for part in seen.parts[len(fitted) :]]

    def part_threshold(self, seen: Observation, usual: float = DEFAULT_THRESHOLD) -> float | None:
        """The score that flags a claim or a field. None if a lone claim stands or falls with the answer."""
        if self.claims and seen.case.kind == "factual":
            return self.claims.threshold
        return None if seen.is_one_claim and self.regressions else usual

    def has_flagged_part(self, seen: Observation) -> bool:
        threshold = self.part_threshold(seen)
        return threshold is not None and any(score >= threshold for score in self.part_scores(seen))

    def set_of(self, seen: Observation) -> list[int] | None:
        """The positions in `seen.options` of those in the prediction set."""
        if self.sets is None or not seen.options or seen.case.has_labels != (self.sets.of == "labels"):
            return None
        return conformal.prediction_set(seen.options, self.sets.method, self.sets.threshold)


class Drift:
    """The latest calibrated scores, and their distance from a calibration's histogram."""

    def __init__(self, histogram: Sequence[int]) -> None:
        self._expected = histogram
        self._latest: deque[int] = deque(maxlen=DRIFT_WINDOW)

    def add(self, score: float) -> None:
        self._latest.append(bin_of(score))

    @property
    def count(self) -> int:
        return len(self._latest)

    @property
    def distance(self) -> float:
        """Kolmogorov and Smirnov's: the largest gap between the shares of scores below any bin's edge."""
        total, seen = sum(self._expected), Counter(self._latest)
        if not total or not seen:
            return math.nan
        gaps = (seen[at] / self.count - expected / total for at, expected in enumerate(self._expected))
        return max(map(abs, accumulate(gaps)))


def claim_features(seen: Observation) -> list[dict[str, float]]:
    """A regression's inputs for each claim of a factual answer. In `parts`, fields follow these."""
    claims = [part for part in seen.parts if part.end and seen.case.kind == "factual"]
    rows = seen.claim_signals or ({},) * len(claims)
    return [features(claim.score, row) for claim, row in zip(claims, rows, strict=False)]


def logistic(logit: float) -> float:
    """The probability that has these log odds. By tanh, which cannot overflow."""
    return 0.5 * (1 + math.tanh(logit / 2))


def features(score: float, signals: dict[str, float]) -> dict[str, float]:
    """A regression's inputs: the signals, and the log odds of the shipped score."""
    bounded = min(max(score, _SUREST), 1 - _SUREST)
    return {**signals, SHIPPED_SCORE: math.log(bounded / (1 - bounded))}


def bin_of(score: float) -> int:
    """The bin of the drift histogram that a score falls in."""
    return min(int(score * HISTOGRAM_BINS), HISTOGRAM_BINS - 1)


def _differing(one: Struct, other: Struct) -> list[str]:
    return [name for name in one.__struct_fields__ if getattr(one, name) != getattr(other, name)]


def _contrast(name: str, seen: Struct, fitted: Struct) -> str:
    if name == "rules":
        return "the calibration was made with other shipped weights"
    if name == "auto_context":
        here, there = ("auto", "false") if getattr(seen, name) else ("false", "auto")
        return f"context is {here}, and the calibration was made with {there}"
    if name == "has_sources":
        return f"the calibration saw no request {'with' if getattr(seen, name) else 'without'} sources"
    if name == "in_one_round":
        length = "long" if getattr(seen, name) else "short"
        return f"the calibration saw no prompt so {length}, and length changes how samples are drawn"
    here, there = (json.encode(getattr(each, name)).decode()[:100] for each in (seen, fitted))
    return f"{name} is {here}, and the calibration was made with {there}"


class Progress(Struct, frozen=True):
    """How far some labels are from certifying a bound on the error."""

    labels: int
    """Those that may certify."""
    needed: int | None
    """A rough count that would do. None if no count would."""
    is_certified: bool
    advice: str
