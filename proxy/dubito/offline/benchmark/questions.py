"""Read multiple-choice questions, in the shapes that the common data sets and spreadsheets have."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any

from msgspec import Struct

from dubito.offline.benchmark.answer_key import Keyed, right_options
from dubito.offline.benchmark.protocol import MOST_OPTIONS, Question
from dubito.offline.reading import values
from dubito.offline.reading.json_rows import is_json, json_rows
from dubito.offline.reading.rows import BadInput, Row, field_of, shown, squeezed
from dubito.offline.reading.tables import Header, table_rows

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
    text: str
    context: str
    source: str
    keyed: Keyed


def read_questions(text: str) -> list[Question] | None:
    """None if no row has options, so that the questions are free-form."""
    rows = list(json_rows(text) if is_json(text) else table_rows(text, _HEADER))
    if not any(map(_has_options, rows)):
        return None
    drafts = [_draft(row) for row in rows]
    answers = right_options([draft.keyed for draft in drafts])
    return [
        Question(d.keyed.place, d.text, tuple(d.keyed.options.values()), answer, d.context, d.source)
        for d, answer in zip(drafts, answers, strict=True)
    ]


def _is_header(names: Sequence[str]) -> bool:
    known, fields = set(map(squeezed, names)), set(map(field_of, names))
    has_question = known.intersection(_QUESTION) or "messages" in fields
    return bool(has_question and (known.intersection(_ANSWER) or fields & {"answer", "gold", "correct"}))


def _implied_header(cells: Sequence[str]) -> Sequence[str] | None:
    return _BARE_COLUMNS if len(cells) == len(_BARE_COLUMNS) and cells[-1].strip() in list("ABCD") else None


_HEADER = Header(_is_header, "question, A, B, C, D and answer, or question and gold", _implied_header)


def _fields(row: Row) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in row.pairs:
        key = squeezed(name)
        is_read = key in (*_QUESTION, *_OPTIONS, *_ANSWER) or _OPTION_COLUMN.fullmatch(key)
        if value is not None and found.setdefault(key, value) != value and is_read:
            raise BadInput(f"{shown(name)} is given twice. Rename or remove one", row.place)
    if isinstance(nested := found.get("question"), dict):  # As ARC and CommonsenseQA are published.
        found |= {"question": nested.get("stem", ""), "choices": nested.get("choices", [])}
    return found


def _has_options(row: Row) -> bool:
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


def _draft(row: Row) -> _Draft:
    fields = _fields(row)

    def first(field: str, names: Sequence[str]) -> str:
        return next((values.text(field, fields[name]).strip() for name in names if name in fields), "")

    try:
        if not (question := first("question", _QUESTION)):
            raise BadInput("there is no question. Add one, or remove the row")
        options = _options(fields)
        if not (answer := first("answer", _ANSWER)):
            raise BadInput(f"{shown(question)} has no answer. Add the right option's letter as answer")
        passages = values.items([fields.get(name) for name in _CONTEXT], is_table=False)
        context = "\n\n".join(values.text("context", passage).strip() for passage in passages)
    except BadInput as error:
        raise BadInput(str(error), row.place) from None
    source = str(fields.get("source", "")).strip()
    return _Draft(question, context, source, Keyed(row.place, options, answer))


def _options(fields: dict[str, Any]) -> dict[str, str]:
    """By the keys that the file gives them, or else by letter."""
    given = next((fields[name] for name in _OPTIONS if name in fields), None) or _columns(fields)
    if isinstance(given, str):
        is_nested = given.lstrip().startswith(("[", "{"))
        given = values.nested("choices", given) if is_nested else re.split(r"[|\n]", given)
    if isinstance(given, list) and all(isinstance(item, dict) and "text" in item for item in given):
        given = {name: [item.get(name) for item in given] for name in ("text", "label")}
    if isinstance(given, dict) and isinstance(given.get("text"), list):
        texts, labels = given["text"], given.get("label")
        is_labelled = isinstance(labels, list) and len(set(map(str, labels))) == len(texts)
        given = dict(zip(map(str, given["label"]), texts, strict=False)) if is_labelled else texts
    if not isinstance(given, dict | list) or not 2 <= len(given) <= MOST_OPTIONS:
        raise BadInput(f"the choices are {shown(given)}. Give 2 to {MOST_OPTIONS}, as a list or in columns")
    pairs = list(given.items() if isinstance(given, dict) else zip(ascii_uppercase, given, strict=False))
    if all(re.fullmatch("[A-Za-z]", str(key)) for key, _ in pairs):
        pairs.sort(key=lambda pair: str(pair[0]).upper())
    options = {
        str(key).strip(): values.text("an option", text).strip() for key, text in pairs if text is not None
    }
    options = {key: text for key, text in options.items() if text}
    if len(options) < 2:
        raise BadInput(f"the choices are {shown(given)}. Give two or more that are not empty")
    return options
