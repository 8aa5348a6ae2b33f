"""A report as it is kept."""

from msgspec import Struct

from dubito.core.generation import Turn
from dubito.core.observation import Observation
from dubito.core.report import Report


class Transcript(Struct, frozen=True):
    """What a reviewer needs to judge an answer. Only the operator ever sees it."""

    turns: tuple[Turn, ...]
    answer: str
    """As the model gave it, with any tool calls written out after its text."""
    report: Report
    """On that answer, before a policy withheld any of it."""


class Entry(Struct, frozen=True, kw_only=True):
    caller: str
    """Whose it is: the name of a configured key, or a digest of the caller's own."""
    report: Report
    """As its caller may see it."""
    created: float
    key: str | None = None
    policy: str = "default"
    model: str = ""
    question: str = ""
    """A digest, equal for repeats of a request."""
    seen: Observation | None = None
    is_withheld: bool = False
    """A policy kept the answer, or part of it, from the caller."""
    transcript: Transcript | None = None
    """Only with `store_text`."""
    is_drawn: bool = False
    """It was drawn at random for review."""
