"""The examples of the likelihood: questions with gold answers, or texts with labels."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.core.generation import Message, Messages
from dubito.offline.benchmark.questions import read_questions
from dubito.offline.evaluation.record import digest
from dubito.offline.fit.examples import read_examples
from dubito.offline.reading.json_rows import is_json, json_rows
from dubito.offline.reading.records import placed_in, read_records, read_text
from dubito.offline.reading.tables import NoHeader, table_rows

# Each costs a call for every proposal.
MOST_EXAMPLES = 32


class Solved(Struct, frozen=True):
    messages: Messages
    answer: str
    place: str


def read_solved(path: Path) -> list[Solved]:
    """Rows with no right answer, which only mark a wrong one, are left out."""
    if not _holds_records(path):
        return [Solved((Message("user", one.text),), one.label, one.place) for one in read_examples(path)]
    solved = []
    for record in read_records(path):
        if answer := next(iter(record.gold), record.text.strip() if record.correct else ""):
            turns = record.request.prompt.turns
            solved.append(Solved(tuple(Message(t.role, t.text) for t in turns), answer, record.place))
    if not solved:
        raise SetupError(f"{path} has only wrong answers. Add gold, the right answer, to its rows")
    return solved


def chosen(examples: Sequence[Solved]) -> list[Solved]:
    """By a hash, so that a sorted file gives a fair sample, and chains of any seed have one target."""
    return sorted(examples, key=lambda one: digest(one.messages, one.answer))[:MOST_EXAMPLES]


def _holds_records(path: Path) -> bool:
    """The other reader would drop a context, and take an answer that is marked wrong for a label."""
    text = read_text(path)
    with placed_in(path), contextlib.suppress(NoHeader):
        if text.strip() and not read_questions(text):
            for row in (json_rows if is_json(text) else table_rows)(text):
                fields = row.values.keys()
                is_graded = "question" in fields and not fields.isdisjoint(("gold", "correct", "context"))
                return is_graded or "messages" in fields
    return False
