"""Learn-then-Test (Angelopoulos et al.): a threshold below which at most a given share of answers is wrong.

Each threshold is a hypothesis, that too many of the answers below it are wrong. They are tested in an order
that was fixed before the labels were seen, up to the first that cannot be rejected. That keeps the chance of
any false certificate at delta, with no correction for the number of tests.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.stats import binom, norm

from dubito.offline.metrics import Floats

_STEPS = 200
_POWER = 0.8


class LabelledScores(Struct, frozen=True):
    """Answers' calibrated scores, and whether each answer is wrong."""

    scores: Floats
    """Infinite for an answer that passes at no threshold."""
    is_wrong: NDArray[np.bool_]

    def passed(self, threshold: float) -> tuple[int, int]:
        """How many answers pass, and how many of those are wrong."""
        passes = self.scores < threshold
        return int(passes.sum()), int(self.is_wrong[passes].sum())


def p_value(passed: int, wrong: int, max_error: float) -> float:
    return float(binom.cdf(wrong, passed, max_error)) if passed else 1.0


def fewest_passes(max_error: float, delta: float) -> int:
    """How many answers must pass, with not one wrong, for any certificate."""
    return math.ceil(math.log(delta) / math.log1p(-max_error))


def certified(
    tested: LabelledScores, thresholds: Sequence[float], max_error: float, delta: float
) -> float | None:
    """The last of `thresholds` before the first that fails."""
    found = None
    for threshold in thresholds:
        if p_value(*tested.passed(threshold), max_error) > delta:
            break
        found = threshold
    return found


def sequence(fitted: LabelledScores, max_error: float) -> list[float]:
    """The thresholds to test: from the one likeliest to succeed on other data, to the loosest."""
    thresholds = _candidates(fitted.scores)
    start = max(thresholds, key=lambda threshold: _margin(fitted, threshold, max_error), default=0.0)
    return [threshold for threshold in thresholds if threshold >= start]


def answers_needed(fitted: LabelledScores, max_error: float, delta: float) -> int | None:
    """Roughly how many answers a test needs to succeed four times in five. None if no number would do."""
    margin = max((_margin(fitted, t, max_error) for t in _candidates(fitted.scores)), default=0.0)
    if margin <= 0:
        return None
    return math.ceil(max_error * (1 - max_error) * ((norm.isf(delta) + norm.ppf(_POWER)) / margin) ** 2)


def _candidates(scores: Floats) -> list[float]:
    """Each lets one more slice of the answers pass. Scores have four decimals, so the fifth parts ties."""
    finite = scores[np.isfinite(scores)]
    if not finite.size:
        return []
    slices = np.quantile(finite, np.linspace(0, 1, _STEPS + 1), method="lower")
    return [round(float(score) + 5e-5, 5) for score in np.unique(slices)]


def _margin(fitted: LabelledScores, threshold: float, max_error: float) -> float:
    """Proportional to the z-score that a test would have."""
    passes = fitted.scores < threshold
    # The labels' own error rate is noisy where few pass, and the scores' is smooth but may be biased.
    error = (fitted.is_wrong[passes].mean() + fitted.scores[passes].mean()) / 2
    return float((max_error - error) * math.sqrt(passes.mean()))
