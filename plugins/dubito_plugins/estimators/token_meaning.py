"""Signals from what each token does for the meaning: the judge reads it without, or with another."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import Struct

from dubito import (
    Claims,
    ContentWords,
    Generation,
    Judge,
    Pair,
    Prompt,
    Relation,
    Span,
    Token,
    Tokens,
    Unavailable,
)

# Every token costs a model at least one pair, and this many take a CPU some seconds.
_MOST_TOKENS = 256
_LEAST_PROBABILITY = 0.01


class TokenRelevance(Struct, frozen=True):
    """For each token, how much of the answer's meaning goes with it."""

    items: tuple[float, ...]


class OtherToken(Struct, frozen=True):
    """A token that might have come instead, judged against the chosen one after the claim so far."""

    probability: float
    forward: Relation
    backward: Relation


class TokenChoice(Struct, frozen=True):
    """The probability of a token that was chosen, and the others that might have come instead."""

    probability: float
    rivals: tuple[OtherToken, ...]


class TokenChoices(Struct, frozen=True):
    """For each claim, the choices that made its content words."""

    of_claims: tuple[tuple[TokenChoice, ...], ...]


async def token_relevance(prompt: Prompt, answer: Generation, tokens: Tokens, judge: Judge) -> TokenRelevance:
    """Judge the answer against itself without each token."""
    _check_length(tokens)
    text, question = answer.text, prompt.question
    pairs = [Pair(question, text[: token.start] + text[token.end :], text) for token in tokens.items]
    return TokenRelevance(tuple(1 - relation.entailment for relation in await judge.compare(pairs)))


def token_sar(tokens: Tokens, relevance: TokenRelevance) -> float:
    """The mean NLL, with each token weighted by how much the meaning changes without it.

    Duan et al., "Shifting Attention to Relevance" (2023), with the judge for the paper's similarity model.
    """
    weights = relevance.items if any(relevance.items) else None
    return -fmean([token.logprob for token in tokens.items], weights)


async def token_choices(
    prompt: Prompt, answer: Generation, claims: Claims, words: ContentWords, tokens: Tokens, judge: Judge
) -> TokenChoices:
    """Judge each content token against its likeliest alternatives."""
    _check_length(tokens)
    if not any(token.alternatives for token in tokens.items):
        raise Unavailable("unsupported", "the upstream returned no top logprobs")
    text, question = answer.text, prompt.question
    forks = [
        [(token, list(_forks(text, claim, token))) for token in _spelling(own, tokens.items)]
        for claim, own in zip(claims.spans, words.of_claims, strict=True)
    ]
    pairs = [
        pair
        for claim in forks
        for _, rivals in claim
        for _, chosen, other in rivals
        for pair in (Pair(question, chosen, other), Pair(question, other, chosen))
    ]
    judged = iter(await judge.compare(pairs) if pairs else ())

    def choice(token: Token, rivals: list[tuple[float, str, str]]) -> TokenChoice:
        return TokenChoice(
            math.exp(token.logprob), tuple(OtherToken(p, next(judged), next(judged)) for p, *_ in rivals)
        )

    return TokenChoices(tuple(tuple(choice(*fork) for fork in claim) for claim in forks))


def _check_length(tokens: Tokens) -> None:
    if len(tokens.items) > _MOST_TOKENS:
        raise Unavailable("too_long", f"it judges every token, and so takes at most {_MOST_TOKENS}")


def _spelling(words: Sequence[Span], tokens: Sequence[Token]) -> list[Token]:
    return [token for token in tokens if any(token.start < w.end and w.start < token.end for w in words)]


def _forks(text: str, claim: Span, token: Token) -> Iterator[tuple[float, str, str]]:
    """Each rival's probability, and the claim up to this point with the chosen token and with the rival."""
    before, chosen = text[claim.start : token.start], text[token.start : token.end]
    rivals = sorted(token.alternatives, key=lambda rival: rival.token != chosen)
    # The list usually holds the chosen token too, perhaps with a space that the text has lost.
    own = next((rival for rival in rivals if rival.token.strip() == chosen.strip()), None)
    for rival in rivals:
        probability = math.exp(min(rival.logprob, 0))
        if rival is not own and probability >= _LEAST_PROBABILITY:
            yield probability, (before + chosen).strip(), (before + rival.token).strip()


def ccp(choices: TokenChoices) -> float:
    """One minus the claim-conditioned probability, of the claim where that is lowest.

    It is doubt about what is said, apart from doubt about how to say it. Fadeeva et al., "Fact-Checking the
    Output of Large Language Models via Token-Level Uncertainty Quantification" (2024).
    """
    if not choices.of_claims:
        raise Unavailable("no_claims", "the answer has no claims")
    return 1 - min(math.prod(map(_conditioned, claim)) for claim in choices.of_claims)


def _conditioned(choice: TokenChoice) -> float:
    """The probability of the chosen meaning, among the tokens that either have it or contradict it."""
    same = choice.probability + sum(rival.probability for rival in choice.rivals if _stance(rival) > 0)
    opposed = sum(rival.probability for rival in choice.rivals if _stance(rival) < 0)
    return same / (same + opposed) if opposed else 1.0


def _stance(rival: OtherToken) -> int:
    """A neutral direction yields to the other, and entailment against contradiction is neutral."""
    return sum(relation.entails - relation.contradicts for relation in (rival.forward, rival.backward))
