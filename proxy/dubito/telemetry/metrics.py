"""Prometheus metrics. Their names are a contract with users' dashboards."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from dubito.calibration.calibration import DRIFT_WINDOW, Calibration, Drift
from dubito.telemetry.event import ReportEvent

CONTENT_TYPE = CONTENT_TYPE_LATEST.encode()

# Callers choose the model's name, and each name makes new series. All other labels come from the settings.
MAX_MODELS = 50
_SCORES = [tenth / 10 for tenth in range(1, 11)]
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Tally(Protocol):
    """Where a serving process's events are counted: in its own registry, or in the leading process's."""

    def watch(self, calibrations: Iterable[tuple[str, Calibration]]) -> None: ...

    def count(self, event: ReportEvent) -> None: ...

    def count_error(self, code: str, key: str) -> None: ...

    def note_reload(self, has_succeeded: bool) -> None: ...

    async def text(self) -> bytes: ...


class Metrics:
    """The registry that `/metrics` serves."""

    def __init__(self, in_flight: Callable[[], float], is_store_up: Callable[[], bool]) -> None:
        registry = self._registry = CollectorRegistry()
        counter, gauge, histogram = (
            partial(Counter, namespace="dubito", registry=registry),
            partial(Gauge, namespace="dubito", registry=registry),
            partial(Histogram, namespace="dubito", registry=registry),
        )
        who = ["policy", "key", "model"]
        self._answers = counter("answers", "Answers with a final report.", [*who, "verdict", "action"])
        self._scores = histogram("score", "Scores.", ["policy", "model"], buckets=_SCORES)
        self._unscored = counter("unscored", "Answers with no score.", ["policy", "reason"])
        self._shortfalls = counter(
            "shortfalls", "Planned evidence that was absent.", ["policy", "part", "reason"]
        )
        self._samples = counter("samples", "Samples used, cached ones too.", who)
        self._tokens = counter("extra_tokens", "Tokens of Dubito's own calls.", [*who, "kind"])
        self._cost = counter("extra_cost", "US dollars for Dubito's own calls.", who)
        self._answer_tokens = counter("answer_tokens", "Tokens of the clients' own calls.", [*who, "kind"])
        self._answer_cost = counter("answer_cost", "US dollars for the clients' own calls.", who)
        self._waits = histogram(
            "added_latency_seconds", "From the answer's end to its report.", ["policy"], buckets=_SECONDS
        )
        self._errors = counter("errors", "Dubito's own error replies.", ["code", "key"])
        self._is_current = gauge("config_current", "0 while the last reload was refused.")
        self._is_current.set(1)
        gauge("requests_in_flight", "Scored requests under way.").set_function(in_flight)
        gauge("store_up", "0 while the store cannot be used.").set_function(is_store_up)
        meaning = "Kolmogorov-Smirnov distance of the latest calibrated scores from the calibration's own."
        self._distance = gauge("calibration_drift", meaning, ["policy", "model"])
        meaning = f"How many scores the drift is measured on, at most {DRIFT_WINDOW}."
        self._window = gauge("calibration_drift_scores", meaning, ["policy", "model"])
        ProcessCollector(registry=registry)
        self._drifts: dict[tuple[str, str], tuple[Calibration, Drift]] = {}
        self._models: set[str] = set()

    def watch(self, calibrations: Iterable[tuple[str, Calibration]]) -> None:
        """Track the drift of these calibrations, by policy name. One tracked before keeps its scores."""
        before, self._drifts = self._drifts, {}
        for policy, calibration in calibrations:
            labels = policy, calibration.method.model
            if labels in before and before[labels][0] == calibration:
                self._drifts[labels] = before[labels]
            elif calibration.histogram:
                self._drifts[labels] = calibration, Drift(calibration.histogram)

    def count(self, event: ReportEvent) -> None:
        entry, report, worst = event.entry, event.entry.report, event.worst
        policy, model, usage = entry.policy, self._bounded(entry.model), report.usage
        who = policy, entry.key or "", model
        self._answers.labels(*who, worst.verdict, worst.action).inc()
        if worst.verdict != "block" or worst.action not in ("escalate", "revise"):  # Or else another follows.
            self._waits.labels(policy).observe(event.waited_seconds)
        if worst.score is not None:
            self._scores.labels(policy, model).observe(worst.score)
        for part, reason in event.lacks.items():
            if part == "score":
                self._unscored.labels(policy, reason).inc()
            else:
                self._shortfalls.labels(policy, part, reason).inc()
        if usage.samples or usage.calls:
            self._samples.labels(*who).inc(usage.samples)
            self._tokens.labels(*who, "prompt").inc(max(0, usage.prompt_tokens))
            self._tokens.labels(*who, "completion").inc(max(0, usage.completion_tokens))
        if usage.cost is not None:
            self._cost.labels(*who).inc(max(0, usage.cost))
        if own := entry.answer_usage:
            self._answer_tokens.labels(*who, "prompt").inc(max(0, own.prompt_tokens))
            self._answer_tokens.labels(*who, "completion").inc(max(0, own.completion_tokens))
            if own.cost is not None and usage.cost is not None:  # Or the overhead would seem smaller.
                self._answer_cost.labels(*who).inc(max(0, own.cost))
        watched = self._drifts.get((policy, entry.model))
        if watched and report.calibrated and report.score is not None:
            watched[1].add(report.score)

    def count_error(self, code: str, key: str) -> None:
        self._errors.labels(code, key).inc()

    def note_reload(self, has_succeeded: bool) -> None:
        self._is_current.set(has_succeeded)

    async def text(self) -> bytes:
        self._distance.clear()
        self._window.clear()
        for labels, (_, drift) in self._drifts.items():
            self._distance.labels(*labels).set(drift.distance)
            self._window.labels(*labels).set(drift.count)
        return await asyncio.to_thread(generate_latest, self._registry)

    def _bounded(self, model: str) -> str:
        if len(self._models) < MAX_MODELS:
            self._models.add(model)
        return model if model in self._models else "other"
