"""What Dubito tells its operator about itself."""

from dubito.telemetry.event import Event
from dubito.telemetry.metrics import Metrics


class Telemetry:
    def __init__(self) -> None:
        self.metrics = Metrics()

    def record(self, event: Event) -> None:
        self.metrics.count(event)

    def record_error(self, code: str, key: str | None) -> None:
        """Dubito itself answered with an error that has no report. `key` is a key's name, if it is known."""

    def record_reload(self, has_succeeded: bool) -> None:
        """The settings were read again."""

    async def close(self) -> None:
        """Send what is still held."""
