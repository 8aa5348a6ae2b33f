"""Likelihood, with attention shifted to the tokens and the samples that carry the meaning.

Duan et al., "Shifting Attention to Relevance" (2023). The judge stands in for the paper's similarity model.
"""

import math
from statistics import fmean

from dubito import ComparedTexts, Relations, Samples, Tokens
from dubito_plugins.estimators.graph import among_samples
from dubito_plugins.estimators.likelihood import sample_tokens
from dubito_plugins.evidence.token_meaning import TokenRelevance

_TEMPERATURE = 0.001


def token_sar(tokens: Tokens, relevance: TokenRelevance) -> float:
    """The mean NLL, with each token weighted by how much the meaning changes without it."""
    weights = relevance.items if any(relevance.items) else None
    return -fmean([token.logprob for token in tokens.items], weights)


def sentence_sar(relations: Relations, samples: Samples, texts: ComparedTexts) -> float:
    """The mean NLL of the samples, each credited with the probability of those like it. Often negative."""
    rows = among_samples(relations)
    logprobs = [sum(token.logprob for token in tokens) for tokens in sample_tokens(samples, texts)]

    def credited(own: int) -> float:
        terms = [logprobs[own]]
        for other, logprob in enumerate(logprobs):
            similarity = (rows[own][other].entailment + rows[other][own].entailment) / 2
            if other != own and similarity > 0:
                terms.append(logprob + math.log(similarity / _TEMPERATURE))
        return max(terms) + math.log(sum(math.exp(term - max(terms)) for term in terms))

    return -fmean(map(credited, range(len(rows))))
