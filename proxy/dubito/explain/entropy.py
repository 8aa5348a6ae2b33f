"""Vary something, and split the entropy of the answers into a part between the variants and a part within."""

import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import fmean

from msgspec import Struct

from dubito.core.signals import entropy

Rows = Sequence[Sequence[float]]
"""For each variant, the weight of each answer."""
AnswerChances = Mapping[int, float]
"""What one sample says: the probability of each answer. Without logprobs, one answer has it all."""

_SHUFFLES = 499
_ROUNDING = 1e-9


class Entropies(Struct, frozen=True):
    """The entropy of all answers in nats, and its parts between the variants and within them."""

    total: float
    between: float
    within: float


def of_samples(groups: Sequence[Sequence[AnswerChances]]) -> tuple[Entropies, float]:
    """Split the entropy of the variants' samples, and say how often chance gives so large a `between`.

    A few samples differ between variants by chance alone. How much is found by shuffling them among the
    variants, and taken off. As in adjusted mutual information, the rest is scaled back to the full range.
    """
    outcomes = [outcome for group in groups for outcome in group]
    cuts = list(pairwise(accumulate(map(len, groups), initial=0)))

    def within() -> float:
        return sum(
            (end - start) * entropy(pooled(outcomes[start:end]).values()) for start, end in cuts
        ) / len(outcomes)

    total, found = entropy(pooled(outcomes).values()), within()
    least = fmean(entropy(outcome.values()) for outcome in outcomes)
    shuffler, shuffled = random.Random(0), []
    for _ in range(_SHUFFLES):
        shuffler.shuffle(outcomes)
        shuffled.append(within())
    chance = fmean(shuffled)
    share = (chance - found) / (chance - least) if chance - least > _ROUNDING else 0.0
    between = min(max(share, 0.0), 1.0) * max(total - least, 0.0)
    p_value = (1 + sum(one <= found + _ROUNDING for one in shuffled)) / (1 + _SHUFFLES)
    return Entropies(total, between, total - between), p_value


def of_pseudo_probabilities(rows: Rows) -> Entropies:
    """Split as Ling et al. do. Only their total weighs a variant by its mass, hence the cap."""
    total = entropy(map(sum, zip(*rows, strict=True)))
    within = min(total, fmean(map(entropy, rows)))
    return Entropies(total, total - within, within)


def pooled(outcomes: Iterable[AnswerChances]) -> dict[int, float]:
    """Return each answer's summed chance."""
    sums: dict[int, float] = defaultdict(float)
    for outcome in outcomes:
        for answer, chance in outcome.items():
            sums[answer] += chance
    return sums
