"""Read multiple-choice questions, in the shapes that the common data sets and spreadsheets have."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import Any

from msgspec import Struct

from dubito.offline.benchmark.protocol import MOST_OPTIONS, ChoiceQuestion
from dubito.offline.formats import HeaderRule, rows_in
from dubito.offline.rows import (
    BadInput,
    FileRow,
    as_json,
    as_list,
    as_text,
    at_place,
    field_of,
    name_key,
    quoted,
)

_QUESTION = ("question", "questions", "questionstem", "questiontext", "stem", "prompt", "query", "input")
_CONTEXT = ("context", "passage", "article")
_OPTIONS = ("choices", "options", "endings")
# Of several, the first counts.
_ANSWER = (
    *("answerkey", "correctanswer", "correctoption", "correctchoice", "gold", "goldanswer", "answer"),
    *("answerindex", "answeridx", "label", "target", "correct"),
)
_OPTION_COLUMN = re.compile(r"([a-z])|(?:option|choice|answer|ending)([a-z]|\d\d?)")
_USUAL_COLUMNS = 8
# MMLU is published so: no header, a question, four options and a letter.
_BARE_COLUMNS = ("question", "A", "B", "C", "D", "answer")


class _Draft(Struct, frozen=True):
    """A question whose answer is still as the file wrote it."""

    place: str
    text: str
    options: dict[str, str]
    """By the keys that the file gives them."""
    answer: str
    context: str
    source: str


def read_questions(text: str) -> list[ChoiceQuestion] | None:
    """Read multiple-choice questions. None if no row has options, so that they are free-form."""
    rows = list(rows_in(text, _HEADER))
    if not any(map(_has_options, rows)):
        return None
    drafts = [_draft(row) for row in rows]
    answers = _right_options(drafts)
    return [
        ChoiceQuestion(d.place, d.text, tuple(d.options.values()), answer, d.context, d.source)
        for d, answer in zip(drafts, answers, strict=True)
    ]


def _is_header(names: Sequence[str]) -> bool:
    known, fields = set(map(name_key, names)), set(map(field_of, names))
    has_question = known.intersection(_QUESTION) or "messages" in fields
    return bool(has_question and (known.intersection(_ANSWER) or fields & {"answer", "gold", "correct"}))


def _implied_header(cells: Sequence[str]) -> Sequence[str] | None:
    return _BARE_COLUMNS if len(cells) == len(_BARE_COLUMNS) and cells[-1].strip() in list("ABCD") else None


_HEADER = HeaderRule(_is_header, "question, A, B, C, D and answer, or question and gold", _implied_header)


def _fields(row: FileRow) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in row.pairs:
        key = name_key(name)
        is_read = key in (*_QUESTION, *_OPTIONS, *_ANSWER) or _OPTION_COLUMN.fullmatch(key)
        if value is not None and found.setdefault(key, value) != value and is_read:
            raise BadInput(f"{quoted(name)} is given twice. Rename or remove one", row.place)
    if isinstance(nested := found.get("question"), dict):  # As ARC and CommonsenseQA are published.
        found |= {"question": nested.get("stem", ""), "choices": nested.get("choices", [])}
    return found


def _has_options(row: FileRow) -> bool:
    fields = _fields(row)
    return any(name in fields for name in _OPTIONS) or len(_columns(fields)) > 1


def _columns(fields: dict[str, Any]) -> dict[str, Any]:
    """In the order of their letters or numbers. A lone column such as `n` or `x` is something else."""
    matches = [match for name in fields if (match := _OPTION_COLUMN.fullmatch(name))]
    named = {match[2].upper(): fields[match[0]] for match in matches if match[2]}
    bare = {match[1].upper(): fields[match[0]] for match in matches if match[1]}
    run = ascii_uppercase[: max(len(bare), _USUAL_COLUMNS)]
    columns = named or {letter: value for letter, value in bare.items() if letter in run}
    return dict(sorted(columns.items(), key=lambda column: (len(column[0]), column[0])))


def _draft(row: FileRow) -> _Draft:
    fields = _fields(row)

    def first(field: str, names: Sequence[str]) -> str:
        return next((as_text(field, fields[name]).strip() for name in names if name in fields), "")

    with at_place(row.place):
        if not (question := first("question", _QUESTION)):
            raise BadInput("there is no question. Add one, or remove the row")
        options = _options(fields)
        if not (answer := first("answer", _ANSWER)):
            raise BadInput(f"{quoted(question)} has no answer. Add the right option's letter as answer")
        passages = as_list([fields.get(name) for name in _CONTEXT], is_table=False)
        context = "\n\n".join(as_text("context", passage).strip() for passage in passages)
    return _Draft(row.place, question, options, answer, context, str(fields.get("source", "")).strip())


def _options(fields: dict[str, Any]) -> dict[str, str]:
    """By the keys that the file gives them, or else by letter."""
    given = next((fields[name] for name in _OPTIONS if name in fields), None) or _columns(fields)
    if isinstance(given, str):
        is_nested = given.lstrip().startswith(("[", "{"))
        given = as_json("choices", given) if is_nested else re.split(r"[|\n]", given)
    if isinstance(given, list) and all(isinstance(item, dict) and "text" in item for item in given):
        given = {name: [item.get(name) for item in given] for name in ("text", "label")}
    if isinstance(given, dict) and isinstance(given.get("text"), list):
        texts, labels = given["text"], given.get("label")
        is_labelled = isinstance(labels, list) and len(set(map(str, labels))) == len(texts)
        given = dict(zip(map(str, given["label"]), texts, strict=False)) if is_labelled else texts
    if not isinstance(given, dict | list) or not 2 <= len(given) <= MOST_OPTIONS:
        raise BadInput(f"the choices are {quoted(given)}. Give 2 to {MOST_OPTIONS}, as a list or in columns")
    pairs = list(given.items() if isinstance(given, dict) else zip(ascii_uppercase, given, strict=False))
    if all(re.fullmatch("[A-Za-z]", str(key)) for key, _ in pairs):
        pairs.sort(key=lambda pair: str(pair[0]).upper())
    options = {
        str(key).strip(): as_text("an option", text).strip() for key, text in pairs if text is not None
    }
    options = {key: text for key, text in options.items() if text}
    if len(options) < 2:
        raise BadInput(f"the choices are {quoted(given)}. Give two or more that are not empty")
    return options


def _right_options(rows: Sequence[_Draft]) -> list[int]:
    """Each row's right option, by the one reading that fits all: a "2" may be a position or a text."""
    readings = {name: [read(row) for row in rows] for name, read in _READINGS.items()}
    fitting = {
        name: [option for option in found if option is not None]
        for name, found in readings.items()
        if None not in found
    }
    if not fitting:
        name, closest = min(readings.items(), key=lambda reading: reading[1].count(None))
        row = rows[closest.index(None)]
        others = f", and the others are {name}" if set(closest) != {None} else ""
        problem = f"the answer {quoted(row.answer)} names none of the {len(row.options)} options{others}"
        raise BadInput(f"{problem}. Write the right option's letter", row.place)
    # Guessing between two readings would spoil all figures unnoticed.
    (name, found), *rivals = fitting.items()
    for rival, other in rivals if name != _BY_KEY else ():
        if other != found:
            problem = f"the answers, such as {quoted(rows[0].answer)}, may be {name} or {rival}"
            raise BadInput(f"{problem}. Write them as letters", rows[0].place)
    return found


