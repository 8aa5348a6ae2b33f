"""A row of any format, before its values are understood, and the names that its fields go by."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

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
)
_FIELDS = (
    *_ALIASES,
    *REQUEST_SETTINGS,
    *("id", "model", "messages", "context", "logprobs", "truncated", "claims", "unsupported", "graded_by"),
    "labels",
)
_REPEATABLE = ("samples", "gold")
_SHOWN_CHARACTERS = 40


class BadInput(Exception):
    """What is wrong and how to fix it. Whoever catches it knows the file's name."""

    def __init__(self, problem: str, place: str = "") -> None:
        super().__init__(problem)
        self.place = place


class Row(Struct, frozen=True):
    place: str
    """Such as "line 7"."""
    values: dict[str, Any]
    """By field. Those that may be spread over several columns are lists of what each column held."""
    is_table: bool = False
    pairs: Sequence[tuple[str, Any]] = ()
    """Every name and value as given, for readers with fields of their own."""


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


_FIELD_OF = {squeezed(name): field for field in _FIELDS for name in (field, *_ALIASES.get(field, ()))}


def field_of(name: str) -> str | None:
    """The field that a column or key stands for: "Gold Answer" and "gold_2" are both `gold`."""
    key = squeezed(name)
    numbered = _FIELD_OF.get(key.rstrip("0123456789"))
    return _FIELD_OF.get(key) or (numbered if numbered in _REPEATABLE else None)


def row_of(place: str, pairs: list[tuple[str, Any]], is_table: bool = False) -> Row:
    """Fields that Dubito does not know are left out."""
    values: dict[str, Any] = {}
    names: dict[str, str] = {}
    for name, value in pairs:
        field = field_of(name)
        if field is None or value is None:
            continue
        if field in _REPEATABLE:
            values.setdefault(field, []).append(value)
        elif values.setdefault(field, value) != value:
            both = f"{shown(names[field])} and {shown(name)}"
            raise BadInput(f"{both} both give the {field}. Rename or remove one", place)
        names[field] = name
    return Row(place, values, is_table, pairs)


def shown(value: object) -> str:
    """For a message: one short line, with control characters escaped."""
    text = value if isinstance(value, str) else repr(value)
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
