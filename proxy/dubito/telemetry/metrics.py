"""Prometheus metrics. Their names are a contract with users' dashboards."""

from collections.abc import Iterable

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from dubito.calibration.calibration import Calibration
from dubito.calibration.drift import WINDOW, Drift
from dubito.telemetry.event import Event

CONTENT_TYPE = CONTENT_TYPE_LATEST.encode()


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._drifts: dict[tuple[str, str], tuple[Calibration, Drift]] = {}
        labels = ["policy", "model"]
        meaning = "Kolmogorov-Smirnov distance of the latest calibrated scores from the calibration's own."
        self._distance = Gauge("dubito_calibration_drift", meaning, labels, registry=self._registry)
        meaning = f"How many scores the drift is measured on, at most {WINDOW}."
        self._window = Gauge("dubito_calibration_drift_scores", meaning, labels, registry=self._registry)

    def watch(self, calibrations: Iterable[tuple[str, Calibration]]) -> None:
        """Each with its policy's name. One that was watched before keeps its scores."""
        before, self._drifts = self._drifts, {}
        for policy, calibration in calibrations:
            labels = policy, calibration.method.model
            if labels in before and before[labels][0] == calibration:
                self._drifts[labels] = before[labels]
            elif calibration.histogram:
                self._drifts[labels] = calibration, Drift(calibration.histogram)

    def count(self, event: Event) -> None:
        entry, report = event.entry, event.entry.report
        watched = self._drifts.get((entry.policy, entry.model))
        if watched and report.calibrated and report.score is not None:
            watched[1].add(report.score)

    def text(self) -> bytes:
        self._distance.clear()
        self._window.clear()
        for labels, (_, drift) in self._drifts.items():
            self._distance.labels(*labels).set(drift.distance)
            self._window.labels(*labels).set(drift.count)
        return generate_latest(self._registry)
