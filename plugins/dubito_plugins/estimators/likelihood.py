"""Signals from the served answer's own logprobs. They cost no extra call."""

import math
from collections.abc import Sequence

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import ClaimTokens, ComparedTexts, Samples, Tokens
from dubito.core.generation import Alternative, Token


def sequence_nll(tokens: Tokens) -> float:
    return -sum(token.logprob for token in tokens.items)


def mean_nll(tokens: Tokens) -> float:
    return -mean_logprob(tokens.items)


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


def key_doubt(claims: ClaimTokens, gists: ComparedTexts | None) -> float:
    """One minus the probability of those words. It is bounded, so odd wording cannot outweigh the samples."""
    if gists and gists.conclusion:
        raise Unavailable("worked_reasoning", "steps can be put in many ways, and only their result counts")
    return -math.expm1(-key_nll(claims))


def token_entropy(tokens: Tokens) -> float:
    """The mean over positions. All mass beyond the listed alternatives counts as one: a lower bound."""
    listed = [token.alternatives for token in tokens.items if token.alternatives]
    if not listed:
        raise Unavailable("unsupported", "the upstream returned no top logprobs")
    return sum(map(_entropy, listed)) / len(listed)


def position_entropies(tokens: Tokens) -> list[float]:
    """Lower bounds too. A token without alternatives is weighed against all others as one."""
    return [_entropy(token.alternatives or (Alternative("", token.logprob),)) for token in tokens.items]


def mean_logprob(tokens: Sequence[Token]) -> float:
    return sum(token.logprob for token in tokens) / len(tokens)


def sample_tokens(samples: Samples, gists: ComparedTexts) -> list[tuple[Token, ...]]:
    """The tokens of each sample that has a gist, for the estimators that weigh samples by likelihood."""
    found = []
    for sample in (sample for at, sample in enumerate(samples.items) if at not in gists.left_out):
        if isinstance(sample.tokens, Skipped):
            raise Unavailable(sample.tokens.code, f"for a sample, {sample.tokens.message}")
        found.append(sample.tokens)
    return found


def _entropy(alternatives: Sequence[Alternative]) -> float:
    entropy, rest = 0.0, 1.0
    for alternative in alternatives:
        if alternative.logprob < 0:
            probability = math.exp(alternative.logprob)
            entropy -= probability * alternative.logprob
            rest -= probability
        else:
            rest = 0.0
    return entropy - rest * math.log(rest) if rest > 0 else entropy
