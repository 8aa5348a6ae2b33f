"""Which option a file's answers point to. A "2" may be a position from 0, one from 1, or an option's text."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase

from msgspec import Struct

from dubito.offline.reading.rows import BadInput, shown


class Keyed(Struct, frozen=True):
    place: str
    options: dict[str, str]
    """By the keys that the file gives them."""
    answer: str


def right_options(rows: Sequence[Keyed]) -> list[int]:
    """By the one reading that fits every row. Guessing between two would spoil all figures unnoticed."""
    readings = {name: [read(row) for row in rows] for name, read in _READINGS.items()}
    fitting = {
        name: [option for option in found if option is not None]
        for name, found in readings.items()
        if None not in found
    }
    if not fitting:
        name, closest = min(readings.items(), key=lambda reading: reading[1].count(None))
        row = rows[closest.index(None)]
        others = f", and the others are {name}" if set(closest) != {None} else ""
        problem = f"the answer {shown(row.answer)} names none of the {len(row.options)} options{others}"
        raise BadInput(f"{problem}. Write the right option's letter", row.place)
    (name, found), *rivals = fitting.items()
    for rival, other in rivals if name != _BY_KEY else ():
        if other != found:
            problem = f"the answers, such as {shown(rows[0].answer)}, may be {name} or {rival}"
            raise BadInput(f"{problem}. Write them as letters", rows[0].place)
    return found


def _by_key(row: Keyed) -> int | None:
    """Also "(b)", "Option B" and "B. Paris"."""
    keys, texts = [key.upper() for key in row.options], list(row.options.values())
    found = re.fullmatch(r"(?is)(?:(?:option|choice)[ _]?)?\(?([a-z]|\d+)(?:\.0+|[.):]\s*(.*))?", row.answer)
    if not found:
        return None
    key = found[1].upper()
    if key.isalpha() and not any(map(str.isalpha, keys)):
        keys = list(ascii_uppercase[: len(keys)])
    return keys.index(key) if key in keys and found[2] in (None, "", texts[keys.index(key)]) else None


def _by_text(row: Keyed) -> int | None:
    texts = list(row.options.values())
    if row.answer in texts:
        return texts.index(row.answer)
    folded = [text.casefold() for text in texts]
    return folded.index(row.answer.casefold()) if folded.count(row.answer.casefold()) == 1 else None


def _by_position(first: int) -> Callable[[Keyed], int | None]:
    def read(row: Keyed) -> int | None:
        number = re.fullmatch(r"(\d\d?)(?:[.,]0+)?", row.answer)
        # Where an option is blank, the others keep their numbers.
        keys = [key.upper() for key in row.options]
        position = int(number[1]) - first if number else -1
        if not 0 <= position < len(ascii_uppercase):
            return None
        if all(key in ascii_uppercase for key in keys):
            return keys.index(ascii_uppercase[position]) if ascii_uppercase[position] in keys else None
        return position if position < len(keys) else None

    return read


_BY_KEY = "the options' letters"
_READINGS: dict[str, Callable[[Keyed], int | None]] = {
    _BY_KEY: _by_key,
    "positions from 0": _by_position(0),
    "positions from 1": _by_position(1),
    "the options' texts": _by_text,
}
