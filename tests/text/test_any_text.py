"""What must hold for any text at all."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dubito.claims import triage
from dubito.core.generation import Generation, Prompt, Turn
from dubito.core.judging import Pair
from dubito.judge.lexical import relate_all
from dubito.text.claims import claim_spans
from dubito.text.conclusion import conclusion
from dubito.text.language import is_english
from dubito.text.search import SentenceIndex
from dubito.text.sentences import sentences
from dubito.text.terms import normalised, terms

FRAGMENTS = [
    *" \n\r.,?!:-*_`|#>\"'(/=+0159AIV만三千月一不は²½٣\u0301\u00a0\ud800😀", ". ", "\n\n", "```", "**",
    "1. ", "000",
    "Paris", " or ", "not ", "million ", "one ", "May ", "der ", "ist ", "The answer is ", "\\boxed{", "}",
    "서울은",
    "I don't know", "A) ", "B) ",
]  # fmt: skip
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=30).map("".join)
repeatable = settings(derandomize=True, deadline=None, max_examples=300)


def check(text):
    spans = sentences(text)
    assert all(0 <= span.start < span.end <= len(text) for span in spans)
    assert all(span.of(text) == span.of(text).strip() for span in spans)
    assert all(one.end <= other.start for one, other in pairwise(spans))
    claims = claim_spans(text)
    assert set(claims) <= set(spans)
    found = triage.sentences(Prompt("m", (Turn("user", text),)), Generation(text), None)
    assert found.kind != "factual" or set(claims) <= set(found.spans)
    for found in (sentence.span for sentence in SentenceIndex(text).search(terms(text), 3)):
        assert any(span.start <= found.start < found.end <= span.end for span in spans)

    found = terms(text)
    assert bool(found) == bool(normalised(text)) == bool(text.strip())
    assert all(term.key and 0 <= term.start < term.end <= len(text) for term in found)
    assert all(one.start <= other.start for one, other in pairwise(found))
    result = conclusion(text)
    assert result is None or 0 <= result.start < result.end <= len(text)
    assert is_english(text) or any(map(str.isalnum, text))


@repeatable
@given(texts)
def test_offsets_hold(text):
    check(text)


@pytest.mark.parametrize(
    "piece", ["a", "9", "1,", "a.", "a\u0301\u0323", "*", " ", "万", "9만", "는", "million ", "> "]
)
def test_offsets_hold_in_long_repetitions(piece):
    check("It is " + piece * 5000)


@repeatable
@given(texts, texts, texts)
def test_relations_are_shares(question, premise, hypothesis):
    (relation,) = relate_all([Pair(question, premise, hypothesis)])
    assert min(relation.entailment, relation.contradiction) >= 0
    assert relation.entailment + relation.contradiction <= 1 + 1e-9


@repeatable
@given(texts, texts)
def test_no_text_contradicts_itself(question, text):
    assert relate_all([Pair(question, text, text)])[0].contradiction == 0
