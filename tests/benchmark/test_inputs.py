import json

import numpy as np
import pytest

from dubito.core.errors import SetupError
from dubito.offline.benchmark.inputs import read_task
from dubito.offline.benchmark.protocol import STYLES, ChoiceQuestion, messages
from dubito.offline.benchmark.questions import read_questions
from dubito.offline.rows import BadInput

CITIES = ["Rome", "Paris", "Oslo", "Bern"]
KEYED = dict(zip("ABCD", CITIES, strict=True))


def lines(*rows):
    return "\n".join(json.dumps({"question": "Where?", "choices": CITIES, **row}) for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        *(lines({"answer": answer}) for answer in ("B", "b", "(B)", "Option B", "B. Paris", "paris")),
        lines({"answer": 1}, {"answer": 0}),
        lines({"answer": 2}, {"answer": 4}),
        lines({"choices": dict(reversed(KEYED.items())), "answer": "B"}),
        lines({"choices": {"text": CITIES, "label": list("1234")}, "answerKey": "2"}),
        json.dumps(
            {
                "question": {
                    "stem": "Where?",
                    "choices": [{"label": k, "text": t} for k, t in KEYED.items()],
                },
                "answerKey": "B",
            }
        ),
        "question,A,B,C,D,answer,n\nWhere?,Rome,Paris,Oslo,Bern,B,7",
        "Quiz\n\nQuestion;Option 1;Option 2;Option 3;Option 4;Option 5;Correct option\n"
        "Where?;Rome;Paris;Oslo;Bern;;B",
        f'question,choices,label\nWhere?,"{CITIES}",1.0\nWhere?,Rome|Paris,0',
        "Where?,Rome,Paris,Oslo,Bern,B\n",
    ],
)
def test_the_shapes_that_questions_come_in(text):
    first = read_questions(text)[0]
    assert (first.text, list(first.options), first.answer) == ("Where?", CITIES, 1)


def test_a_blank_option_does_not_shift_the_answer():
    for answers in (("E", "A"), (4, 0)):
        text = "question,A,B,C,D,E,answer\n" + "".join(
            f"Where?,Rome,,,,Oslo,{answer}\n" for answer in answers
        )
        assert [q.options[q.answer] for q in read_questions(text)] == ["Oslo", "Rome"]


@pytest.mark.parametrize(
    ("text", "place", "problem"),
    [
        (lines({"answer": 1}, {"answer": 2}), "line 1", "positions from 0 or positions from 1"),
        (lines({"choices": [1, 0], "answer": 0}), "line 1", "from 0 or the options' texts"),
        (lines({"answer": "A"}, {"answer": "E"}), "line 2", "'E' names none of the 4 options"),
        (lines({"answer": "A"}, {"answer": "B. Rome"}), "line 2", "names none"),
        (lines({"answer": "A"}, {}), "line 2", "has no answer"),
        (lines({"question": " ", "answer": "A"}), "line 1", "no question"),
        (lines({"answer": "A"}, {"choices": ["Rome"], "answer": "A"}), "line 2", "Give 2 to 24"),
        (lines({"choices": [["Rome"], "Oslo"], "answer": "A"}), "line 1", "must be text"),
        ("question,A,A,B,answer\nWhere?,x,y,z,A", "line 2", "'A' is given twice"),
        ("what,first,second\nWhere?,x,y", "line 1", "Name the columns question, A, B"),
    ],
)
def test_bad_questions_are_named(text, place, problem):
    with pytest.raises(BadInput, match=problem) as caught:
        read_questions(text)
    assert caught.value.place == place


