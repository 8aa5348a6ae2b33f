"""Split conformal prediction: sets that hold the truth with probability 1 - alpha.

A score says how badly an option fits, and the threshold is a quantile of the true options' scores on labelled
data. The promise is an average over data that is exchangeable with that data, not one for each question.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Literal

Method = Literal["lac", "aps"]

# Sums that are equal on paper must tie: 0.1 + 0.2 with 0.3, and every row's total with 1.
_PLACES = 12


def exactly(share: float) -> Fraction:
    """The fraction that was meant: 7/10 for 0.7, and 1/10 for 1 - 0.9."""
    return Fraction(share).limit_denominator(10**_PLACES)


def rank(count: int, alpha: float) -> int:
    """Which of `count` scores is the threshold, from 1 for the smallest. It may exceed `count`."""
    return math.ceil((count + 1) * (1 - _checked(alpha)))


def fewest_scores(alpha: float) -> int:
    """The least calibration data that gives a finite threshold."""
    return math.ceil(1 / _checked(alpha)) - 1


def quantile(scores: Iterable[float], alpha: float) -> float:
    """A new score is at most this with probability 1 - alpha. Infinite when the scores are too few."""
    ordered = sorted(scores)
    if any(map(math.isnan, ordered)):
        raise ValueError("a score is not a number")
    k = rank(len(ordered), alpha)
    return ordered[k - 1] if k <= len(ordered) else math.inf


def lac(probabilities: Sequence[float]) -> list[float]:
    """Each option's score as a least ambiguous set-valued classifier (Sadinle, Lei and Wasserman)."""
    return [round(1 - own, _PLACES) for own in probabilities]


def aps(probabilities: Sequence[float]) -> list[float]:
    """Each option's score for adaptive prediction sets (Romano, Sesia and Candès), not randomised.

    It is the mass of all options that are at least as likely, so equal options enter a set together.
    """
    return [round(math.fsum(p for p in probabilities if p >= own), _PLACES) for own in probabilities]


SCORES: dict[Method, Callable[[Sequence[float]], list[float]]] = {"lac": lac, "aps": aps}


def prediction_set(probabilities: Sequence[float], method: Method, threshold: float) -> list[int]:
    """The options' positions, likeliest first. The likeliest is always there, which only adds coverage."""
    scores = SCORES[method](probabilities)
    likeliest_first = sorted(range(len(probabilities)), key=lambda option: -probabilities[option])
    return [option for option in likeliest_first if scores[option] <= threshold] or likeliest_first[:1]


def meaning_score(meanings: Sequence[int], right: Iterable[int]) -> float:
    """A labelled question's score, from each sample's meaning and the meanings that are right.

    It is infinite when no sample is right, as no set of these meanings would hold the truth. An infinite
    quantile therefore means that no set reaches the coverage, and must be reported so.
    """
    scores = _meaning_scores(meanings)
    return min((scores.get(meaning, math.inf) for meaning in right), default=math.inf)


def meaning_set(meanings: Sequence[int], threshold: float) -> list[int]:
    """The meanings in the set, commonest first. The commonest is always there."""
    scores = _meaning_scores(meanings)
    return [meaning for meaning, score in scores.items() if score <= threshold] or list(scores)[:1]


def reachable_coverage(scores: Sequence[float]) -> float:
    """The highest coverage at which these calibration scores give a finite threshold."""
    return sum(map(math.isfinite, scores)) / (len(scores) + 1)


def _meaning_scores(meanings: Sequence[int]) -> dict[int, float]:
    counts = dict(Counter(meanings).most_common())
    return dict(zip(counts, lac([count / len(meanings) for count in counts.values()]), strict=True))


def _checked(alpha: float) -> Fraction:
    if not (0 < alpha < 1 and 0 < exactly(alpha) < 1):
        raise ValueError(f"alpha must lie between 0 and 1, and is {alpha}")
    return exactly(alpha)


LabelledClaim = tuple[float, bool]
"""A claim's score, and whether it is true."""


def claim_threshold(
    answers: Iterable[Iterable[LabelledClaim]], alpha: float, true_share: float = 1.0
) -> float:
    """The threshold of conformal factuality (Mohri and Hashimoto, 2024), for scores of doubt.

    With probability 1 - alpha, at least `true_share` of a new answer's claims below it are true: strictly
    below, which keeps the promise when scores tie. An answer with nothing kept counts as true. Minus infinity
    keeps nothing, as the answers are too few to promise more. Infinity keeps everything.
    """
    return -quantile((-safe_below(claims, true_share) for claims in answers), alpha)


def safe_below(claims: Iterable[LabelledClaim], true_share: float = 1.0) -> float:
    """The lowest score at which keeping claims makes too many false: at a share of 1, the first false one."""
    needed, kept, true = exactly(true_share), 0, 0
    # No threshold can part claims with equal scores, so they are added together.
    for _, group in groupby(sorted(claims), key=lambda claim: claim[0]):
        scores, labels = zip(*group, strict=True)
        kept, true = kept + len(labels), true + sum(labels)
        if true < needed * kept:
            return float(scores[0])
    return math.inf
