"""Signals from the served answer's own logprobs. They cost no extra call."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter

from dubito import ComparedTexts, Samples, Token, Tokens, Unavailable

_LOGPROB: Callable[[Token], float] = attrgetter("logprob")


def sequence_nll(tokens: Tokens) -> float:
    """The negative log likelihood (NLL) of the whole answer."""
    return -sum(map(_LOGPROB, tokens.items))


def mean_nll(tokens: Tokens) -> float:
    """The NLL for each token, or the log of the perplexity."""
    return -mean_logprob(tokens.items)


def max_token_nll(tokens: Tokens) -> float:
    """The least token probability p, as -ln p."""
    return -min(map(_LOGPROB, tokens.items))


def token_entropy(tokens: Tokens) -> float:
    """The mean over positions. All mass beyond the listed alternatives counts as one: a lower bound."""
    listed = [token for token in tokens.items if token.alternatives]
    if not listed:
        raise Unavailable("unsupported", "the upstream returned no top logprobs")
    return sum(map(_entropy, listed)) / len(listed)


def position_entropies(tokens: Tokens) -> list[float]:
    """Return a lower bound for each token. One without alternatives is weighed against all others as one."""
    return list(map(_entropy, tokens.items))


def mean_logprob(tokens: Sequence[Token]) -> float:
    """Return the log likelihood for each token."""
    return sum(map(_LOGPROB, tokens)) / len(tokens)


def sample_tokens(samples: Samples, texts: ComparedTexts) -> list[tuple[Token, ...]]:
    """Return the tokens of each compared sample, for the estimators that weigh samples by likelihood."""
    try:
        return [one.trusted_tokens() for at, one in enumerate(samples.items) if at not in texts.left_out]
    except Unavailable as error:
        raise Unavailable(error.skipped.code, f"for a sample, {error}") from None


def _entropy(token: Token) -> float:
    entropy, rest = 0.0, 1.0
    for listed in token.alternatives or (token,):
        if (logprob := listed.logprob) < 0:
            probability = math.exp(logprob)
            entropy -= probability * logprob
            rest -= probability
        else:
            rest = 0.0
    return entropy - rest * math.log(rest) if rest > 0 else entropy
