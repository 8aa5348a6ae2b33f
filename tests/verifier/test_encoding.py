import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dubito.core.generation import Span
from dubito.workers.verifier.encoding import LEAD, ClaimText, ContextIndex
from dubito.workers.verifier.model import doubtful_span


def spelled(tokenizer, tokens):
    return (
        "".join(tokenizer.id_to_token(int(token)) for token in tokens if token > 3).replace("▁", " ").strip()
    )


def test_the_one_sentence_that_matters_is_found_in_a_long_context(tokenizer):
    filler = " ".join(f"Warehouse {n} ships parcels every day." for n in range(3000))
    passages = [filler, "Parcels are light. Warehouse Zeta ships no batteries.", filler]
    [part] = ContextIndex(passages, tokenizer).encode("", ClaimText("Warehouse Zeta ships batteries.")).parts
    assert part.quote.passage == 1
    assert part.quote.span.of(passages[1]) == "Warehouse Zeta ships no batteries."
    assert "no batteries" in spelled(tokenizer, part.excerpts[0])
    assert len(part.excerpts) <= 6


def test_a_quote_from_json_names_its_subject(tokenizer):
    passage = '{"refund": {"status": "failed"}, "order": {"status": "shipped"}}'
    [part] = ContextIndex([passage], tokenizer).encode("", ClaimText("The refund went through.")).parts
    assert part.quote.text == "refund: status: failed."


def test_nothing_is_quoted_from_a_context_about_something_else(tokenizer):
    assert (
        ContextIndex(["Cats purr."], tokenizer).encode("", ClaimText("Rome is old.")).parts[0].quote is None
    )


@pytest.mark.parametrize(
    ("claim", "lead"),
    [
        (ClaimText("1912"), "When did it sink?"),
        (
            ClaimText("It sank.", "There were two ships in that fleet. The Titanic was one. "),
            "The Titanic was one.",
        ),
        (
            ClaimText("Lost: 1912", "Here are the two ships of the fleet.\n## Titanic\n- Built: 1911\n- "),
            "Titanic",
        ),
        (ClaimText("Titanic | 1912", "| Ship | Lost |\n|---|---|\n| Olympic | 1935 |\n| "), "Ship | Lost"),
        (ClaimText("The Titanic sank in the year 1912.", "There were two ships in that famous fleet. "), ""),
    ],
)
def test_a_claim_is_read_after_what_it_leans_on(tokenizer, claim, lead):
    [part] = ContextIndex(["The Titanic sank in 1912."], tokenizer).encode("When did it sink?", claim).parts
    assert spelled(tokenizer, part.tokens[part.marks[:, 0] == LEAD]) == lead


def test_tokens_match_by_term_not_by_spelling(tokenizer):
    [part] = ContextIndex(["We have twelve cats."], tokenizer).encode("", ClaimText("12 dogs")).parts
    assert spelled(tokenizer, part.tokens[part.matches.any(1)]) == "12"
    assert spelled(tokenizer, np.array(part.excerpts[0])[part.matches.any(0)]) == "twelve"


def test_the_end_of_a_very_long_claim_is_read_too(tokenizer):
    text = "and so on " * 200 + "until Friday"
    parts = ContextIndex(["Until Monday."], tokenizer).encode("", ClaimText(text)).parts
    assert len(parts) > 1
    assert parts[-1].offsets.max() == len(text)


def test_the_doubtful_span_is_whole_words_around_the_peak():
    offsets = np.array([(0, 0), (0, 2), (2, 8), (8, 11), (11, 12), (12, 17), (0, 0)])
    doubts = np.array([1, 0.1, 0.1, 0.2, 0.9, 0.6, 1], np.float32)
    assert doubtful_span("It lasts 300 days", offsets, doubts) == Span(9, 17)


_AWKWARD = st.lists(
    st.sampled_from([*"{}[]\"'|,;:#*`\\ \n\r\t\0é字\ud83d", "ab", "12", '{"a":']), max_size=40
).map("".join)


@settings(max_examples=150, deadline=None)
@given(_AWKWARD, _AWKWARD, _AWKWARD)
def test_any_text_gives_inputs_of_matching_shapes(tokenizer, passage, before, text):
    for part in ContextIndex([passage], tokenizer).encode(before, ClaimText(text, before)).parts:
        own, seen = len(part.tokens), sum(map(len, part.excerpts))
        assert (part.marks.shape, part.offsets.shape) == ((own, 3), (own, 2))
        assert (part.matches.shape, part.relevance.shape) == ((own, seen), (seen,))
