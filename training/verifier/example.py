"""What every source of training data yields: a context with labelled claims."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from random import Random

from dubito.core.generation import Span
from dubito.workers.verifier.encoding import ClaimText


class Label(IntEnum):
    SUPPORTED = 0
    CONTRADICTED = 1
    NOT_FOUND = 2
    UNSUPPORTED = 3
    """Contradicted or not found: most sets don't say which."""


@dataclass(frozen=True)
class Labelled:
    claim: ClaimText
    label: Label
    spans: tuple[Span, ...] = ()
    """The wrong words, where they are known."""
    question: str = ""


@dataclass(frozen=True)
class Example:
    passages: list[str]
    claims: list[Labelled]


Source = Callable[[int, Random], Example]
"""Gives its nth example."""
