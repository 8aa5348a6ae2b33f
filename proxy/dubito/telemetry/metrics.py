"""Prometheus metrics. Their names are a contract with users' dashboards."""

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from dubito.calibration.calibration import Calibration
from dubito.calibration.drift import WINDOW, Drift
from dubito.core.report import Report

CONTENT_TYPE = CONTENT_TYPE_LATEST.encode()


class Metrics:
    def __init__(self, calibration: Calibration | None) -> None:
        self._registry = CollectorRegistry()
        self._drift = Drift(calibration.histogram if calibration else ())
        if calibration and calibration.histogram:
            self._watch(self._drift)

    def count(self, report: Report) -> None:
        if report.calibrated and report.score is not None:
            self._drift.add(report.score)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _watch(self, drift: Drift) -> None:
        meaning = "Kolmogorov-Smirnov distance of the latest calibrated scores from the calibration's own."
        distance = Gauge("dubito_calibration_drift", meaning, ["policy"], registry=self._registry)
        distance.labels("default").set_function(lambda: drift.distance)
        meaning = f"How many scores the drift is measured on, at most {WINDOW}."
        count = Gauge("dubito_calibration_drift_scores", meaning, ["policy"], registry=self._registry)
        count.labels("default").set_function(lambda: drift.count)
