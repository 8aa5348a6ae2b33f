"""The leaves of a JSON text, each with its pointer and the place where it is written."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from dubito.core.checkpoints import with_checkpoints
from dubito.core.generation import Span
from dubito.text.json_data import json_span

JsonPath = tuple[str | int, ...]

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\],:]|[^\s{}\[\],:"]++')
_CLOSERS = {"{": "}", "[": "]"}


class Leaf(Struct, frozen=True):
    """A value with nothing inside it."""

    path: JsonPath
    value: object
    """A string, a number, a boolean, None, or an empty object or array."""
    span: Span


class ParsedJson(Struct, frozen=True):
    """What can be read of a text that should be JSON."""

    value: object
    """The object or array, as far as it is valid. A text that does not look like JSON is one string."""
    span: Span
    is_broken: bool = False


def read_data(text: str) -> ParsedJson:
    """Read as much of a text as is valid JSON."""
    span = json_span(text)
    if span is None:
        return ParsedJson(_scalar(text.strip()), Span(0, len(text)))
    written = span.of(text)
    try:
        return ParsedJson(json.loads(written), span)
    except json.JSONDecodeError as error:
        length, closers = _whole_part(written[: error.pos])
    value = json.loads(written[:length] + closers) if length else None
    return ParsedJson(value, Span(span.start, span.start + length), is_broken=True)


def _scalar(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _whole_part(valid: str) -> tuple[int, str]:
    """How much of the start of a JSON text holds only finished values, and the brackets that close it."""
    length, closers = 0, list[str]()
    for token in _TOKEN.finditer(valid):
        if token[0] in (",", "}", "]"):
            length = token.start() if token[0] == "," else token.end()
    for token in _TOKEN.finditer(valid, 0, length):
        if token[0] in _CLOSERS:
            closers.append(_CLOSERS[token[0]])
        elif token[0] in ("}", "]"):
            closers.pop()
    return length, "".join(reversed(closers))


def pointer(path: JsonPath) -> str:
    """Return a path as a JSON Pointer."""
    written = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
    return written.encode(errors="replace").decode()  # An escape in a key can stand for half a character.


def leaves(text: str, data: ParsedJson) -> Iterator[Leaf]:
    """Yield each leaf. Of a key that is written twice the last value counts, as for most parsers."""
    if isinstance(data.value, dict | list):
        spans = dict(_written(text, data.span))
        yield from (Leaf(path, value, spans[path]) for path, value in values(data.value))
    elif not data.is_broken:
        yield Leaf((), data.value, data.span)


def values(value: object, path: JsonPath = ()) -> Iterator[tuple[JsonPath, object]]:
    """Yield each leaf of a parsed value, with its path."""
    if isinstance(value, dict | list) and value:
        for step, inner in with_checkpoints(value.items() if isinstance(value, dict) else enumerate(value)):
            yield from values(inner, (*path, step))
    else:
        yield path, value


def _written(text: str, span: Span) -> Iterator[tuple[JsonPath, Span]]:
    path: list[str | int] = []
    previous = None
    for token in with_checkpoints(_TOKEN.finditer(text, span.start, span.end)):
        written = token[0]
        if written in ("{", "["):
            path.append("" if written == "{" else 0)
        elif written in ("}", "]"):
            path.pop()
            if previous and previous[0] in ("{", "["):
                yield tuple(path), Span(previous.start(), token.end())
        elif written == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else ""
        elif isinstance(path[-1], str) and previous and previous[0] in ("{", ","):
            path[-1] = json.loads(written)
        elif written != ":":
            yield tuple(path), Span(*token.span())
        previous = token
