"""From the logprobs of a whole prompt to those of the text that it ends with."""

import re
from collections.abc import Sequence

from dubito.core.errors import Unavailable
from dubito.core.generation import Token
from dubito.text.align import align
from dubito.wire.logprobs import Entry, spell

# These survive every server's spelling, which may lose spaces and the halves of other characters.
_STABLE = re.compile(r"[!-~]")
_LEAST_COVERAGE = 0.9


def forced_tokens(entries: Sequence[Entry], text: str) -> tuple[Token, ...]:
    pieces = spell(entries)
    first = _first_of(text, pieces)
    places = align(pieces[first:], text) or ()
    placed = [(entry, place) for entry, place in zip(entries[first:], places, strict=False) if place]
    covered = sum(_size(text[start:end]) for start, end in {place for _, place in placed})
    if not placed or covered < _LEAST_COVERAGE * _size(text) or any(e.logprob is None for e, _ in placed):
        raise Unavailable("misaligned", "the upstream's prompt logprobs do not spell the given text")
    return tuple(Token(start, end, min(entry.logprob or 0.0, 0.0)) for entry, (start, end) in placed)


def _first_of(text: str, pieces: Sequence[str]) -> int:
    """Counted from the end, since the prompt may hold the same words."""
    first, left = len(pieces), len(_STABLE.findall(text))
    while first and (left > 0 or not _STABLE.search(pieces[first - 1])):
        first -= 1
        left -= len(_STABLE.findall(pieces[first]))
    return first


def _size(text: str) -> int:
    return len("".join(text.split()))
