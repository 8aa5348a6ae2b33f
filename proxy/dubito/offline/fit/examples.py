"""Read labelled examples: texts with a class each, or multiple-choice questions with their answers."""

import contextlib
import hashlib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.offline.benchmark.protocol import Question
from dubito.offline.benchmark.questions import read_questions
from dubito.offline.reading import values
from dubito.offline.reading.json_rows import is_json, json_rows
from dubito.offline.reading.records import placed_in, read_text
from dubito.offline.reading.rows import BadInput, Row, shown, squeezed
from dubito.offline.reading.tables import Header, NoHeader, table_rows

# Of several, the first counts. So a label's name beats its number.
_TEXT = (
    *("text", "sentence", "question", "prompt", "query", "input"),
    *("review", "content", "message", "utterance", "comment", "tweet", "document"),
)
_LABEL = (
    *("labelname", "labeltext", "label", "class", "category", "intent", "sentiment", "emotion", "topic"),
    *("gold", "target", "answer", "output"),
)
# As SST and fastText's files are published: no header, and the label before the text.
_BARE_LINE = re.compile(r"\s*(?:([+-]?\d+)|__label__(\S+))[ \t\xa0]++(?!__label__)(.+)")


class Example(Struct, frozen=True):
    text: str
    """A multiple-choice question comes with its options, on a line each."""
    label: str
    """Of a multiple-choice question, the right option's letter."""
    place: str = ""
    """Such as "line 7"."""
    letters: tuple[str, ...] = ()
    """Of a multiple-choice question's options."""


def read_examples(path: Path) -> list[Example]:
    """The format is told from the content."""
    text = read_text(path)
    with placed_in(path):
        examples = _examples(text) if text.strip() else []
        _require_one_spelling(examples)
    if not examples:
        raise SetupError(f"{path} has no rows. Each needs a text and a label")
    return examples


def labels_of(examples: Sequence[Example]) -> tuple[str, ...]:
    return tuple(sorted({label for example in examples for label in example.letters or (example.label,)}))


def split(examples: Sequence[Example], held_out_share: float) -> tuple[list[Example], list[Example]]:
    """The rows to fit on and those held out. By a hash of the text, so that no text is in both."""
    keys = [hashlib.sha256(" ".join(each.text.casefold().split()).encode()).digest() for each in examples]
    distinct = sorted(set(keys))
    held_out = set(distinct[: round(held_out_share * len(distinct))])
    rows = sorted(zip(keys, examples, strict=True), key=lambda row: (row[0], row[1].label))
    return [each for key, each in rows if key not in held_out], [
        each for key, each in rows if key in held_out
    ]


def _examples(text: str) -> list[Example]:
    with contextlib.suppress(NoHeader):
        if questions := read_questions(text):
            return list(map(_posed, questions))
    try:
        rows = list(json_rows(text) if is_json(text) else table_rows(text, _HEADER))
    except NoHeader:
        if not _BARE_LINE.match(text):
            raise
        return list(_bare_lines(text))
    # One column serves the whole file, so that a blank cell is not filled from another.
    names = {squeezed(name) for row in rows for name, _ in row.pairs}
    text_column, label_column = (
        next(filter(names.__contains__, known), known[0]) for known in (_TEXT, _LABEL)
    )
    return [
        Example(_cell(row, text_column, "text"), _cell(row, label_column, "label"), row.place) for row in rows
    ]


def _require_one_spelling(examples: Sequence[Example]) -> None:
    """Otherwise Joy and joy, or 1 and 1.0, would each become a class of its own."""
    spellings: dict[str, str] = {}
    for example in examples:
        folded = unicodedata.normalize("NFKC", example.label).casefold()
        first = spellings.setdefault(re.sub(r"(?:(?<=\d)[.,]0+|\.)$", "", folded), example.label)
        if first != example.label:
            problem = (
                f"the label {shown(example.label)} is {shown(first)} in an earlier row. Spell them alike"
            )
            raise BadInput(problem, example.place)


def _is_header(names: Sequence[str]) -> bool:
    known = set(map(squeezed, names))
    return bool(known.intersection(_TEXT) and known.intersection(_LABEL))


_HEADER = Header(_is_header, "text and label, or question, A, B, C, D and answer")


def _cell(row: Row, column: str, field: str) -> str:
    given = (value for name, value in row.pairs if squeezed(name) == column and value is not None)
    try:
        found = {values.text(field, value).strip() for value in given} - {""}
    except BadInput as error:
        raise BadInput(str(error), row.place) from None
    if len(found) > 1:
        raise BadInput(f"the {field} is given twice. Rename or remove one", row.place)
    if not found:
        raise BadInput(f"there is no {field}. Add one, or remove the row", row.place)
    return found.pop()


def _bare_lines(text: str) -> Iterator[Example]:
    for number, line in enumerate(text.split("\n"), 1):
        if found := _BARE_LINE.fullmatch(line):
            yield Example(found[3].strip(), found[1] or found[2], f"line {number}")
        elif line.strip():
            problem = f"{shown(line)} is not one label and a text, as the first line is. Mend or remove it"
            raise BadInput(problem, f"line {number}")


def _posed(question: Question) -> Example:
    letters = tuple(ascii_uppercase[: len(question.options)])
    options = (f"{letter}. {option}" for letter, option in zip(letters, question.options, strict=True))
    text = "\n".join(filter(None, (question.context, question.text, *options)))
    return Example(text, letters[question.answer], question.place, letters)
