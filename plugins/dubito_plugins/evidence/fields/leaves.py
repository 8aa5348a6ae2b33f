"""The leaves of a JSON text, each with its pointer and the place where it is written."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct

from dubito.core.generation import Span

Path = tuple[str | int, ...]

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]++')


class Leaf(Struct, frozen=True):
    path: Path
    value: object
    """A string, a number, a boolean, None, or an empty object or array."""
    span: Span


def pointer(path: Path) -> str:
    written = "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)
    return written.encode(errors="replace").decode()  # An escape in a key can stand for half a character.


def leaves(text: str) -> Iterator[Leaf]:
    """`text` holds one valid object or array, perhaps in a code fence."""
    start = min(index for index in (text.find("{"), text.find("[")) if index >= 0)
    path: list[str | int] = []
    previous = None
    for token in _TOKEN.finditer(text, start):
        written = token[0]
        if written in ("{", "["):
            path.append("" if written == "{" else 0)
        elif written in ("}", "]"):
            path.pop()
            if previous and previous[0] in ("{", "["):
                yield Leaf(tuple(path), {} if written == "}" else [], Span(previous.start(), token.end()))
            if not path:
                return
        elif written == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else ""
        elif isinstance(path[-1], str) and previous and previous[0] in ("{", ","):
            path[-1] = json.loads(written)
        elif written != ":":
            yield Leaf(tuple(path), json.loads(written), Span(*token.span()))
        previous = token
