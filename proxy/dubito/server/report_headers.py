"""A report's headline as response headers: ASCII, and the same few whatever the answer."""

from dubito.core.report import Report
from dubito.upstream.transport import Headers

NOT_SCORED: Headers = ((b"x-uncertainty-status", b"skipped"), (b"x-uncertainty-verdict", b"unscored"))


def report_headers(report: Report) -> Headers:
    worst = report.worst()
    values: dict[str, object] = {"id": report.id, "status": worst.status}
    if report.status != "pending":
        values |= {
            "score": None if worst.score is None else f"{worst.score:.4f}",
            "verdict": worst.verdict,
            "calibrated": str(worst.calibrated).lower(),
            "samples": report.usage.samples,
            "flagged-claims": sum(claim.flagged for claim in worst.claims),
        }
    return [
        (f"x-uncertainty-{name}".encode(), str(v).encode()) for name, v in values.items() if v is not None
    ]
