"""JSON output and tool calls, in a form in which equal data is equal text."""

import json
import re

from dubito.core.generation import Generation

_FENCE = re.compile(r"```(?:json)?", re.IGNORECASE)


def json_in(text: str) -> object | None:
    """The object or array that is all of `text`, in a code fence or not."""
    text = text.strip()
    if fence := _FENCE.match(text):
        text = text[fence.end() :].removesuffix("```").strip()
    try:
        return json.loads(text) if text.startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def canonical(generation: Generation) -> str:
    calls = sorted(f"{call.name}({_canonical(call.arguments)})" for call in generation.tool_calls)
    return " ".join(calls) or _canonical(generation.text)


def _canonical(text: str) -> str:
    value = json_in(text)
    written = text.strip() if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)
    return written.encode(errors="replace").decode()  # An escape can stand for half a character.
