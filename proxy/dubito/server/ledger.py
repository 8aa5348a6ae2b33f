"""Where each report goes, besides its reply."""

from dubito.core.report import Report
from dubito.engine.scoring import Scoring
from dubito.store.entry import Entry
from dubito.store.reports import ReportStore
from dubito.telemetry.metrics import Metrics


class Ledger:
    def __init__(self, store: ReportStore, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics

    def enter(self, caller: str, scoring: Scoring, report: Report) -> None:
        """A pending report must be followed by its final one."""
        if report.status == "pending":
            return self._store.put(Entry(caller, report))
        self._store.put(Entry(caller, report, scoring.prompt.digest, scoring.seen))
        return self._metrics.count(report)
