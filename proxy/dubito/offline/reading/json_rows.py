"""Rows of JSON: objects one after another, on a line each or not, or an array of them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dubito.offline.reading.rows import BadInput, Row, field_of, row_of, shown
from dubito.wire.objects import SENTINEL

_BETWEEN_VALUES = re.compile(r"(?:[\s,\x1e]|(?://|#).*)*")


def is_json(text: str) -> bool:
    return re.compile(r"[{]|\[\s*+(?:[\]{\[\"/]|\Z)").match(text, _next_value(text, 0)) is not None


def json_rows(text: str) -> Iterator[Row]:
    for place, value in _values(text):
        items = _wrapped(value)
        if items is None:
            yield _row(place, value)
            continue
        for number, item in enumerate(items, 1):
            yield from _squad_rows(f"{place}, item {number}", item) or [_row(f"{place}, item {number}", item)]


def _values(text: str) -> Iterator[tuple[str, Any]]:
    """An array is opened here and not by the decoder, so that each item has a line number."""
    # Python writes -Infinity for a logprob and pandas NaN for an empty cell.
    decoder = json.JSONDecoder(
        strict=False, object_pairs_hook=_object, parse_constant=lambda c: SENTINEL if c[0] == "-" else None
    )
    position, counted, line, item = 0, 0, 1, 0
    is_in_array = False
    while (position := _next_value(text, position)) < len(text):
        if text[position] == ("]" if is_in_array else "["):
            position, is_in_array = position + 1, not is_in_array
            continue
        breaks, counted = text.count("\n", counted, position), position
        line, item = line + breaks, 1 if breaks else item + 1
        place = f"line {line}" if item == 1 else f"line {line}, item {item}"
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise _not_json(text, position, error, place) from None
        except BadInput as error:
            raise BadInput(str(error), place) from None
        except (RecursionError, ValueError):
            raise BadInput("it is nested too deeply, or holds an endless number. Remove it", place) from None
        yield place, value
    if is_in_array:
        raise BadInput("the array has no closing ']'. Is the file cut short?", f"line {line}")


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets the second of two equal keys win silently."""
    found = dict(pairs)
    if len(found) < len(pairs):
        for name, value in pairs:
            if found[name] != value:
                raise BadInput(f"{shown(name)} is given twice. Remove one")
    return found


def _not_json(text: str, start: int, error: json.JSONDecodeError, place: str) -> BadInput:
    near = text[max(start, error.pos - 15) : error.pos + 15]
    problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return BadInput(f"the JSON is broken near {shown(near)} ({problem}). Mend or remove the row", place)


def _wrapped(value: Any) -> list[Any] | None:
    """The rows of an object such as {"version": 1, "data": [...]}."""
    if not isinstance(value, dict) or any(field_of(name) in ("question", "messages") for name in value):
        return None
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return lists[0] if len(lists) == 1 and "answer" not in map(field_of, value) else None


def _squad_rows(place: str, article: Any) -> list[Row]:
    """The questions of an article in SQuAD's layout, but for those that its passages do not answer."""
    if not isinstance(article, dict) or "paragraphs" not in article:
        return []
    try:
        found = [
            {
                "id": asked.get("id"),
                "question": asked["question"],
                "context": passage["context"],
                "gold": gold,
            }
            for passage in article["paragraphs"]
            for asked in passage["qas"]
            if (gold := [answer["text"] for answer in asked["answers"]])
        ]
    except (LookupError, TypeError, AttributeError):
        raise BadInput(
            "its paragraphs each need a context, and qas with question and answers", place
        ) from None
    return [_row(f"{place}, question {number}", row) for number, row in enumerate(found, 1)]


def _row(place: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise BadInput(f'{shown(value)} is not an object. Write {{"question": ..., "gold": ...}}', place)
    return row_of(place, list(value.items()))