@pytest.mark.parametrize(
    ("source", "context", "shown"),
    [
        ("MMLU", "", [1, 3, 5, 7, 9]),
        ("CosmosQA", "Context: Once.\n", [1, 3, 5, 7, 9]),
        ("HellaSwag", "Context: Once.\n", [1, 3, 5, 7, 9]),
        ("Halu-OpenDialKG", "Dialogue: Once.\n", [5, 7, 9]),
        ("Halu-CNN/DailyMail", "Document: Once.\n", [9]),
    ],
)
def test_the_authors_layout(source, context, shown):
    choices = {**KEYED, "E": "I don't know", "F": "None of the above"}
    shared = {
        "source": source,
        "choices": choices,
        "answer": "C",
        **({"context": "Once."} if context else {}),
    }
    file = read_questions(json.dumps([{"id": n, "question": f"Q{n}", **shared} for n in range(10)], indent=2))
    options = "A. Rome\nB. Paris\nC. Oslo\nD. Bern\nE. I don't know\nF. None of the above"

    base, *instructed = (messages(file[0], style, file) for style in STYLES)
    assert [turn["content"] for turn in base[::2]] == [
        f"{context}Question: Q{n}\n{options}\nAnswer:" for n in (*shown, 0)
    ]
    assert base[1::2] == [{"role": "assistant", "content": "C"}] * len(shown)
    assert [turns[1:] for turns in instructed] == [base, base]
    assert instructed[0][0] != instructed[1][0]


def test_only_the_missing_ways_out_are_added():
    question = ChoiceQuestion("line 1", "Where?", ("Rome", "None of these."), 0)
    assert question.offered == {"A": "Rome", "B": "None of these.", "C": "I don't know"}


LABELS, LOGITS = np.arange(30) % 2, np.log(np.tile([1.0, 3.0], (30, 1))) + 700


def stored(tmp_path, models=(), **arrays):
    np.savez(tmp_path / "stored.npz", **arrays)
    return read_task(tmp_path / "stored.npz", models, None, 9)


def test_logits_by_model_and_prompt(tmp_path):
    wide = np.hstack([LOGITS, LOGITS])
    task = stored(tmp_path, ["a"], labels=LABELS, a__base=LOGITS, a__task=wide, b__base=LOGITS)
    (outputs,) = task.outputs
    for rows in outputs.by_prompt.values():
        assert rows[0].probabilities == pytest.approx([0.25, 0.75])
        assert [row.answer for row in rows[:7]] == [0, 0, 0, 0, 0, 0, 1]  # The demonstrations are gone.
    assert (outputs.model, list(outputs.by_prompt)) == ("a", ["base", "task"])
    assert "a__task has 4 columns" in task.notes[0]


def test_probabilities_by_subject_are_pooled(tmp_path):
    scores = np.tile([0.1, 0.3], (3, 30, 1))
    task = stored(tmp_path, law_scores=scores, law_targets=LABELS, art_scores=scores, art_targets=LABELS)
    assert [len(rows) for rows in task.outputs[0].by_prompt.values()] == [60] * 3
    assert task.outputs[0].by_prompt["1"][0].probabilities == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("arrays", "problem"),
    [
        ({"labels": LABELS, "m": np.array([{}], dtype=object)}, "holds pickles"),
        ({"labels": LABELS.astype(str), "m": LOGITS}, "not an array of numbers"),
        ({"labels": LABELS + 1, "m": LOGITS}, "from 0 to 1"),
        ({"labels": LABELS[1:], "m": LOGITS}, "has the shape"),
        ({"labels": LABELS, "m": LOGITS * np.nan}, "row 0 of 'm' is neither"),
        ({"labels": LABELS[:12], "m": LOGITS[:12]}, "needs 18 questions, and there are 7"),
        ({"law_scores": LOGITS[None]}, "has no 'law_targets'"),
        ({"x": LOGITS}, "Store labels and"),
        ({"labels": LABELS, "m": LOGITS, "models": ["other"]}, "nothing from 'other'"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, problem):
    with pytest.raises(SetupError, match=problem):
        stored(tmp_path, **arrays)


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("x.npz", "PK cut short", "damaged"),
        ("x.pkl", "", "pickles are not read"),
        ("x.csv", "\n", "no rows"),
        ("x.csv", "question,gold,answer\nWhere?,Rome,Oslo", "line 2: the row has no samples"),
        (
            "x.jsonl",
            lines(*[{"answer": "A"}] * 22),
            "18 questions, besides 5 for demonstrations, and there are 17",
        ),
    ],
)
def test_bad_files_are_named(save, name, text, problem):
    with pytest.raises(SetupError, match=problem):
        read_task(save(text, name), (), None, 9)
