import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubito.core.generation import Span
from dubito.text.redaction import redact
from dubito.text.sentences import sentences


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("It is old. Max ran. It is big.", "It is old. It is big."),
        ("Max ran. It is big.", "It is big."),
        ("It is old. Max ran.\nIt is big.", "It is old.\nIt is big."),
        ("It is old.\n\nMax ran. Max sat.\n\nIt is big.", "It is old.\n\nIt is big."),
        ("Facts:\n- It is old.\n- Max ran.\n\nThat is all.", "Facts:\n- It is old.\n\nThat is all."),
        ("1. Max ran.\r\n2. It is old.", "2. It is old."),
        ("| a | b |\n|---|---|\n| Max | 1 |\n| Ada | 2 |", "| a | b |\n|---|---|\n| Ada | 2 |"),
        ("😀 호텔은 큽니다. Max가 지었습니다. 문은 작습니다.", "😀 호텔은 큽니다. 문은 작습니다."),
    ],
)
def test_the_whole_sentence_goes_with_the_markup_around_it(text, left):
    spans = [Span(at, at + 3) for at in range(len(text)) if text.startswith("Max", at)]
    assert redact(text, spans).text == left


@given(
    st.lists(st.sampled_from(["It is old.", "Max ran!", " ", "\n", "\n\n", "- ", "1. ", "é", "。", "|"])),
    st.data(),
)
def test_the_other_sentences_keep_their_text_at_their_new_offsets(pieces, data):
    text = "".join(pieces)
    spans = [span for span in sentences(text) if any(map(str.isalpha, span.of(text)))]
    removed = [span for span in spans if data.draw(st.booleans())]
    left = redact(text, removed)
    for span in spans:
        now = left.text[left.place(span.start) : left.place(span.end)]
        assert now == ("" if span in removed else span.of(text))
