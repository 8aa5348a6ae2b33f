"""Signals from the served answer's own logprobs. They cost no extra call."""

import math

from dubito.core.errors import Unavailable
from dubito.core.evidence import ClaimTokens, Tokens
from dubito.core.generation import Token


def sequence_nll(tokens: Tokens) -> float:
    return -sum(token.logprob for token in tokens.items)


def mean_nll(tokens: Tokens) -> float:
    return sequence_nll(tokens) / len(tokens.items)


def max_token_nll(tokens: Tokens) -> float:
    """The least token probability p, as -ln p."""
    return -min(token.logprob for token in tokens.items)


def key_nll(claims: ClaimTokens) -> float:
    """The NLL of the names and numbers in the claim where it is highest."""
    if not claims.items:
        raise Unavailable("no_claims", "the answer has no claims")
    if None in claims.items:
        raise Unavailable("partial_logprobs", "some of the answer's key words have no logprobs")
    return max(key_words.nll for key_words in claims.items if key_words)


def token_entropy(tokens: Tokens) -> float:
    """The mean over positions. All mass beyond the listed alternatives counts as one: a lower bound."""
    listed = [token for token in tokens.items if token.alternatives]
    if not listed:
        raise Unavailable("unsupported", "the upstream returned no top logprobs")
    return sum(map(_entropy, listed)) / len(listed)


def _entropy(token: Token) -> float:
    entropy, rest = 0.0, 1.0
    for alternative in token.alternatives:
        if alternative.logprob < 0:
            probability = math.exp(alternative.logprob)
            entropy -= probability * alternative.logprob
            rest -= probability
        else:
            rest = 0.0
    return entropy - rest * math.log(rest) if rest > 0 else entropy
