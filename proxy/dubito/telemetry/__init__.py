"""Metrics, logs and spans for the operator. None of them holds a prompt, an answer or a secret."""

import asyncio
import os
from typing import TYPE_CHECKING

from dubito.telemetry.event import ReportEvent
from dubito.telemetry.logs import log_error, log_report
from dubito.telemetry.metrics import Tally
from dubito.workers.process import require

if TYPE_CHECKING:
    from dubito.telemetry.spans import SpanRecorder


class Telemetry:
    """Passes each report and error to the metrics, to the log if `logs`, and to tracing if it is set up."""

    def __init__(self, metrics: Tally, logs: bool) -> None:
        self.metrics = metrics
        self._logs = logs
        self._spans = _spans_if_asked()

    def record(self, event: ReportEvent) -> None:
        self.metrics.count(event)
        if self._logs:
            log_report(event)
        if self._spans:
            self._spans.record(event)

    def record_error(self, code: str, key: str | None) -> None:
        """Record an error reply of Dubito's own that has no report. `key` is a key's name, if known."""
        self.metrics.count_error(code, key or "")
        if self._logs:
            log_error(code, key)

    def record_reload(self, has_succeeded: bool) -> None:
        self.metrics.note_reload(has_succeeded)

    async def close(self) -> None:
        if self._spans:
            await asyncio.to_thread(self._spans.close)


def _spans_if_asked() -> "SpanRecorder | None":
    names = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
    name = next(filter(os.environ.get, names), None)
    if not name or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return None
    require("otel", f"Sending spans to {name}", "opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")
    from dubito.telemetry.spans import SpanRecorder

    return SpanRecorder()
