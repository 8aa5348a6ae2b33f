"""Read labelled examples: texts with a class each, or multiple-choice questions with their answers."""

import contextlib
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from string import ascii_uppercase

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.offline.benchmark.protocol import ChoiceQuestion
from dubito.offline.benchmark.questions import read_questions
from dubito.offline.formats import HeaderRule, NoHeader, placed_in, read_text, rows_in
from dubito.offline.learning import split_by_hash
from dubito.offline.rows import BadInput, FileRow, as_text, at_place, name_key, quoted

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


class LabelledText(Struct, frozen=True):
    """A text and its class."""

    text: str
    """A multiple-choice question comes with its options, on a line each."""
    label: str
    """Of a multiple-choice question, the right option's letter."""
    place: str = ""
    """Such as "line 7"."""
    letters: tuple[str, ...] = ()
    """Of a multiple-choice question's options."""


def read_examples(path: Path) -> list[LabelledText]:
    """Read a file of labelled texts. The format is told from the content."""
    text = read_text(path)
    with placed_in(path):
        examples = _examples(text) if text.strip() else []
        _require_one_spelling(examples)
    if not examples:
        raise SetupError(f"{path} has no rows. Each needs a text and a label")
    return examples


def labels_of(examples: Sequence[LabelledText]) -> tuple[str, ...]:
    """All labels, sorted."""
    return tuple(sorted({label for example in examples for label in example.letters or (example.label,)}))


def split(
    examples: Sequence[LabelledText], held_out_share: float
) -> tuple[list[LabelledText], list[LabelledText]]:
    """Return the rows to fit on and those held out. No text is in both."""
    rows = sorted(examples, key=lambda each: each.label)
    return split_by_hash(rows, lambda each: " ".join(each.text.casefold().split()), held_out_share)[::-1]


def _examples(text: str) -> list[LabelledText]:
    with contextlib.suppress(NoHeader):
        if questions := read_questions(text):
            return list(map(_posed, questions))
    try:
        rows = list(rows_in(text, _HEADER))
    except NoHeader:
        if not _BARE_LINE.match(text):
            raise
        return list(_bare_lines(text))
    # One column serves the whole file, so that a blank cell is not filled from another.
    names = {name_key(name) for row in rows for name, _ in row.pairs}
    text_column, label_column = (
        next(filter(names.__contains__, known), known[0]) for known in (_TEXT, _LABEL)
    )
    return [
        LabelledText(_cell(row, text_column, "text"), _cell(row, label_column, "label"), row.place)
        for row in rows
    ]


def _require_one_spelling(examples: Sequence[LabelledText]) -> None:
    """Otherwise Joy and joy, or 1 and 1.0, would each become a class of its own."""
    spellings: dict[str, str] = {}
    for example in examples:
        folded = unicodedata.normalize("NFKC", example.label).casefold()
        first = spellings.setdefault(re.sub(r"(?:(?<=\d)[.,]0+|\.)$", "", folded), example.label)
        if first != example.label:
            problem = (
                f"the label {quoted(example.label)} is {quoted(first)} in an earlier row. Spell them alike"
            )
            raise BadInput(problem, example.place)


def _is_header(names: Sequence[str]) -> bool:
    known = set(map(name_key, names))
    return bool(known.intersection(_TEXT) and known.intersection(_LABEL))


_HEADER = HeaderRule(_is_header, "text and label, or question, A, B, C, D and answer")


def _cell(row: FileRow, column: str, field: str) -> str:
    given = (value for name, value in row.pairs if name_key(name) == column and value is not None)
    with at_place(row.place):
        found = {as_text(field, value).strip() for value in given} - {""}
    if len(found) > 1:
        raise BadInput(f"the {field} is given twice. Rename or remove one", row.place)
    if not found:
        raise BadInput(f"there is no {field}. Add one, or remove the row", row.place)
    return found.pop()


def _bare_lines(text: str) -> Iterator[LabelledText]:
    for number, line in enumerate(text.split("\n"), 1):
        if found := _BARE_LINE.fullmatch(line):
            yield LabelledText(found[3].strip(), found[1] or found[2], f"line {number}")
        elif line.strip():
            problem = f"{quoted(line)} is not one label and a text, as the first line is. Mend or remove it"
            raise BadInput(problem, f"line {number}")


def _posed(question: ChoiceQuestion) -> LabelledText:
    letters = tuple(ascii_uppercase[: len(question.options)])
    options = (f"{letter}. {option}" for letter, option in zip(letters, question.options, strict=True))
    text = "\n".join(filter(None, (question.context, question.text, *options)))
    return LabelledText(text, letters[question.answer], question.place, letters)
