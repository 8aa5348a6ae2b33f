"""A row of any format: the names that its fields go by, and what their values mean."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from dubito.text.excerpts import shortened

# `label` is not here: in many data sets 1 means a hallucination, and in as many it means correct.
_ALIASES = {
    "question": ("questions", "prompt", "query", "input"),
    "answer": ("response", "output", "completion", "prediction", "model_answer"),
    "gold": (
        *("gold_answer", "gold_answers", "golden_answer", "correct_answer", "expected", "expected_answer"),
        *("expected_output", "reference", "reference_answer", "ground_truth", "target"),
    ),
    "correct": ("is_correct",),
    "samples": ("sample",),
    "system": ("system_prompt",),
}
REQUEST_SETTINGS = (
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "response_format",
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
)
_FIELDS = (
    *_ALIASES,
    *REQUEST_SETTINGS,
    *("id", "model", "messages", "context", "logprobs", "truncated", "claims", "unsupported", "graded_by"),
    *("labels", "tool_calls"),
)
_REPEATABLE = ("samples", "gold")
_QUOTED_CHARACTERS = 41


class BadInput(Exception):
    """What is wrong and how to fix it. Whoever catches it knows the file's name."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(problem)
        self.place = place


@contextlib.contextmanager
def at_place(place: str) -> Iterator[None]:
    """Say of any `BadInput` inside that it is at `place`."""
    try:
        yield
    except BadInput as error:
        raise BadInput(str(error), place) from None


class FileRow(Struct, frozen=True):
    """A row of a table or an object of JSON, before its values are understood."""

    place: str
    """Such as "line 7"."""
    values: dict[str, Any]
    """By field. Those that may be spread over several columns are lists of what each column held."""
    is_table: bool = False
    pairs: Sequence[tuple[str, Any]] = ()
    """Every name and value as given, for readers with fields of their own."""


def name_key(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


_FIELD_OF = {name_key(name): field for field in _FIELDS for name in (field, *_ALIASES.get(field, ()))}


def field_of(name: str) -> str | None:
    """The field that a column or key stands for: "Gold Answer" and "gold_2" are both `gold`."""
    key = name_key(name)
    numbered = _FIELD_OF.get(key.rstrip("0123456789"))
    return _FIELD_OF.get(key) or (numbered if numbered in _REPEATABLE else None)


def row_of(place: str, pairs: list[tuple[str, Any]], is_table: bool = False) -> FileRow:
    """The row with these names and values. Fields that Dubito does not know are left out."""
    values: dict[str, Any] = {}
    names: dict[str, str] = {}
    for name, value in pairs:
        field = field_of(name)
        if field is None or value is None:
            continue
        if field in _REPEATABLE:
            values.setdefault(field, []).append(value)
        elif values.setdefault(field, value) != value:
            both = f"{quoted(names[field])} and {quoted(name)}"
            raise BadInput(f"{both} both give the {field}. Rename or remove one", place)
        names[field] = name
    return FileRow(place, values, is_table, pairs)


def quoted(value: object) -> str:
    """A value for a message: one short line, with control characters escaped."""
    return repr(shortened(value if isinstance(value, str) else repr(value), _QUOTED_CHARACTERS))


# Spreadsheets write TRUE and FALSE in their own language.
_TRUE = "true t yes y 1 1.0 1,0 1.00 correct right wahr ja vrai oui verdadero sí vero waar verdadeiro истина"
_FALSE = "false f no n 0 0.0 0,0 0.00 incorrect wrong falsch nein faux non falso onwaar ложь"
_LABELS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def as_label(field: str, value: Any) -> bool:
    """A value as true or false."""
    found = _LABELS.get(str(value).strip().casefold())
    if found is None:
        raise BadInput(f"{field} is {quoted(value)}. Write true or false, yes or no, or 1 or 0")
    return found


def as_text(field: str, value: Any) -> str:
    """A value that is no list or object, as text."""
    if isinstance(value, list | dict):
        raise BadInput(f"{field} is {quoted(value)}, but must be text. Put it in quotes")
    # Half an emoji cannot be written anywhere, so it becomes one replacement character.
    written = value if isinstance(value, str) else json.dumps(value)
    return written.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_json(field: str, value: Any) -> Any:
    """A list, an object or a number, which a cell holds as JSON or as Python prints it."""
    if not isinstance(value, str):
        return value
    if (parsed := _literal(value)) is None:
        raise BadInput(f"{field} is {quoted(value)}. Write it as JSON")
    return parsed


def as_messages(value: Any) -> Any:
    """A value as chat messages. An unknown role would hide the question. The rest is checked later."""
    parsed = as_json("messages", value)
    if not isinstance(parsed, list):
        return parsed
    return [{**m, "role": _role(m["role"])} if isinstance(m, dict) and "role" in m else m for m in parsed]


def _role(value: Any) -> str:
    role = str(value).strip().casefold()
    if role not in _ROLES:
        raise BadInput(f"a message's role is {quoted(value)}. Write one of {', '.join(_ROLES)}")
    return role


def as_list(columns: list[Any], is_table: bool) -> list[Any]:
    """The values of a field that may be one, a list, or several columns of either."""
    found = []
    for value in columns:
        if is_table and value.lstrip().startswith("["):
            parsed = _literal(value)
            # "[1, 2]" is more likely one answer than two.
            is_list = isinstance(parsed, list) and all(isinstance(item, str | dict) for item in parsed)
            value = parsed if is_list else value
        found += value if isinstance(value, list) else [value]
    return [item for item in found if item is not None]


def _literal(cell: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return json.loads(json.dumps(ast.literal_eval(cell.strip())))
    return None
