"""Reports that give away no text that a policy did not pass."""

from collections.abc import Sequence

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.explanation import Explanation
from dubito.core.generation import Generation, Unchecked
from dubito.core.report import Claim, Report
from dubito.text.final_answer import FinalAnswer
from dubito.text.markdown import code_spans
from dubito.text.redaction import Redaction, redact


def withheld(report: Report, action: str) -> Report:
    """Return the report of a withheld answer. Fields go too, since their paths spell out its keys."""
    return replace(report.without_text(), verdict="block", action=action, fields=UNSET)


def asking(report: Report, explanation: Explanation) -> Report:
    """Return the report for a clarifying question. Its readings stay, as their writer saw no answer."""
    return replace(withheld(report, "clarify"), explanation=explanation.without_answers())


def without_samples(report: Report) -> Report:
    """Return a report that quotes no sample, since samples are answers that nobody checked."""
    said = {other.text for other in report.alternatives if not other.served}
    found = report.prediction_set
    return replace(
        report,
        claims=tuple(replace(claim, reason=None) if claim.flagged else claim for claim in report.claims),
        alternatives=tuple(replace(a, text=a.text if a.served else None) for a in report.alternatives),
        prediction_set=replace(found, labels=None) if found and _quotes(report, said) else found,
        explanation=report.explanation.without_answers() if report.explanation else UNSET,
    )


def redacted(
    shown: Report, answer: Generation, reports: Sequence[Report], marker: str
) -> tuple[Report, str] | None:
    """Remove what any of `reports` flagged or left unchecked. None if that is nothing, or every claim."""
    if any(r.verdict == "flag" and not any(claim.flagged for claim in r.claims) for r in reports):
        return None
    final = FinalAnswer(answer)  # Reasoning goes too, as it may well repeat what is taken out.

    def in_final(claim: Claim) -> Claim:
        return replace(claim, start=final.in_final(claim.start), end=final.in_final(claim.end))

    doubted = (in_final(c).span for report in reports for c in report.claims if c.flagged or c.score is None)
    left = redact(final.generation.text, doubted, marker, [in_final(claim).span for claim in shown.claims])
    report = after_redaction(replace(shown, claims=tuple(map(in_final, shown.claims))), left)
    return (report, left.text) if report else None


def after_redaction(shown: Report, left: Redaction) -> Report | None:
    """Return the report of what is left of an answer, or None if no claim is."""
    claims = tuple(_placed(claim, left) for claim in shown.claims)
    if not any(claim.text for claim in claims):
        return None
    code = tuple(Unchecked("code", span.start, span.end) for span in code_spans(left.text))
    return replace(shown.without_text(), claims=claims, unchecked=code or UNSET, action="redact")


def _quotes(report: Report, said: set[str | None]) -> bool:
    """Whether the prediction set is one of meanings. The request's own labels are no secret."""
    labels = report.prediction_set.labels if report.prediction_set else None
    return "label_entropy" not in report.signals and not said.isdisjoint(labels or ())


def _placed(claim: Claim, left: Redaction) -> Claim:
    """A removed claim is left as an empty one, where it stood."""
    start, end = left.place(claim.start), left.place(claim.end)
    if not left.keeps(claim.span):
        return replace(claim.without_text(), text="", start=start, end=start, focus=UNSET)
    reason = None if claim.flagged else claim.reason
    return replace(claim, text=left.text[start:end], start=start, end=end, reason=reason, focus=UNSET)
