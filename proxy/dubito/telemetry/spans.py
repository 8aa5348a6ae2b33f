"""An OpenTelemetry span for each report, with the evaluation event of the GenAI conventions."""

import os
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from dubito.telemetry.event import ReportEvent

_PARENTS = TraceContextTextMapPropagator()


class SpanRecorder:
    """Exports a span for each report, on a thread. The SDK reads its own `OTEL_*` variables."""

    def __init__(self) -> None:
        named = os.getenv("OTEL_SERVICE_NAME") or "service.name=" in os.getenv("OTEL_RESOURCE_ATTRIBUTES", "")
        resource = Resource.create({} if named else {"service.name": "dubito"})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("dubito", version("dubito"))

    def record(self, event: ReportEvent) -> None:
        entry, report, worst = event.entry, event.entry.report, event.worst
        attributes = {
            "gen_ai.request.model": entry.model,
            "dubito.report.id": report.id,
            "dubito.policy": entry.policy,
            "dubito.key": entry.key,
            "dubito.status": worst.status,
            "dubito.action": worst.action,
            "dubito.calibrated": worst.calibrated,
            "dubito.samples": report.usage.samples,
            "dubito.extra_tokens": event.extra_tokens,
        }
        result = {
            "gen_ai.evaluation.name": "uncertainty",
            "gen_ai.evaluation.score.value": worst.score,
            "gen_ai.evaluation.score.label": worst.verdict,
            "error.type": event.lacks.get("score") if worst.status == "failed" else None,
        }
        span = self._tracer.start_span(
            "dubito.score",
            _PARENTS.extract({"traceparent": event.traceparent}),
            SpanKind.SERVER,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=int(event.began * 1e9),
        )
        span.add_event("gen_ai.evaluation.result", {n: v for n, v in result.items() if v is not None})
        span.end()

    def close(self) -> None:
        """Send the last spans, blocking until they are sent."""
        self._provider.shutdown()
