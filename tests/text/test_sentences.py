import pytest

from dubito.text.sentences import sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        (" \r\n ", []),
        ("  One here.  Two there! ", ["One here.", "Two there!"]),
        (
            "Dr. J. K. Smith paid $3.50 in the U.S. today. He left.",
            ["Dr. J. K. Smith paid $3.50 in the U.S. today.", "He left."],
        ),
        ("H. H. Asquith", ["H. H. Asquith"]),
        ("It opened on Dec. 3, 1912. It shut.", ["It opened on Dec. 3, 1912.", "It shut."]),
        ("A 😀 smiles. So do I.\r\n\r\nNext one.\r\n", ["A 😀 smiles.", "So do I.", "Next one."]),
        (
            "# Title\n- one\n  * two\n1. Three. Four.\n> Five",
            ["Title", "one", "two", "Three.", "Four.", "Five"],
        ),
        ("**It is big.** It is old. *So old.*", ["**It is big.**", "It is old.", "*So old.*"]),
        ("Run it:\n```py\nx = 1. Y\n```\nDone.\n~~~\nunclosed", ["Run it:", "Done.", "unclosed"]),
        ("Call `a. B` first. Then stop.", ["Call `a. B` first.", "Then stop."]),
        ("| City | Year |\n|---|--:|\n| Paris | 1912 |\n\n---", ["City | Year", "Paris | 1912"]),
        ("1912. That is the year.", ["1912.", "That is the year."]),
        ("42.", ["42."]),
        ("-5", ["-5"]),
        ("北京是首都。人口很多！", ["北京是首都。", "人口很多！"]),
        ("서울입니다. 인구가 많습니다.", ["서울입니다.", "인구가 많습니다."]),
        ("Er kam am 3. Mai an. Dann ging er.", ["Er kam am 3. Mai an.", "Dann ging er."]),
        ("Sie fiel am 9. November 1989. Dann kam er.", ["Sie fiel am 9. November 1989.", "Dann kam er."]),
        ("Take V\u00a0. Then stop.", ["Take V\u00a0.", "Then stop."]),
        (
            "Это Москва. Она большая. А. С. Пушкин жил там.",
            ["Это Москва.", "Она большая.", "А. С. Пушкин жил там."],
        ),
        ("He said “Go.” She left. Émile stayed.", ["He said “Go.”", "She left.", "Émile stayed."]),
        ("彼は「はい。」と言った。次です。", ["彼は「はい。」と言った。", "次です。"]),
        ("네 맞다. 그는 왔다. 1912년이다. 끝이다.", ["네 맞다.", "그는 왔다.", "1912년이다.", "끝이다."]),
        ("Bad \ud800 half. Next one.", ["Bad \ud800 half.", "Next one."]),
    ],
)
def test_sentences(text, expected):
    assert [span.of(text) for span in sentences(text)] == expected


def test_a_wrapped_line_continues_its_sentence():
    text = "The tower was built for the fair that was held\r\nin Paris in 1889."
    assert [span.of(text) for span in sentences(text)] == [text]


def test_a_long_paragraph_is_cut_at_every_sentence():
    expected = [f"Dr. Smith opened shop {n} in the town." for n in range(500)]
    text = " ".join(expected)
    assert [span.of(text) for span in sentences(text)] == expected
