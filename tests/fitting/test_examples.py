"""Labelled examples, from files as people save them."""

import pytest

from dubito.core.errors import SetupError
from dubito.offline.fit.examples import LabelledText, labels_of, read_examples, split


@pytest.fixture
def read(tmp_path):
    def written_and_read(content):
        path = tmp_path / "examples.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_examples(path)

    return written_and_read


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"good, très",1\nbad,0\n',
        "text;label_name\ngood, très;1\nbad;0\n",
        "Reviews of May\n\nID\tSentiment\tReview\r\n7\t1\tgood, très\r\n\r\n8\t0\tbad\r\n".encode("utf-16"),
        "sentence;label;label text\ngood, très;5;1\nbad;6;0\n".encode("cp1252"),
        '{"text": "good, très", "label": 1}\n{"text": " bad ", "label": 0}\n',
        '{"data": [{"Input": "good, très", "Class": "1"}, {"Input": "bad", "Class": "0"}]}',
        "1 good, très\n\n0 bad\n",
        "1\tgood, très\n0\xa0bad",
        "__label__1 good, très\n__label__0 bad\n",
    ],
)
def test_every_form_gives_the_same_examples(read, content):
    assert [(each.text, each.label) for each in read(content)] == [("good, très", "1"), ("bad", "0")]


@pytest.mark.parametrize(
    "content",
    [
        '{"context": "In France.", "question": "Which?", "choices": ["Rome", "Paris", "Oslo"], "gold": "B"}',
        "passage,question,A,B,C,answer\nIn France.,Which?,Rome,Paris,Oslo,B\n",
    ],
)
def test_a_multiple_choice_question_holds_its_options_and_every_letter_is_a_label(read, content):
    (example,) = examples = read(content)

    assert (example.text, example.label) == ("In France.\nWhich?\nA. Rome\nB. Paris\nC. Oslo", "B")
    assert labels_of(examples) == ("A", "B", "C")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("text,label\n", "has no rows"),
        ("good;joy\nbad;anger\n", "line 1: .* is not a header.* text and label"),
        ("text,label\ngood,joy\nbad,\n", "line 3: there is no label"),
        ("text,label,label_name\ngood,1,joy\nbad,0,\n", "line 3: there is no label"),
        ("text,label,Label\ngood,joy,anger\n", "line 2: the label is given twice"),
        ("text,label\ngood, very,joy\n", "line 2: 'joy' has no column"),
        ('{"label": "joy"}', "line 1: there is no text"),
        ('{"text": "good", "label": ["joy", "love"]}', "line 1: label is .* must be text"),
        ("1 good\nbad\n", "line 2: 'bad' is not one label and a text"),
        ("__label__a good\n__label__a __label__b bad\n", "line 2: .* is not one label"),
        ("question,A,B,answer\nWhich?,Rome,Paris,F\n", "line 2: the answer 'F' names none"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(read, content, message):
    with pytest.raises(SetupError, match=message):
        read(content)


@pytest.mark.parametrize("labels", [("Joy", "joy"), ("joy", "joy."), ("joy", "ｊｏｙ"), ("1", "1.0")])
def test_two_spellings_of_a_label_are_refused(read, labels):
    with pytest.raises(SetupError, match=f"line 3: the label '{labels[1]}' is '{labels[0]}'"):
        read("text,label\na,{}\nb,{}\n".format(*labels))


def test_a_text_is_on_one_side_of_the_split_whatever_the_order_of_rows():
    examples = [
        LabelledText(text, "a") for number in range(50) for text in (f"text {number}", f"Text  {number}")
    ]

    fitting, held_out = split(examples, 0.2)

    assert (len(fitting), len(held_out)) == (80, 20)
    assert not {each.text.split()[1] for each in fitting} & {each.text.split()[1] for each in held_out}
    assert set(split(examples[::-1], 0.2)[1]) == set(held_out)
