import json

import pytest

from dubito.core.errors import SetupError
from dubito.core.generation import Span
from dubito.offline.reader import read_records

ROWS = [
    {
        "question": "Where is the Café Procope?",
        "answer": "Paris, France",
        "correct": True,
        "samples": ["Paris"],
    },
    {"question": "What is 6 × 7?", "answer": "41", "correct": False, "samples": ["42"]},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = (
    "question,answer,correct,sample_1\n"
    'Where is the Café Procope?,"Paris, France",true,Paris\nWhat is 6 × 7?,41,false,42\n'
)
SEMICOLONS = (
    "question;answer;correct;sample_1\n"
    "Where is the Café Procope?;Paris, France;WAHR;Paris\nWhat is 6 × 7?;41;FALSCH;42\n"
)
TSV = SEMICOLONS.replace(";", "\t")


@pytest.fixture
def read(tmp_path):
    def read_saved(content, limit=None):
        path = tmp_path / "rows.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_records(path, limit)

    return read_saved


SAVED = {
    "jsonl": JSONL,
    "blank lines and CRLF": "\r\n" + JSONL.replace("\n", "\r\n\r\n"),
    "joined files": "".join("\ufeff" + line for line in JSONL.splitlines(keepends=True)),
    "array": json.dumps(ROWS, indent=2),
    "wrapped array": json.dumps({"version": 1, "data": ROWS}),
    "a number for text": JSONL.replace('"41"', "41"),
    "a sample that failed": JSONL.replace('["42"]', '[{"text": null}, "42", null]'),
    "pasted from a chat": f"```jsonl\n{JSONL}```\n",
    "csv": CSV,
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": TSV.encode("utf-16"),
    "utf-16 without a mark": CSV.encode("utf-16-be"),
    "windows-1252": SEMICOLONS.encode("cp1252"),
    "sep": "sep=;\r\n" + SEMICOLONS,
    "title": 'Questions, "March\n,,,\n' + CSV,
    "other names": CSV.replace("question,answer,correct,sample_1", "PROMPT, Model Answer ,Correct?,Sample 1"),
    "empty rows": CSV.replace("\n", "\n,,,\n\n"),
    "yes and 0": CSV.replace("true", " Yes").replace("false", "0"),
    "pandas": CSV.replace("sample_1", "samples").replace(",Paris\n", ",['Paris']\n"),
    "header again": CSV.replace("What is", CSV.splitlines()[0] + "\nWhat is"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_records(read, name):
    found = [
        {
            "question": r.request.prompt.request,
            "answer": r.text,
            "correct": r.correct,
            "samples": [s.text for s in r.samples],
        }
        for r in read(SAVED[name])
    ]
    assert found == ROWS


ANSWERED = '{"question": "q", "answer": "abc", "correct": true'
BROKEN = [
    ("", "has no rows"),
    ("question,gold\n", "has no rows"),
    ("[]", "has no rows"),
    ("a,b\n1,2\n", "line 1: 'a,b' is not a header"),
    (CSV.replace("false", "maybe"), "line 3: correct is 'maybe'. Write true or false"),
    (CSV.replace('"', ""), "line 2: 'Paris' has no column"),
    (CSV.replace('France"', "France"), "line 2: the quotes in"),
    ('question,gold\n"two\nlines",a\nlast,\n', "line 4: 'last' has no gold answer"),
    ("question,answer\nq,a\n", "line 2: nothing says whether 'a' is right"),
    ("question,prompt,gold\na,b,c\n", "line 2: 'question' and 'prompt' both give the question"),
    (JSONL[:-9], "line 2: the JSON is broken near"),
    (json.dumps(ROWS)[:-1], "no closing ']'"),
    (json.dumps([ROWS[0], 7]), "line 1, item 2: '7' is not an object"),
    (ANSWERED + ', "correct": false}', "line 1: 'correct' is given twice"),
    (ANSWERED + ', "unsupported": [{"start": 1, "end": 4}]}', "within the answer's 3 characters"),
    (ANSWERED + ', "messages": []}', "line 1: Expected `array` of length >= 1"),
    ("question,gold\n수도는 어디입니까,서울\n".encode("cp949"), "line 2: the byte 0xbc is not UTF-8"),
    (CSV.encode() + b"Caf\xe9,a,true\n", "line 4: the byte 0xe9 is not UTF-8"),
    (ANSWERED + ', "messages": [{"role": " User"}, {"role": "bot"}]}', "a message's role is 'bot'"),
    (b"PK\x03\x04\x00", "is a workbook"),
]


@pytest.mark.parametrize(("content", "message"), BROKEN, ids=[message for _, message in BROKEN])
def test_what_cannot_be_read_gets_one_line_that_says_where_and_why(read, content, message):
    with pytest.raises(SetupError) as raised:
        read(content)
    assert message in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("cell", "gold"),
    [
        ("NYC | New York", ("NYC", "New York")),
        ('["a", "b"]', ("a", "b")),
        ("[1, 2]", ("[1, 2]",)),
        ("|x|", ("|x|",)),
    ],
)
def test_a_cell_can_hold_several_gold_answers(read, cell, gold):
    (record,) = read(f"question\tgold\nq\t{cell}\n")
    assert (record.gold, record.answer) == (gold, None)


def test_span_labels_decide_an_answer_that_has_no_label_of_its_own(read):
    (record,) = read('{"question": "q", "answer": "abc", "unsupported": [{"start": 1, "end": 3}]}')
    assert (record.correct, record.unsupported) == (False, (Span(1, 3),))


def test_rows_past_the_limit_are_not_read(read):
    assert len(read(JSONL + "{broken", limit=2)) == 2
