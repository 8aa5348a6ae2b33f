"""How much likelier the prompt makes the answer.

Takayama and Arase's pointwise mutual information (2019), and the conditional form of van der Poel, Cotterell
and Meister (2022).
"""

from collections.abc import Sequence
from statistics import fmean

from dubito import Tokens, UnpromptedLogprobs
from dubito_plugins.estimators.likelihood import position_entropies

# LM-Polygraph's defaults.
_LEAST_ENTROPY = 0.0656
_WEIGHT = 3.599


def pmi(tokens: Tokens, unprompted: UnpromptedLogprobs) -> float:
    """The mean NLL, less what it would be with no prompt."""
    return discounted_nll(tokens, unprompted, [1.0] * len(tokens.items))


def conditional_pmi(tokens: Tokens, unprompted: UnpromptedLogprobs) -> float:
    """The same, but a token's likelihood without the prompt counts only where the model was unsure."""
    weights = [_WEIGHT * (entropy >= _LEAST_ENTROPY) for entropy in position_entropies(tokens)]
    return discounted_nll(tokens, unprompted, weights)


def discounted_nll(tokens: Tokens, unprompted: UnpromptedLogprobs, weights: Sequence[float]) -> float:
    parts = zip(tokens.items, unprompted.items, weights, strict=True)
    return -fmean(token.logprob - weight * alone for token, alone, weight in parts)
