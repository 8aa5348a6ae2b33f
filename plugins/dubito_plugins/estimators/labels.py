"""Doubt among a closed set of labels, with the spellings of each label counted as one."""

import math

from dubito.core.evidence import LabelChances


def label_doubt(chances: LabelChances) -> float:
    """One minus the served label's probability: the LAC score of Sadinle, Lei and Wasserman (2019)."""
    return 1.0 if chances.served is None else 1 - chances.probabilities[chances.served]


def label_entropy(chances: LabelChances) -> float:
    return -sum(chance * math.log(chance) for chance in chances.probabilities if chance)
