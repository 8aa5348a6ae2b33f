"""How a calibration does on the answers that it was not fitted on."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct

from dubito.calibration.calibration import Calibration
from dubito.offline.calibrate.examples import Example
from dubito.offline.calibrate.fitting import labelled, labelled_parts
from dubito.offline.evaluation import metrics

_BINS = 10


class Bin(Struct, frozen=True):
    count: int
    score: float
    wrong: float
    """The share."""


class HeldOut(Struct, frozen=True):
    count: int
    wrong: float
    auroc: float | None
    ece: float
    brier: float
    passed: float
    wrong_of_passed: float
    bins: list[Bin]
    risks: list[tuple[float, float]]
    """For each threshold, the share that passes and the share of those that is wrong."""


def held_out(calibration: Calibration, examples: Sequence[Example]) -> HeldOut:
    scored = [example for example in examples if example.seen.score is not None]
    scores = np.array([calibration.probability(example.seen) for example in scored], dtype=np.float64)
    served = labelled(calibration, scored)
    is_wrong, count = served.is_wrong, len(scored)
    members = np.minimum((scores * _BINS).astype(int), _BINS - 1)
    bins = [
        Bin(int(inside.sum()), float(scores[inside].mean()), float(is_wrong[inside].mean()))
        for inside in (members == index for index in np.unique(members))
    ]
    passed, wrong = served.passed(calibration.threshold)
    steps = map(served.passed, np.unique(np.quantile(scores, np.linspace(0, 1, 201), method="lower")) + 5e-5)
    return HeldOut(
        count=count,
        wrong=float(is_wrong.mean()),
        auroc=metrics.auroc(scores, is_wrong) if metrics.has_both_classes(is_wrong) else None,
        ece=sum(each.count * abs(each.score - each.wrong) for each in bins) / count,
        brier=float(((scores - is_wrong) ** 2).mean()),
        passed=passed / count,
        wrong_of_passed=wrong / max(passed, 1),
        bins=bins,
        risks=[(passing / count, errors / passing) for passing, errors in steps if passing],
    )


def kept_claims(threshold: float, examples: Sequence[Example]) -> tuple[float, float]:
    """The share of claims that is kept, and the share of answers that keep a false one."""
    answers = [
        labelled_parts(e) for e in examples if e.seen.case.kind == "factual" and e.seen.score is not None
    ]
    kept = [[is_true for score, is_true in claims if score < threshold] for claims in answers]
    return sum(map(len, kept)) / sum(map(len, answers)), fmean(not all(truths) for truths in kept)


def mean_set_size(calibration: Calibration, examples: Sequence[Example]) -> float:
    return fmean(len(chosen) for example in examples if (chosen := calibration.set_of(example.seen)))
