"""What telemetry is told of each final report."""

from functools import cached_property

from msgspec import Struct

from dubito.core.records import Entry
from dubito.core.report import Report

_PARTS = (
    *("score", "samples", "witnesses", "judge", "second_opinion", "claims"),
    *("calibration", "escalation", "revision", "explanation"),
)


class ReportEvent(Struct, frozen=True, dict=True):
    """A final report, with the timing and trace context of its request."""

    entry: Entry
    """It may hold text, which no metric, log or span may."""
    began: float
    """When the request came, in seconds since the epoch."""
    waited_seconds: float
    """How long the client waited for the report after the answer was in."""
    traceparent: str = ""
    """The request's header of that name."""

    @cached_property
    def worst(self) -> Report:
        return self.entry.report.worst()

    @property
    def extra_tokens(self) -> int:
        usage = self.entry.report.usage
        return usage.prompt_tokens + usage.completion_tokens

    @property
    def lacks(self) -> dict[str, str]:
        """For the score, and each planned part of its evidence, the code of why it is absent."""
        skipped = self.worst.skipped
        return {part: skipped[part].code for part in _PARTS if part in skipped}
