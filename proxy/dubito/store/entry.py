"""A report as it is kept."""

from msgspec import Struct

from dubito.core.observation import Observation
from dubito.core.report import Report


class Entry(Struct, frozen=True):
    caller: str
    report: Report
    question: str = ""
    """A digest, equal for repeats of a request."""
    seen: Observation | None = None
    is_drawn: bool = False
    """It was drawn at random for review."""
