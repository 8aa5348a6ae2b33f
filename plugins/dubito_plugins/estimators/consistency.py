"""Do the samples say what the served answer says? Entropy alone cannot tell: they may agree on another."""

from collections.abc import Iterable
from itertools import combinations
from statistics import fmean

from dubito.core.errors import Unavailable
from dubito.core.evidence import Agreement, Converse, Overlaps


def disagreement(agreement: Agreement) -> float:
    """The share of samples that do not entail the answer, each counted by degree."""
    return 1 - fmean(relation.entailment for relation in agreement.on_answer)


def contradiction(agreement: Agreement, converse: Converse) -> float:
    """One minus non-contradiction (Chen and Mueller, 2023): the mean over samples and both directions."""
    return fmean(relation.contradiction for relation in agreement.on_answer + converse.on_sample)


def word_disagreement(overlaps: Overlaps) -> float:
    """How little the samples' words overlap with the answer's, whichever judge is in use."""
    return _unshared(overlaps, ((0, at) for at in range(1, len(overlaps.rows))))


def word_dispersion(overlaps: Overlaps) -> float:
    """How little the samples' words overlap with each other's."""
    if len(overlaps.rows) < 3:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return _unshared(overlaps, combinations(range(1, len(overlaps.rows)), 2))


def _unshared(overlaps: Overlaps, pairs: Iterable[tuple[int, int]]) -> float:
    """The better direction counts: to say the same and more is not to disagree."""
    rows = overlaps.rows
    return 1 - fmean(max(rows[a][b].entailment, rows[b][a].entailment) for a, b in pairs)
