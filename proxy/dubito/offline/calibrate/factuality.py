"""Conformal factuality (Mohri and Hashimoto, 2024): a threshold below which an answer's claims are true.

The paper scores confidence. Here a higher score is more doubtful, and a claim is kept when its score is
strictly below the threshold. The strictness is what keeps the promise when scores tie.
"""

import math
from collections.abc import Iterable
from itertools import groupby

from dubito.calibration.conformal import exactly, quantile

LabelledClaim = tuple[float, bool]
"""A claim's score, and whether it is true."""


def claim_threshold(
    answers: Iterable[Iterable[LabelledClaim]], alpha: float, true_share: float = 1.0
) -> float:
    """With probability 1 - alpha, at least `true_share` of a new answer's claims below this are true.

    An answer with nothing kept counts as true. Minus infinity keeps nothing, as the answers are too few to
    promise more. Infinity keeps everything.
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
