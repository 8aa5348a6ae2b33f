"""Labelled answers, and their division into a part to fit on and a part to certify on."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

from dubito.core.records import Observation

FITTING_SHARE = 0.3


class Example(Struct, frozen=True):
    question: str
    """Equal for repeats of a request."""
    seen: Observation
    is_wrong: bool
    is_drawn: bool = True
    """It is from a file or was drawn at random, and so may certify."""
    parts_true: tuple[bool, ...] | None = None
    """For each of `seen.parts`, if the claims are labelled."""
    right_options: tuple[int, ...] | None = None
    """Positions in `seen.options`, if the right answer is known."""


class Split(Struct, frozen=True):
    fitting: list[Example]
    certifying: list[Example]


def once_each(examples: Iterable[Example]) -> list[Example]:
    """A question's first drawn example, or else its first. Repeats would count as fresh evidence."""
    kept: dict[str, Example] = {}
    for example in sorted(examples, key=lambda example: not example.is_drawn):
        kept.setdefault(example.question, example)
    return list(kept.values())


def split(examples: Iterable[Example], salt: str = "") -> Split:
    """By a hash of the question, so that neither the order of rows nor a second run gives another result."""
    ordered = sorted(once_each(examples), key=lambda e: hashlib.sha256((salt + e.question).encode()).digest())
    drawn = [example for example in ordered if example.is_drawn]
    cut = round(FITTING_SHARE * len(drawn))
    return Split([*drawn[:cut], *(example for example in ordered if not example.is_drawn)], drawn[cut:])
