"""Labels for calibration: draw answers for review, and take feedback on an answer."""

import time
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.core.records import ClaimLabel, Entry, Feedback
from dubito.core.report import Report
from dubito.core.store import Store
from dubito.server.client import JSON
from dubito.server.reports import stored_entry
from dubito.server.visit import RequestContext
from dubito.wire.objects import encode

T = TypeVar("T")

MAX_DRAWN = 1000


class Label(Struct, forbid_unknown_fields=True):
    correct: bool
    claims: tuple[ClaimLabel, ...] = ()


class _Review(Struct, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1, le=MAX_DRAWN)] = 20


async def take_feedback(visit: RequestContext) -> None:
    label = read_body(await visit.client.body(), Label)
    entry = await stored_entry(visit)
    if entry.is_withheld and entry.report.action in ("abstain", "redact", "clarify"):
        # The caller judges the text that it was served, and a calibration is about the model's.
        entry = replace(entry, is_drawn=False, seen=None)
    receipt = await store_label(visit.services.store, entry, entry.report, label)
    await visit.client.reply(200, [JSON], receipt)


async def draw_for_review(visit: RequestContext) -> None:
    asked = read_body(await visit.client.body() or b"{}", _Review)
    entries = await visit.services.store.review(visit.tenant.caller, asked.count)
    await visit.client.reply(200, [JSON], encode({"object": "list", "data": [e.report for e in entries]}))


async def store_label(store: Store, entry: Entry, report: Report, label: Label) -> bytes:
    """`report` is the one whose claims the labeller saw. It returns the receipt."""
    _check(label, report)
    feedback = Feedback(
        id=report.id,
        created=time.time(),
        policy=entry.policy,
        correct=label.correct,
        claims=label.claims,
        is_drawn=entry.is_drawn,
        question=entry.question,
        score=report.score,
        scorer=report.scorer,
        signals=report.signals,
        seen=entry.seen,
    )
    await store.add_feedback(entry.caller, feedback)
    return encode({"id": report.id, "correct": label.correct, "drawn": entry.is_drawn})


def read_body(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{str(error).replace('`$.', '`')[:300]}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ApiError(400, "invalid_json", f"The request body is not valid JSON: {error}.") from None


def _check(label: Label, report: Report) -> None:
    if report.status == "pending":
        raise ApiError(409, "report_pending", "The answer is still under way. Send the label after it.")
    spans = {(claim.start, claim.end) for claim in report.claims}
    for claim in label.claims:
        if (claim.start, claim.end) not in spans:
            message = f"The report has no claim from {claim.start} to {claim.end}. Use a claim's offsets."
            raise ApiError(400, "invalid_request", message, "claims")
        if label.correct and not claim.correct:
            raise ApiError(400, "invalid_request", "A correct answer has no wrong claim.", "correct")
