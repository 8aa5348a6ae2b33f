import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dubito.core.generation import Span
from dubito.text.markdown import blocks
from dubito.text.redaction import introduces, redact
from dubito.text.sentences import sentences


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("It is old. Max ran. It is big.", "It is old. It is big."),
        ("Max ran. It is big.", "It is big."),
        ("It is old. Max ran.\nIt is big.", "It is old.\nIt is big."),
        ("It is old.\n\nMax ran. Max sat.\n\nIt is big.", "It is old.\n\nIt is big."),
        ("Facts:\n- It is old.\n- Max ran.\n\nThat is all.", "Facts:\n- It is old.\n\nThat is all."),
        ("1. Max ran.\r\n2. It is old.", "1. It is old."),
        ("1. Old.\n2. Max.\n3. Big.\n   1. Red.\n   2. Tan.", "1. Old.\n2. Big.\n   1. Red.\n   2. Tan."),
        ("1. Old.\n1. Max.\n1. Big.", "1. Old.\n1. Big."),
        ("### 1. Who\nMax ran.\n\n### 2. What\nIt is old.", "### 1. What\nIt is old."),
        ("# All\n\n## Who\n\nMax ran.\n\n## What\n\nIt is old.", "# All\n\n## What\n\nIt is old."),
        ("It is old.\n\n# People\n## Who\nMax ran.", "It is old."),
        ("**Who**\nMax ran.\n\n**What**\nIt is old.", "**What**\nIt is old."),
        ("# Who\nMax ran.\n```\nx = 1\n```", "# Who\n```\nx = 1\n```"),
        ("It is old. They are:\n\n- Max ran.\n- Max sat.\n\nThat is all.", "It is old.\n\nThat is all."),
        ("Old.\n\n| a | b |\n|---|---|\n| Max | 1 |\n\nBig.", "Old.\n\nBig."),
        ("| Max | b |\n|---|---|\n| Ada | 1 |", "| … | … |\n|---|---|\n| Ada | 1 |"),
        ("1. Old.\n2. Max ran.\n   - It is far.", "1. Old.\n2. …\n   - It is far."),
        ("**It is old.**\n\nMax ran.", "**It is old.**"),
        ("**It is old. Max ran.** It is big.", "**It is old.** It is big."),
        ("- **Max ran. It is old.** It is big.", "- **It is old.** It is big."),
        ("*It is old. Max ran. It is big.*", "*It is old. It is big.*"),
        ("*It is old. Max* ran **far. It is big.**", "*It is old.* **It is big.**"),
        ("It is a 5* inn. Max has a 4* one. It is big.", "It is a 5* inn. It is big."),
        ("1. **Who**\n   - Max ran.\n2. It is old.\n   - Max sat.", "1. It is old."),
        ("| a | b |\n|---|---|\n| Max | 1 |\n| Ada | 2 |", "| a | b |\n|---|---|\n| Ada | 2 |"),
        ("😀 호텔은 큽니다. Max가 지었습니다. 문은 작습니다.", "😀 호텔은 큽니다. 문은 작습니다."),
    ],
)
def test_the_whole_sentence_goes_with_the_markup_around_it(text, left):
    assert redact(text, of_max(text)).text == left


def of_max(text):
    return [Span(at, at + 3) for at in range(len(text)) if text.startswith("Max", at)]


def test_a_lead_in_that_is_a_claim_stays():
    text = "It has 64 rooms:\n- Max ran."
    assert redact(text, of_max(text), claims=[Span(0, 16)]).text == "It has 64 rooms:"


def test_a_marker_keeps_the_structure_and_stands_once_for_sentences_in_a_row():
    text = "# Who\n1. Max ran. Max sat.\n2. It is old. Max ran. It is big."
    assert redact(text, of_max(text), "[cut]").text == "# Who\n1. [cut]\n2. It is old. [cut] It is big."


def test_a_marker_stays_inside_the_emphasis_that_it_opens_or_closes():
    text = "**Max ran. It is old.** It is big. *It is far. Max sat.*"
    assert redact(text, of_max(text), "[cut]").text == "**[cut] It is old.** It is big. *It is far. [cut]*"


LINES = ["# Who", "## Max", "**What**", "They are:", "| a | b |\n|---|---|", "| Max | 1 |", "| Ada | 2 |", ""]
LINES += [
    f"{lead}{said}"
    for lead in ("", "- ", "1. ", "2. ", "10. ", "   - ")
    for said in ("Max ran.", "It is old.", "Max ran. It is old.", "It is old. Max has these:", "**Old**")
]


@given(st.lists(st.sampled_from(LINES), max_size=10), st.sampled_from(["", "[cut]"]))
def test_what_is_left_of_a_start_is_the_start_of_what_is_left(lines, marker):
    text = "\n".join(lines)
    left, waiting = (
        redact(text, of_max(text), marker).text,
        [b.end for b in blocks(text) if introduces(text, b)],
    )
    assert "Max" not in left
    for start in (text[: span.end] for span in sentences(text) if span.end not in waiting):
        assert left.startswith(redact(start, of_max(start), marker).text)


@given(
    st.lists(st.sampled_from(["It is old.", "Max ran!", " ", "\n", "\n\n", "- ", "1. ", "é", "。", "|"])),
    st.data(),
)
def test_the_other_sentences_keep_their_text_at_their_new_offsets(pieces, data):
    text = "".join(pieces)
    assume(not any(introduces(text, block) for block in blocks(text)))
    spans = [span for span in sentences(text) if any(map(str.isalpha, span.of(text)))]
    removed = [span for span in spans if data.draw(st.booleans())]
    left = redact(text, removed)
    for span in spans:
        now = left.text[left.place(span.start) : left.place(span.end)]
        assert left.keeps(span) == (span not in removed)
        assert span in removed or now == span.of(text)
