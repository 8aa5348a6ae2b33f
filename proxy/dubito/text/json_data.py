"""JSON output and tool calls, in a form in which equal data is equal text."""

import json
import re
from typing import Any

import msgspec

from dubito.core.generation import Generation, Span

_OPENING = re.compile(r"(?is)\s*+(?:(```|~~~)(?:json[c5]?)?\s*+)?")
_BLOCK = re.compile(r"(```|~~~)(?:json[c5]?)?[ \t\r]*+\n\s*+(?=[{\[])", re.IGNORECASE)
# "[Music] Hello" and "{name} is a placeholder" are prose.
_START = re.compile(r"""\{\s*+(?:["'}]|\w++\s*+:|\Z)|\[\s*+(?:["'{\[\]]|-?\d[\d.]*+\s*+,|\Z)""")


def json_in(text: str) -> object | None:
    """Return the object or array that is all of `text`, in a code fence or not."""
    return _parsed(_unfenced(text).of(text))


def _parsed(written: str) -> object | None:
    try:
        return json.loads(written) if written.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def json_span(text: str) -> Span | None:
    """Return where `text` has JSON, valid or not: all of it, or the one code block between a few words."""
    whole = _unfenced(text)
    if _parsed(whole.of(text)) is not None:
        return whole
    if (block := _BLOCK.search(text)) and text.count(block[1]) <= 2:
        end = text.find(block[1], block.end())
        return Span(block.end(), len(text) if end < 0 else end)
    return whole if _START.match(text, whole.start, whole.end) else None


def array_in(reply: str) -> list[Any] | None:
    """Return the JSON array in a model's reply, whatever words stand around it."""
    try:
        return msgspec.json.decode(reply[reply.find("[") : reply.rfind("]") + 1], type=list[Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def _unfenced(text: str) -> Span:
    start, fence = (opening.end(), opening[1] or "") if (opening := _OPENING.match(text)) else (0, "")
    end = len(text.rstrip().removesuffix(fence).rstrip())
    return Span(start, max(start, end))


def canonical(generation: Generation) -> str:
    """Return an answer's JSON or tool calls as a text that is equal for equal data."""
    calls = sorted(f"{call.name}({_canonical(call.arguments)})" for call in generation.tool_calls)
    return " ".join(calls) or _canonical(generation.text)


def _canonical(text: str) -> str:
    value = _parsed(span.of(text)) if (span := json_span(text)) else None
    written = text.strip() if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return written.encode(errors="replace").decode()  # An escape can stand for half a character.
