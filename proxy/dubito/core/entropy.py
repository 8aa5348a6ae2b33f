"""Vary something, and split the entropy of the answers into a part between the variants and a part within."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec import Struct

Rows = Sequence[Sequence[float]]
"""For each variant, the weight of each answer."""


class Entropies(Struct, frozen=True):
    """In nats."""

    total: float
    between: float
    within: float


def entropy(weights: Iterable[float]) -> float:
    positive = [weight for weight in weights if weight > 0]
    total = math.fsum(positive)
    return math.fsum(weight / total * math.log(total / weight) for weight in positive)


def of_probabilities(rows: Rows) -> Entropies:
    """`between` is the mutual information of variant and answer, with all variants equally likely."""
    shares = [[weight / sum(row) for weight in row] for row in rows]
    total = entropy(map(sum, zip(*shares, strict=True)))
    within = min(total, fmean(map(entropy, shares)))
    return Entropies(total, total - within, within)
