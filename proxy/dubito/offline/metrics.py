"""How well scores rank wrong answers above right ones. Wrong answers are the positive class.

Equal scores are common (semantic entropy over five samples has seven values), so every metric works on
groups of ties, and none depends on the order of the rows.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Scores = Sequence[float] | Floats
Labels = Sequence[bool] | NDArray[np.bool_]


class OneClass(ValueError):
    """A ranking can be judged only if there are both right and wrong answers."""


def auroc(scores: Scores, is_wrong: Labels) -> float:
    """The chance that a wrong answer scores above a right one, a tie counting half."""
    wrong, right = _tie_groups(scores, is_wrong)
    right_below = right.sum() - right.cumsum()
    return float((wrong * (right_below + right / 2)).sum() / (wrong.sum() * right.sum()))


def average_precision(scores: Scores, is_wrong: Labels) -> float:
    """The area under the precision-recall curve, by steps. Chance gives the share of wrong answers."""
    wrong, right = _tie_groups(scores, is_wrong)
    precision = wrong.cumsum() / (wrong + right).cumsum()
    return float((wrong * precision).sum() / wrong.sum())


def prediction_rejection_ratio(scores: Scores, is_wrong: Labels, max_rejected: float = 0.5) -> float:
    """The accuracy gained by rejecting the highest scores, as a share of what an oracle gains.

    The gain is averaged over every number of rejections up to the share `max_rejected`. Chance gives 0.
    """
    achieved = retained_accuracy(scores, is_wrong)
    oracle = retained_accuracy(np.asarray(is_wrong, dtype=np.float64), is_wrong)
    steps = max(int(len(achieved) * max_rejected), 1) + 1
    chance = achieved[0]
    return float((achieved[:steps].mean() - chance) / (oracle[:steps].mean() - chance))


def retained_accuracy(scores: Scores, is_wrong: Labels) -> Floats:
    """The expected accuracy of what is left after rejecting the 0, 1, ..., n - 1 highest scores."""
    wrong, right = _tie_groups(scores, is_wrong)
    sizes = wrong + right
    expected_right = np.repeat(right / sizes, sizes.astype(np.intp))
    kept_right: Floats = expected_right[::-1].cumsum()[::-1]
    return kept_right / np.arange(len(kept_right), 0, -1)


def bootstrap_interval(
    scores: Scores,
    is_wrong: Labels,
    metric: Callable[[Scores, Labels], float] = auroc,
    *,
    groups: Sequence[int] | None = None,
    confidence: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> tuple[float, float]:
    """A percentile interval for `metric`. A resample that holds only one class is drawn again.

    Rows with the same number in `groups`, such as the claims of one answer, are not independent, so they
    are drawn together.
    """
    values, labels = _checked(scores, is_wrong)
    rows = np.arange(len(values))
    _, group_of_row = np.unique(rows if groups is None else groups, return_inverse=True)
    count = int(group_of_row.max()) + 1
    random = np.random.default_rng(seed)
    estimates: list[float] = []
    while len(estimates) < resamples:
        times_drawn = np.bincount(random.integers(count, size=count), minlength=count)
        drawn = np.repeat(rows, times_drawn[group_of_row])
        if has_both_classes(labels[drawn]):
            estimates.append(metric(values[drawn], labels[drawn]))
    low, high = np.quantile(estimates, [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)


def gain_interval(scores: Scores, baseline: Scores, is_wrong: Labels) -> tuple[float, float]:
    """The interval for the AUROC of `scores` less that of `baseline`, with each answer drawn for both."""
    ours, theirs = np.asarray(scores), np.asarray(baseline)

    def gain(rows: Scores, labels: Labels) -> float:
        drawn = np.asarray(rows, dtype=np.intp)
        return auroc(ours[drawn], labels) - auroc(theirs[drawn], labels)

    return bootstrap_interval(np.arange(len(ours), dtype=np.float64), is_wrong, gain)


def calibration_error(probabilities: Scores, outcomes: Labels) -> float:
    """The expected calibration error (ECE), over ten bins of equal width."""
    gaps = np.bincount(bins_of(probabilities), np.subtract(outcomes, probabilities, dtype=np.float64))
    return float(np.abs(gaps).sum() / len(outcomes))


def bins_of(probabilities: Scores) -> NDArray[np.intp]:
    """Each probability's bin, from 0 to 9."""
    return np.asarray(np.minimum(np.asarray(probabilities) * 10, 9), dtype=np.intp)


def has_both_classes(is_wrong: Labels) -> bool:
    """Whether some answers are right and some wrong."""
    return 0 < int(np.count_nonzero(is_wrong)) < len(is_wrong)


def _tie_groups(scores: Scores, is_wrong: Labels) -> tuple[Floats, Floats]:
    """How many wrong and how many right answers have each distinct score, from the highest score down."""
    values, labels = _checked(scores, is_wrong)
    _, group = np.unique(-values, return_inverse=True)
    wrong = np.bincount(group, weights=labels).astype(np.float64)
    return wrong, np.bincount(group) - wrong


def _checked(scores: Scores, is_wrong: Labels) -> tuple[Floats, NDArray[np.bool_]]:
    values, labels = np.asarray(scores, dtype=np.float64), np.asarray(is_wrong, dtype=np.bool_)
    if values.shape != labels.shape:
        raise ValueError(f"{len(values)} scores do not match {len(labels)} labels")
    if np.isnan(values).any():
        raise ValueError("a score is missing or not a number")
    if not has_both_classes(labels):
        raise OneClass("the metric needs both right and wrong answers")
    return values, labels
