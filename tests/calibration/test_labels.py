import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dubito.core.errors import Skipped
from dubito.core.generation import NO_LOGPROBS, Alternative, Generation, Token
from dubito.text.labels import NO_LABEL, NO_RIVALS, from_logprobs, from_samples, label_in

LETTERS = list("ABCD")
MOODS = ["very good", "very bad", "neutral"]


def said(*steps, truncated=False):
    """A step is a certain token, or the top probabilities with the served token first."""
    text, tokens = "", []
    for step in steps:
        top = [Alternative(t, math.log(p)) for t, p in ({step: 1} if isinstance(step, str) else step).items()]
        tokens.append(Token(len(text), len(text + top[0].token), top[0].logprob, tuple(top)))
        text += top[0].token
    return Generation(text, tuple(tokens), truncated=truncated)


def masses(generation, labels):
    found = from_logprobs(generation, labels)
    assert sum(found.probabilities) == pytest.approx(1)
    return pytest.approx([share * found.mass for share in found.probabilities])


@pytest.mark.parametrize(
    ("text", "labels", "label"),
    [
        *((text, LETTERS, "B") for text in ("B", " b", "B.", "(B)", "**B**", "'b'", "B) Paris", "B. A cat")),
        ("The answer is B.", LETTERS, "B"),
        ("A cat is a mammal, so C.", LETTERS, "C"),
        ("A is wrong, and so is B. Answer: (D)", LETTERS, "D"),
        ("A is correct.", LETTERS, "A"),
        ("B, because option A is wrong", LETTERS, "B"),
        ("<think>A or B? The answer is A.</think>\nC", LETTERS, "C"),
        ("答案是C。", LETTERS, "C"),
        ("It is C or D", LETTERS, None),
        ("Because I'd say a B-movie", LETTERS, None),
        ("", LETTERS, None),
        ("Very_Good!", MOODS, "very good"),
        ("It is not neutral", MOODS, None),
        ("It is not neutral but very bad", MOODS, "very bad"),
        ("not spam", ["spam", "not spam"], "not spam"),
        ("10", ["1", "10"], "10"),
        ("1.5", ["1", "5"], None),
        ("-1", ["-1", "1"], "-1"),
        ("C++", ["C", "C++", "C#"], "C++"),
        ("us", ["US", "us"], "us"),
        ('{"neutral": "not very bad", "mood": "very good"}', MOODS, "very good"),
        ('```json\n{"stars": 10}\n```', ["1", "10"], "10"),
        ('{"place": "caf\\u00e9"}', ["café", "bar"], "café"),
        ('{"first": "A", "second": "B"}', LETTERS, None),
    ],
)
def test_the_label_that_a_text_gives(text, labels, label):
    assert label_in(text, labels) == (label and labels.index(label))


def test_spellings_are_summed_and_other_words_are_not():
    top = {
        "A": 0.4,
        " A": 0.1,
        "a": 0.05,
        "(A": 0.03,
        "A.": 0.02,
        '"B': 0.1,
        "▁C": 0.05,
        "An": 0.2,
        "(": 0.05,
    }
    assert masses(said(top, "."), LETTERS) == [0.6, 0.1, 0.05, 0]


def test_a_bracket_is_part_of_the_choice():
    generation = said({"(": 0.5, "B": 0.4}, {"A": 0.8, "B": 0.2}, {")": 0.5, ".": 0.5})
    assert masses(generation, LETTERS) == [0.4, 0.5, 0, 0]


def test_a_shared_first_token_is_settled_by_the_next():
    generation = said({"very": 0.8, "neut": 0.2}, {" good": 0.75, " bad": 0.25})
    assert masses(generation, MOODS) == [0.6, 0.2, 0.2]
    assert from_logprobs(generation, MOODS).shared == 0


def test_a_shared_token_that_was_not_followed_is_divided_evenly():
    generation = said({"neut": 0.6, "very": 0.4}, {"ral": 0.5, "ron": 0.5})
    assert masses(generation, MOODS) == [0.2, 0.2, 0.6]
    assert from_logprobs(generation, MOODS).shared == pytest.approx(0.4)
    assert masses(said({"very": 0.6, "neutral": 0.4}, truncated=True), MOODS) == [0.3, 0.3, 0.4]


def test_a_label_that_begins_another():
    generation = said({"1": 0.8, "2": 0.2}, {"0": 0.5, ".": 0.25, "": 0.25})
    assert masses(generation, ["1", "2", "10"]) == [0.4, 0.2, 0.4]
    assert masses(said({"yes": 0.5, "no": 0.3, "not": 0.2}), ["yes", "no", "not sure"]) == [0.5, 0.3, 0.2]


def test_after_a_preamble():
    generation = said({"The": 0.5, "A": 0.5}, " answer", " is", {" C": 0.7, " D": 0.2, "A": 0.1})
    assert masses(generation, LETTERS) == [0, 0, 0.7, 0.2]
    generation = said("-", {" C": 0.7, " D": 0.2}, {" because": 0.5, ".": 0.5})
    assert masses(generation, LETTERS) == [0, 0, 0.7, 0.2]


def test_as_a_value_in_json():
    generation = said(
        '{"', "mood", '":', {' "': 0.9, ' "neutral': 0.1}, "very", {" bad": 0.6, " g": 0.4}, '"}'
    )
    assert masses(generation, MOODS) == [0.36, 0.54, 0.1]


def test_without_a_label_the_beginning_is_read():
    assert masses(said({"The": 0.9, "A": 0.06, "B": 0.02}, " cat"), LETTERS) == [0.06, 0.02, 0, 0]
    assert from_logprobs(said({"The": 0.9, "My": 0.1}, " cat"), ["theft", "fraud"]) == NO_LABEL


def test_missing_logprobs_never_look_like_certainty():
    assert from_logprobs(Generation("A"), LETTERS) == NO_LOGPROBS
    assert from_logprobs(said({"A": 0.4}), LETTERS) == NO_RIVALS
    whole = said("So", {" A": 0.5, " B": 0.5}, ".")
    for kept in (whole.tokens[:1], whole.tokens[::2]):
        assert from_logprobs(Generation(whole.text, kept), LETTERS) == NO_RIVALS


def test_counting_samples():
    found = from_samples([Generation(text) for text in ("A", "a.", "It is (A)", "C", "No idea")], LETTERS)
    assert (found.probabilities, found.mass) == (pytest.approx((0.75, 0, 0.25, 0)), pytest.approx(0.8))
    assert from_samples([Generation("No idea")], LETTERS) == from_samples([], LETTERS) == NO_LABEL


PIECES = st.text('aAb1 _."({\\:-é是\n', min_size=1, max_size=3)


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.lists(PIECES, min_size=2, max_size=2, unique=True), max_size=5), st.sets(PIECES, max_size=4)
)
def test_any_text_and_labels_give_a_distribution_or_a_reason(steps, labels):
    found = from_logprobs(said(*(dict.fromkeys(step, 0.5) for step in steps)), sorted(labels))
    assert isinstance(found, Skipped) or (sum(found.probabilities) == pytest.approx(1) and found.mass > 0)
