"""How much likelier the prompt, or only its context, makes the answer.

Takayama and Arase's pointwise mutual information (2019), and the conditional form of van der Poel, Cotterell
and Meister (2022).
"""

from collections.abc import Sequence
from statistics import fmean

from dubito.core.evidence import Tokens
from dubito.core.sources import ClaimContrasts
from dubito_plugins.estimators.likelihood import position_entropies
from dubito_plugins.evidence.forced import Unprompted

# LM-Polygraph's defaults.
_LEAST_ENTROPY = 0.0656
_WEIGHT = 3.599


def pmi(tokens: Tokens, unprompted: Unprompted) -> float:
    return discounted_nll(tokens, unprompted, [1.0] * len(tokens.items))


def conditional_pmi(tokens: Tokens, unprompted: Unprompted) -> float:
    """A token's likelihood without the prompt counts only where the model was unsure."""
    weights = [_WEIGHT * (entropy >= _LEAST_ENTROPY) for entropy in position_entropies(tokens)]
    return discounted_nll(tokens, unprompted, weights)


def context_contrast(contrasts: ClaimContrasts) -> float:
    """Far below 0, the answer comes from the context. Near 0, the model would have said it anyway."""
    return contrasts.of_answer


def discounted_nll(tokens: Tokens, unprompted: Unprompted, weights: Sequence[float]) -> float:
    parts = zip(tokens.items, unprompted.logprobs, weights, strict=True)
    return -fmean(token.logprob - weight * alone for token, alone, weight in parts)
