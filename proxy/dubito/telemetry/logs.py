"""The log: plain lines for a person, or JSON lines, with one for each report, for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime

from dubito.telemetry.event import ReportEvent

_records = logging.getLogger("dubito.reports")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:  # Not its text, which may quote a prompt.
            line["exception"] = record.exc_info[0].__name__
        return json.dumps(line)


def log_as_json() -> None:
    """Switch the process's log to JSON lines."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    _records.setLevel(logging.INFO)


def announce(message: str) -> None:
    """Tell the operator `message`, as a JSON line if the log is in JSON and otherwise on stderr."""
    if _records.level == logging.INFO:
        _records.info("%s", message)
    else:
        print(message, file=sys.stderr, flush=True)


def log_report(event: ReportEvent) -> None:
    """Write a report's line, which holds no text of the request."""
    entry, report, worst = event.entry, event.entry.report, event.worst
    fields = {
        "id": report.id,
        "key": entry.key,
        "policy": entry.policy,
        "model": entry.model,
        "status": worst.status,
        "score": worst.score,
        "calibrated": worst.calibrated,
        "verdict": worst.verdict,
        "action": worst.action,
        "lacks": event.lacks,
        "samples": report.usage.samples,
        "extra_tokens": event.extra_tokens,
        "extra_cost": report.usage.cost,
        "added_ms": round(1000 * event.waited_seconds, 1),
    }
    _records.info("report", extra={"fields": fields})


def log_error(code: str, key: str | None) -> None:
    """Write the line of an error reply of Dubito's own."""
    _records.info("error", extra={"fields": {"code": code, "key": key}})
