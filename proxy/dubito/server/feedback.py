"""Labels for calibration: draw answers for review, and take feedback on an answer."""

import time
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from dubito.core.errors import ApiError
from dubito.core.feedback import ClaimVerdict, Feedback
from dubito.core.report import Report
from dubito.server.client import JSON, Client
from dubito.server.reports import stored_entry
from dubito.server.services import Services
from dubito.upstream.headers import caller_of
from dubito.wire.objects import encode

T = TypeVar("T")


class _Label(Struct, forbid_unknown_fields=True):
    correct: bool
    claims: tuple[ClaimVerdict, ...] = ()


class _Review(Struct, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1, le=1000)] = 20


async def take_feedback(services: Services, client: Client) -> None:
    label = _read(await client.body(), _Label)
    entry = await stored_entry(services, client)
    report = entry.report
    _check(label, report)
    feedback = Feedback(
        id=report.id,
        created=time.time(),
        correct=label.correct,
        claims=label.claims,
        is_drawn=entry.is_drawn,
        question=entry.question,
        score=report.score,
        signals=report.signals,
        seen=entry.seen,
    )
    await services.store.add_feedback(entry.caller, feedback)
    await client.reply(
        200, [JSON], encode({"id": report.id, "correct": label.correct, "drawn": entry.is_drawn})
    )


async def draw_for_review(services: Services, client: Client) -> None:
    asked = _read(await client.body() or b"{}", _Review)
    entries = await services.store.review(caller_of(client.headers), asked.count)
    await client.reply(200, [JSON], encode({"object": "list", "data": [entry.report for entry in entries]}))


def _read(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{str(error).replace('`$.', '`')[:300]}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ApiError(400, "invalid_json", f"The request body is not valid JSON: {error}.") from None


def _check(label: _Label, report: Report) -> None:
    if report.status == "pending":
        raise ApiError(409, "report_pending", "The answer is still under way. Send the label after it.")
    spans = {(claim.start, claim.end) for claim in report.claims}
    for claim in label.claims:
        if (claim.start, claim.end) not in spans:
            message = f"The report has no claim from {claim.start} to {claim.end}. Use a claim's offsets."
            raise ApiError(400, "invalid_request", message, "claims")
        if label.correct and not claim.correct:
            raise ApiError(400, "invalid_request", "A correct answer has no wrong claim.", "correct")
