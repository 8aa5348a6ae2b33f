"""How far the samples stray from the served answer."""

import math
from statistics import fmean

from dubito import Agreement, ComparedTexts, Embeddings, ReverseEntailment, Samples, Tokens
from dubito_plugins.estimators.likelihood import mean_logprob, sample_tokens, sequence_nll


def contradiction(agreement: Agreement, converse: ReverseEntailment) -> float:
    """One minus non-contradiction (Chen and Mueller, 2023): the mean over samples and both directions."""
    return fmean(relation.contradiction for relation in agreement.on_answer + converse.on_sample)


def cocoa(tokens: Tokens, agreement: Agreement, converse: ReverseEntailment) -> float:
    """The answer's NLL, times how far the samples stray from it. Vashurin et al., "CoCoA" (2025).

    The judge's entailment, averaged over both directions, stands in for the paper's similarity model.
    """
    similarity = fmean(relation.entailment for relation in agreement.on_answer + converse.on_sample)
    return sequence_nll(tokens) * (1 - similarity)


def embedding_distance(embeddings: Embeddings) -> float:
    """One minus the mean cosine similarity of sentence embeddings, which another number or name hardly moves.

    Reimers and Gurevych, "Sentence-BERT" (2019).
    """
    return 1 - fmean(
        sum(a * b for a, b in zip(embeddings.answer, sample, strict=True)) for sample in embeddings.samples
    )


def semantic_density(agreement: Agreement, samples: Samples, texts: ComparedTexts) -> float:
    """One minus the share of the samples' probability that lies near the served answer.

    Qiu and Miikkulainen, "Semantic Density" (2024).
    """
    likelihoods = map(mean_logprob, sample_tokens(samples, texts))
    # A sample's weight is its likelihood, so to count its repeats too would count it twice.
    distinct = dict(zip(texts.samples, zip(likelihoods, agreement.on_answer, strict=True), strict=True))
    best = max(likelihood for likelihood, _ in distinct.values())
    return fmean(
        [relation.contradiction + relation.neutral / 2 for _, relation in distinct.values()],
        weights=[math.exp(likelihood - best) for likelihood, _ in distinct.values()],
    )
