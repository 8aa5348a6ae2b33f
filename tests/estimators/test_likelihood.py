"""Signals from logprobs, against values worked by hand."""

import math

import pytest

from dubito.answers import signals
from dubito.answers.logprobs import tokens
from dubito.claims.key_words import claim_key_words
from dubito.claims.splitting import claims
from dubito.claims.triage import sentences
from dubito.core.errors import Unavailable
from dubito.core.evidence import AnswerWithLogprobs, ClaimKeyWords, ComparedTexts, KeyWords, Tokens
from dubito.core.generation import Alternative, Generation, Prompt, Span, Token, Turn
from dubito_plugins.estimators import likelihood

TOKENS = Tokens((Token(0, 1, -0.1), Token(1, 2, -0.7), Token(2, 3, -0.4)))


def listing(*probabilities):
    rivals = tuple(Alternative(str(n), math.log(p)) for n, p in enumerate(probabilities))
    return Token(0, 1, rivals[0].logprob, rivals)


def key_words(*nlls):
    return ClaimKeyWords(tuple(None if nll is None else KeyWords(nll, Span(0, 1)) for nll in nlls))


@pytest.mark.parametrize(
    ("name", "value"), [("sequence_nll", 1.2), ("mean_nll", 0.4), ("max_token_nll", 0.7)]
)
def test_nll(name, value):
    assert getattr(likelihood, name)(TOKENS) == pytest.approx(value)


@pytest.mark.parametrize(
    ("listed", "entropy"),
    [
        ([(0.5, 0.4, 0.1)], 0.943348),
        ([(0.5, 0.4)], 0.943348),  # What is not listed counts as one more token.
        ([(1.0, 1e-30)], 0),
        ([(0.5, 0.4), (0.9, 0.1)], (0.943348 + 0.325083) / 2),
    ],
)
def test_token_entropy(listed, entropy):
    found = likelihood.token_entropy(Tokens(tuple(listing(*each) for each in listed)))
    assert found == pytest.approx(entropy, abs=1e-6)


def test_token_entropy_needs_alternatives():
    with pytest.raises(Unavailable, match="no top logprobs"):
        likelihood.token_entropy(TOKENS)


def test_the_least_sure_claim_sets_the_key_signals():
    assert signals.key_nll(key_words(0.1, math.log(4))) == math.log(4)
    assert signals.key_doubt(key_words(0.1, math.log(4)), None) == pytest.approx(0.75)


def test_a_claim_without_logprobs_is_not_taken_for_sure():
    with pytest.raises(Unavailable, match="no logprobs"):
        signals.key_doubt(key_words(0.1, None), None)


def test_the_wording_of_steps_says_nothing_of_their_result():
    with pytest.raises(Unavailable, match="only their result"):
        signals.key_doubt(key_words(3.0), ComparedTexts("18", ("18",), conclusion=Span(0, 2)))


def test_key_words_are_the_names_and_numbers_that_the_question_lacks():
    logprobs = {"The": -1, " Marvolio": -2, " opened": -3, " in": -4, " 19": -0.25, "12": -0.5, ".": -5}
    text = "".join(logprobs)
    placed = tuple(Token(text.index(p), text.index(p) + len(p), logprob) for p, logprob in logprobs.items())
    prompt, answer = Prompt("m", (Turn("user", "Tell me about the Marvolio."),)), Generation(text, placed)
    (found,) = claim_key_words(
        prompt, AnswerWithLogprobs(answer), claims(sentences(prompt, answer, None), None)
    ).items
    assert (found.nll, found.weakest.of(text)) == (0.75, "1912")


def test_logprobs_for_part_of_an_answer_do_not_stand_for_all():
    with pytest.raises(Unavailable, match="only 50%"):
        tokens(AnswerWithLogprobs(Generation("Paris Lyon", (Token(0, 5, -0.1),))))
