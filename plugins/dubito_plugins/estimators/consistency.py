"""How far the samples and the served answer contradict each other."""

from statistics import fmean

from dubito import Agreement, ReverseEntailment


def contradiction(agreement: Agreement, converse: ReverseEntailment) -> float:
    """One minus non-contradiction (Chen and Mueller, 2023): the mean over samples and both directions."""
    return fmean(relation.contradiction for relation in agreement.on_answer + converse.on_sample)
