"""The model's own confidence, times how far the samples stray from the answer.

Vashurin et al., "CoCoA" (2025). The judge's entailment, averaged over both directions, stands in for the
paper's similarity model.
"""

from statistics import fmean

from dubito import Agreement, ReverseEntailment, Tokens
from dubito_plugins.estimators.likelihood import sequence_nll


def cocoa(tokens: Tokens, agreement: Agreement, converse: ReverseEntailment) -> float:
    similarity = fmean(relation.entailment for relation in agreement.on_answer + converse.on_sample)
    return sequence_nll(tokens) * (1 - similarity)
