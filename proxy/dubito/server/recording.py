"""Put a report on record: in the store, with what a reviewer needs, and in the telemetry."""

import re
import time
from collections.abc import Awaitable

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.generation import Prompt, Turn, last_user_turn
from dubito.core.records import Entry, Transcript
from dubito.core.report import Report, Usage
from dubito.scoring.pipeline import Assessment
from dubito.server.context import RequestContext
from dubito.telemetry.event import ReportEvent
from dubito.text.excerpts import both_ends
from dubito.text.sources import question_in
from dubito.upstream.transport import header

# Enough to judge an answer by, and a bound on what a long agent run adds to the store.
_KEPT_TURNS = 20
_KEPT_CHARACTERS = 10_000
# By how a claim's reason begins. Any other reason is the context's.
_CAUSE = re.compile(
    r"(?P<witness>the witness )|(?P<logprobs>the model was least|its score is)"
    r"|(?P<samples_differ>contradicted by \d|\d+ of \d+ samples? give)"
    r"|(?P<samples_silent>\d+ of \d+ samples? do|the samples back|\".*\" is missing from \d)"
)


def record_report(
    context: RequestContext,
    policy: str,
    prompt: Prompt,
    assessment: Assessment | None,
    report: Report,
    waited_seconds: float,
    is_withheld: bool = False,
    answer_usage: Usage | None = None,
) -> Awaitable[object]:
    """Put a report, as the caller may see it, in the store and, once it is final, in the telemetry."""
    services, is_final = context.services, report.status != "pending"
    entry = Entry(
        caller=context.tenant.caller,
        report=report if services.stores_text else report.without_text(),
        created=time.time(),
        key=context.tenant.key,
        policy=policy,
        model=prompt.model[:200],
        question=prompt.digest if is_final else "",
        seen=assessment.seen if assessment else None,
        is_withheld=is_withheld,
        transcript=_transcript(prompt, assessment) if services.stores_text and assessment else None,
        cause=_cause(assessment.report.worst()) if assessment else None,
        answer_usage=answer_usage,
    )
    if is_final:
        traceparent = header(context.client.headers, b"traceparent").decode("latin-1")
        services.telemetry.record(ReportEvent(entry, context.began, waited_seconds, traceparent))
    return services.store.put(entry)


def _cause(report: Report) -> str | None:
    """Name the kind of evidence against the worst flagged part. The name quotes nothing."""
    if report.verdict != "flag":
        return None
    claim = max((claim for claim in report.claims if claim.flagged), key=lambda c: c.score or 0, default=None)
    if claim is None:
        return "field" if report.fields else "calibration"
    if found := _CAUSE.match(claim.reason or ""):
        return found.lastgroup
    return "contradicted" if claim.support == "contradicted" else "not_found"


def _transcript(prompt: Prompt, assessment: Assessment) -> Transcript | None:
    if (first := _said(assessment)) is None:
        return None
    kept = (*prompt.turns[:1], *prompt.turns[1:][1 - _KEPT_TURNS :])
    turns = tuple(Turn(turn.role, both_ends(turn.text, _KEPT_CHARACTERS)) for turn in kept)
    asked = "" if (at := last_user_turn(turns)) is None else question_in(turns[at].text)
    others = tuple(filter(None, map(_said, assessment.others)))
    return replace(first, turns=turns, question=asked, is_cut=turns != prompt.turns, others=others)


def _said(assessment: Assessment) -> Transcript | None:
    if (answer := assessment.answer) is None:
        return None
    said = (answer.text, *(f"{call.name}({call.arguments})" for call in answer.tool_calls))
    report = replace(assessment.report, choices=UNSET)
    return Transcript((), "\n".join(filter(None, said)), report, answer.tool_calls)
