import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubito.text.breaks import breaks, may_have_break
from dubito.text.sentences import sentences


@pytest.mark.parametrize(
    "marked",
    [
        "It opened in 1912.¦ It",
        "It opened in 1912.¦ ",
        "It costs 3.",
        "He lives in the U.S. ",
        "Ask Dr. Silva now.¦\n",
        'It is old.¦ He said "Stop. Now',
        "It is old (really. Very",
        "# Hotel\n\nIt has:\n1. A pool.¦\n2.",
        "| a | b |\n",
        "| a | b |\n|---|---|\n| Ada | 1¦ |\n| Max",
        "Run this.¦\n```\nIt is old.\nIt is big.\n",
        "它很旧。¦它",
        "It is `old. Very",
        "Sure! It is old.¦ It",
        "It is old.¦\n1. **Rooms**\n   - It",
        '{"a": "It is old. It is big.',
    ],
)
def test_where_a_text_can_be_cut(marked):
    text = marked.replace("¦", "")
    assert (
        "¦".join(text[a:b] for a, b in zip([0, *breaks(text)], [*breaks(text), None], strict=True)) == marked
    )


WORDS = ["It is old.", "Dr. Max ran!", "In the U.S.", "it is 3.5 m.", '"Go. Now."', "(See p. 3.)", "它很旧。"]
GAPS = [" ", "\n", "\n\n", "\n- ", "\n1. ", "\n# "]


@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(GAPS)), max_size=6))
def test_a_break_is_a_sentences_end_whatever_follows_and_is_never_missed(pieces):
    text = "".join(word + gap for word, gap in pieces)
    ends, last = {span.end for span in sentences(text)}, 0
    for length in range(1, len(text) + 1):
        found = breaks(text[:length])
        assert ends.issuperset(found)
        if max(found, default=0) > last and text[length - 1].isspace() and text[length - 2] in ".!":
            assert may_have_break(text[:length], length - 1)
        last = max([last, *found])
