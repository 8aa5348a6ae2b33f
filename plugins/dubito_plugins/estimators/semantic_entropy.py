"""Entropy over meanings rather than wordings.

Kuhn, Gal and Farquhar, "Semantic Uncertainty" (ICLR 2023), with the normalised estimators of Farquhar,
Kossen, Kuhn and Gal (Nature, 2024).
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from dubito import ComparedTexts, Meanings, Samples, Unavailable, entropy
from dubito_plugins.estimators.likelihood import mean_logprob, sample_tokens


def semantic_entropy(meanings: Meanings) -> float:
    """The discrete form: every sample counts once, so it needs no logprobs."""
    return _entropy(meanings, [1.0] * len(meanings.of_samples))


def weighted_semantic_entropy(meanings: Meanings, samples: Samples, texts: ComparedTexts) -> float:
    """Every sample counts by its length-normalised likelihood."""
    likelihoods = [mean_logprob(tokens) for tokens in sample_tokens(samples, texts)]
    best = max(likelihoods)
    return _entropy(meanings, [math.exp(likelihood - best) for likelihood in likelihoods])


def _entropy(meanings: Meanings, weights: Sequence[float]) -> float:
    if len(weights) < 2:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    masses: dict[int, float] = defaultdict(float)
    for meaning, weight in zip(meanings.of_samples, weights, strict=True):
        masses[meaning] += weight
    return entropy(masses.values())
