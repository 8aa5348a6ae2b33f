"""Passages and tool results as prose that can be searched by sentence."""

import json
import re
from collections.abc import Iterator

from dubito.core.generation import Prompt
from dubito.text.sentences import sentences

_FENCE = re.compile(r"^[ \t]*+(?:`{3,}+|~{3,}+)\w*+", re.MULTILINE)
_DATA = re.compile(r'\{\s*+"|\[\s*+[{"]')
_KEY_JOINT = re.compile(r"[_-]+|(?<=[a-z])(?=[A-Z])")
_ASKING = re.compile(r"(?i)question ?:|[^?？]*+[?？]\W*\Z")
# A longer string is a passage of its own, not a field of a record.
_LONGEST_FIELD = 200
_MOST_FALSE_STARTS = 20
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)


def searchable(passages: tuple[str, ...], prompt: Prompt) -> str:
    """The user's questions are left out: "Did it open in 1912?" is no evidence that it did."""
    asked = {turn.text for turn in prompt.turns if turn.role == "user"}
    prose = ("\n\n".join(_prose(_FENCE.sub("", passage))) for passage in passages)
    return "\n\n".join(
        _without_questions(text) if passage in asked else text
        for passage, text in zip(passages, prose, strict=True)
    )


def _without_questions(text: str) -> str:
    kept, start = [], 0
    for span in sentences(text):
        if _ASKING.match(span.of(text)):
            kept.append(text[start : span.start])
            start = span.end
    return "\n".join([*kept, text[start:]])


def _prose(text: str) -> Iterator[str]:
    done = start = false_starts = 0
    while false_starts < _MOST_FALSE_STARTS and (found := _DATA.search(text, start)):
        try:
            value, start = _DECODER.raw_decode(text, found.start())
            records = list(_records(value, ""))
        except (ValueError, RecursionError):
            start, false_starts = found.end(), false_starts + 1
            continue
        yield text[done : found.start()]
        # An escape can stand for half a character.
        yield from (record.encode(errors="replace").decode() for record in records)
        done = start
    yield text[done:]


def _records(value: object, name: str) -> Iterator[str]:
    """One line for each object, so that its fields are found together and not mixed with its neighbours'."""
    fields, nested = [], []
    for key, part in value.items() if isinstance(value, dict) else [("", value)]:
        label = _KEY_JOINT.sub(" ", key).strip()
        for item in part if isinstance(part, list) else [part]:
            if isinstance(item, dict | list) or len(str(item)) > _LONGEST_FIELD:
                nested.append((item, label or name))
            else:
                fields.append(_field(label, item))
    if fields:
        yield " ".join((f"{name}: " if name else "").split() + "; ".join(fields).split())
    for item, label in nested:
        yield from _prose(item) if isinstance(item, str) else _records(item, label)


def _field(label: str, value: object) -> str:
    if value is None or value is False:
        return f"no {label}"
    return label if value is True else f"{label}: {value}" if label else str(value)