def _by_key(row: _Draft) -> int | None:
    """Also "(b)", "Option B" and "B. Paris"."""
    keys, texts = [key.upper() for key in row.options], list(row.options.values())
    found = re.fullmatch(r"(?is)(?:(?:option|choice)[ _]?)?\(?([a-z]|\d+)(?:\.0+|[.):]\s*(.*))?", row.answer)
    if not found:
        return None
    key = found[1].upper()
    if key.isalpha() and not any(map(str.isalpha, keys)):
        keys = list(ascii_uppercase[: len(keys)])
    return keys.index(key) if key in keys and found[2] in (None, "", texts[keys.index(key)]) else None


def _by_text(row: _Draft) -> int | None:
    texts = list(row.options.values())
    if row.answer in texts:
        return texts.index(row.answer)
    folded = [text.casefold() for text in texts]
    return folded.index(row.answer.casefold()) if folded.count(row.answer.casefold()) == 1 else None


def _by_position(first: int) -> Callable[[_Draft], int | None]:
    def read(row: _Draft) -> int | None:
        number = re.fullmatch(r"(\d\d?)(?:[.,]0+)?", row.answer)
        # Where an option is blank, the others keep their numbers.
        keys = [key.upper() for key in row.options]
        position = int(number[1]) - first if number else -1
        if not 0 <= position < len(ascii_uppercase):
            return None
        if all(key in ascii_uppercase for key in keys):
            return keys.index(ascii_uppercase[position]) if ascii_uppercase[position] in keys else None
        return position if position < len(keys) else None

    return read


_BY_KEY = "the options' letters"
_READINGS: dict[str, Callable[[_Draft], int | None]] = {
    _BY_KEY: _by_key,
    "positions from 0": _by_position(0),
    "positions from 1": _by_position(1),
    "the options' texts": _by_text,
}
