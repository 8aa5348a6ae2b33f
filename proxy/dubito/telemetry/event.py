"""What telemetry is told of each final report."""

from msgspec import Struct

from dubito.core.entry import Entry

_PARTS = ("score", "samples", "judge", "claims", "calibration", "escalation")


class Event(Struct, frozen=True):
    entry: Entry
    """It may hold text, which no metric, log or span may."""
    began: float
    """When the request came, in seconds since the epoch."""
    waited_seconds: float
    """How long the client waited for the report after the answer was in."""
    traceparent: str = ""
    """The request's header of that name."""

    @property
    def lacks(self) -> dict[str, str]:
        """For the score, and each planned part of its evidence, the code of why it is absent."""
        skipped = self.entry.report.worst().skipped
        return {part: skipped[part].code for part in _PARTS if part in skipped}
