"""How much of the samples' probability lies near the served answer.

Qiu and Miikkulainen, "Semantic Density" (2024). The signal is one minus the density.
"""

import math
from statistics import fmean

from dubito import Agreement, ComparedTexts, Samples
from dubito_plugins.estimators.likelihood import mean_logprob, sample_tokens


def semantic_density(agreement: Agreement, samples: Samples, texts: ComparedTexts) -> float:
    likelihoods = map(mean_logprob, sample_tokens(samples, texts))
    # A sample's weight is its likelihood, so to count its repeats too would count it twice.
    distinct = dict(zip(texts.samples, zip(likelihoods, agreement.on_answer, strict=True), strict=True))
    best = max(likelihood for likelihood, _ in distinct.values())
    return fmean(
        [relation.contradiction + relation.neutral / 2 for _, relation in distinct.values()],
        weights=[math.exp(likelihood - best) for likelihood, _ in distinct.values()],
    )
