"""Token SAR and claim-conditioned probability: their formulas, and the evidence that they are given."""

import math

import pytest

from dubito.claims.key_words import content_words
from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims, Tokens
from dubito.core.generation import Alternative, Generation, Prompt, Span, Token, Turn
from dubito.core.judging import Relation
from dubito.judge.lexical import LexicalJudge
from dubito_plugins.estimators.token_meaning import (
    OtherToken,
    TokenChoice,
    TokenChoices,
    TokenRelevance,
    ccp,
    token_choices,
    token_relevance,
    token_sar,
)

ENTAILS, CONTRADICTS, NEUTRAL = Relation(1, 0), Relation(0, 1), Relation(0, 0)
PROMPT = Prompt("m", (Turn("user", "What is the capital of France?"),))
TOKENS = Tokens((Token(0, 1, -0.1), Token(1, 2, -0.7), Token(2, 3, -0.4)))


def spoken(*positions):
    """Each position lists tokens with their probabilities, the chosen one first."""
    text, tokens = "", []
    for position in positions:
        listed = tuple(Alternative(token, math.log(p)) for token, p in position.items())
        tokens.append(Token(len(text), len(text) + len(listed[0].token), listed[0].logprob, listed))
        text += listed[0].token
    return Generation(text, tuple(tokens))


async def choices_of(answer):
    claims = Claims("factual", (Span(0, len(answer.text)),))
    return await token_choices(
        PROMPT, answer, claims, content_words(answer, claims), Tokens(answer.tokens), LexicalJudge()
    )


@pytest.mark.parametrize(("relevance", "value"), [((0.05, 0.7, 0.25), 0.595), ((0, 0, 0), 0.4)])
def test_token_sar(relevance, value):
    assert token_sar(TOKENS, TokenRelevance(relevance)) == pytest.approx(value)


async def test_only_the_token_with_the_meaning_is_relevant():
    answer = spoken({"It": 0.1}, {" is": 0.2}, {" Paris": 0.9}, {".": 0.3})
    relevance = await token_relevance(PROMPT, answer, Tokens(answer.tokens), LexicalJudge())
    assert relevance.items == (0, 0, 1, 0)


def test_ccp():
    rivals = (
        OtherToken(0.1, ENTAILS, ENTAILS),
        OtherToken(0.2, CONTRADICTS, CONTRADICTS),
        OtherToken(0.15, NEUTRAL, NEUTRAL),
    )
    first, second = TokenChoice(0.5, rivals), TokenChoice(0.9, (OtherToken(0.05, CONTRADICTS, CONTRADICTS),))
    assert ccp(TokenChoices(((first,),))) == pytest.approx(0.25)
    assert ccp(TokenChoices(((second,), (first, second)))) == pytest.approx(0.289474, abs=1e-6)


@pytest.mark.parametrize(
    ("forward", "backward", "value"),
    [(CONTRADICTS, NEUTRAL, 0.5), (CONTRADICTS, ENTAILS, 0), (NEUTRAL, ENTAILS, 0)],
)
def test_ccp_joins_the_two_directions(forward, backward, value):
    assert ccp(TokenChoices(((TokenChoice(0.4, (OtherToken(0.4, forward, backward),)),),))) == value


async def test_ccp_counts_other_facts_but_not_other_wordings():
    answer = spoken({"It": 0.3, "Rome": 0.2}, {" is": 1.0}, {" Paris": 0.5, " PARIS": 0.1, " Lyon": 0.2})
    assert ccp(await choices_of(answer)) == pytest.approx(0.25)


async def test_ccp_needs_alternatives():
    with pytest.raises(Unavailable, match="no top logprobs"):
        await choices_of(Generation("Paris", (Token(0, 5, -0.1),)))


async def test_a_long_answer_is_not_judged_token_by_token():
    with pytest.raises(Unavailable, match="at most 256"):
        await choices_of(spoken(*[{" word": 0.5}] * 300))
