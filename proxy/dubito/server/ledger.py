"""Where each report goes, besides its reply."""

import time
from collections.abc import Awaitable

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.generation import Generation, Turn
from dubito.core.records import Entry, Transcript
from dubito.core.report import Report
from dubito.scoring.pipeline import Assessment, Scoring
from dubito.server.visit import RequestContext
from dubito.telemetry.event import ReportEvent
from dubito.upstream.transport import header

# Enough to judge an answer by, and a bound on what a long agent run adds to the store.
_KEPT_TURNS = 20
_KEPT_CHARACTERS = 10_000


def enter(
    visit: RequestContext,
    policy: str,
    scoring: Scoring,
    assessment: Assessment | None,
    report: Report,
    *,
    is_withheld: bool = False,
    waited_seconds: float = 0,
) -> Awaitable[object]:
    """`report` is as the caller may see it. Await the result before the caller can learn of it."""
    services, is_final = visit.services, report.status != "pending"
    entry = Entry(
        caller=visit.tenant.caller,
        report=report if services.stores_text else report.without_text(),
        created=time.time(),
        key=visit.tenant.key,
        policy=policy,
        model=scoring.prompt.model[:200],
        question=scoring.prompt.digest if is_final else "",
        seen=assessment.seen if assessment else None,
        is_withheld=is_withheld,
        transcript=_transcript(scoring, assessment) if services.stores_text and assessment else None,
    )
    if is_final:
        traceparent = header(visit.client.headers, b"traceparent").decode("latin-1")
        services.telemetry.record(ReportEvent(entry, visit.began, waited_seconds, traceparent))
    return services.store.put(entry)


def _transcript(scoring: Scoring, assessment: Assessment) -> Transcript | None:
    if assessment.answer is None:
        return None
    answer, report = assessment.answer, replace(assessment.report, choices=UNSET)
    turns = scoring.prompt.turns
    kept = (*turns[:1], *turns[1:][1 - _KEPT_TURNS :])
    return Transcript(tuple(Turn(turn.role, _cut(turn.text)) for turn in kept), _written_out(answer), report)


def _cut(text: str) -> str:
    """A long prompt has its question at one end or the other."""
    half = _KEPT_CHARACTERS // 2
    return text if len(text) <= _KEPT_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _written_out(answer: Generation) -> str:
    calls = (f"{call.name}({call.arguments})" for call in answer.tool_calls)
    return "\n".join(filter(None, (answer.text, *calls)))
