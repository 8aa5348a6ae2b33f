"""The routes under `/v1/uncertainty`: score a given answer, read a report back, and label it."""

import contextlib
import math
import time
from typing import Annotated, TypeVar
from urllib.parse import parse_qs

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped
from dubito.core.generation import Generation
from dubito.core.records import ClaimLabel, Entry, Feedback
from dubito.core.report import Report
from dubito.core.sources import GivenSamples, Sampler, by_source
from dubito.core.store import Store
from dubito.policy.withholding import without_samples
from dubito.scoring.pipeline import Assessment, Scoring
from dubito.server.client import JSON, Client
from dubito.server.context import RequestContext
from dubito.server.delivery import report_headers
from dubito.server.recording import record_report
from dubito.server.scored_request import assess
from dubito.upstream.budget import has_long_prompt
from dubito.upstream.exchange import Exchange
from dubito.upstream.pool import SamplePool
from dubito.upstream.upstream import find
from dubito.upstream.witnesses import Witnesses
from dubito.wire.api import Output, work_in
from dubito.wire.chat import CHAT
from dubito.wire.given import read_given
from dubito.wire.objects import encode
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.offload import offload

_MAX_WAIT_SECONDS = 300
# What shapes an answer goes into the samples' request. Anything else in the body is the caller's own.
_FOR_SAMPLES = (
    *("model", "messages", "tools", "tool_choice", "response_format", "reasoning_effort", "stop", "seed"),
    *("max_tokens", "max_completion_tokens", "temperature"),
    *("cache_salt", "lora_path", "chat_template_kwargs"),
)
_OFF = Skipped("not_requested", "the profile is off")
T = TypeVar("T")
MAX_DRAWN = 1000


class Label(Struct, forbid_unknown_fields=True):
    """A person's verdict on an answer, and perhaps on its claims."""

    correct: bool
    claims: tuple[ClaimLabel, ...] = ()


class _Review(Struct, forbid_unknown_fields=True):
    count: Annotated[int, Meta(ge=1, le=MAX_DRAWN)] = 20


async def score_given(context: RequestContext) -> None:
    """Serve `POST /v1/uncertainty`: score the answer in the body."""
    client = context.client
    await context.count_request()
    with context.services.load as shed:
        data, body = await client.json()
        shed |= client.room.shed
        options = context.take_options(body)
        given = await offload(work_in(data), lambda: read_given(data))
        compiled = context.tenant.policies.for_model(given.model)
        plan = compiled.planner.plan(options) if options else compiled.plan
        request = CHAT.read_request({name: body[name] for name in _FOR_SAMPLES if name in body}, given.model)
        own, heard = given.samples or [], dict[str, list[Generation]]()
        if compiled.engine.scorer.hears_witnesses:
            own, heard = by_source(own, given.model)
        if given.samples is not None:
            # Only the witnesses that the request itself names are asked beside those that it brings.
            counts = dict.fromkeys((options and options.witnesses) or (), plan.witness_samples)
            plan = plan.with_samples(len(own), counts | {name: len(said) for name, said in heard.items()})
            shed = shed if counts.keys() - heard.keys() else shed - {"samples"}
        plan = await context.with_threshold(plan, compiled, given.model)
        budget, caller = context.budget(plan), context.caller
        draws = given.samples is None and plan.max_samples > 0
        if draws and not given.model:
            raise ApiError(400, "invalid_request", "`model` is needed to draw samples from.", "model")
        if given.samples is not None:  # Such a caller expects no call but for the signals that they name.
            plan = replace(plan, white_box=())
        is_served = draws or find(caller.upstreams, given.model)
        exchange = Exchange.of(caller, request, budget) if is_served else None
        sampler: Sampler = GivenSamples(own, has_long_prompt(request))
        if exchange:
            exchange.conclude(Output([given.answer], None))
        if exchange and draws:
            sampler = SamplePool(exchange, plan, context.services.samples).sampler()
        access = compiled.access(caller, given.model, budget, exchange)
        witnesses = Witnesses(caller, request, budget, context.services.samples, exchange).samplers(plan)
        witnesses |= {name: GivenSamples(said) for name, said in heard.items()}
        with (
            contextlib.closing(budget),
            Scoring(
                compiled.engine, request.prompt, plan, sampler, access, shed, caller.id, None, witnesses
            ) as scoring,
        ):
            if plan.profile == "off":
                assessment = Assessment(scoring.unscored("skipped", _OFF))
            else:
                assessment = await unless_disconnected(client.receive, assess(scoring, [given.answer]))
        report = assessment.report
        context.services.recent_scores.add(plan, report)
        if compiled.policy.enforces and (given.samples is None or set(plan.witnesses) - heard.keys()):
            report = without_samples(report)
        waited = time.time() - context.began
        await record_report(context, compiled.name, request.prompt, assessment, report, waited)
        await client.reply(200, [JSON, *report_headers(report)], encode(report))


async def read_report(context: RequestContext) -> None:
    """Serve `GET /v1/uncertainty/{id}`."""
    entry = await stored_entry(context, _wait_seconds(context.client))
    await context.client.reply(200, [JSON], encode(entry.report))


async def stored_entry(context: RequestContext, wait_seconds: float = 0) -> Entry:
    """Return the caller's entry that the path names, or raise a 404."""
    client, store = context.client, context.services.store
    finding = store.get(client.scope["path_params"]["id"], context.tenant.caller, wait_seconds)
    if (entry := await unless_disconnected(client.receive, finding)) is None:
        message = "There is no such report. It may have expired, or have been made with another API key."
        raise ApiError(404, "report_not_found", message)
    return entry


def _wait_seconds(client: Client) -> float:
    try:
        seconds = float(parse_qs(client.scope["query_string"]).get(b"wait", [b"0"])[-1])
    except ValueError:
        seconds = math.nan
    if not seconds >= 0:
        raise ApiError(400, "invalid_request", "`wait` must be a number of seconds, 0 or more.", "wait")
    return min(seconds, _MAX_WAIT_SECONDS)


async def take_feedback(context: RequestContext) -> None:
    """Serve `POST /v1/uncertainty/{id}/feedback`."""
    label = read_body(await context.client.body(), Label)
    entry = await stored_entry(context)
    if entry.is_withheld and entry.report.action in ("abstain", "redact", "clarify"):
        # The caller judges the text that it was served, and a calibration is about the model's.
        entry = replace(entry, is_drawn=False, seen=None)
    # A caller who was never given the draw is complaining of its own accord.
    entry = replace(entry, is_drawn=entry.is_drawn and not entry.is_on_desk)
    is_stored = await store_label(context.services.store, entry, entry.report, label)
    receipt = {"id": entry.report.id, "correct": label.correct, "drawn": entry.is_drawn and is_stored}
    await context.client.reply(200, [JSON], encode(receipt | ({} if is_stored else {"stored": False})))


async def draw_for_review(context: RequestContext) -> None:
    """Serve `POST /v1/uncertainty/review`: draw answers at random to be labelled."""
    asked = read_body(await context.client.body() or b"{}", _Review)
    entries = await context.services.store.review(context.tenant.caller, asked.count)
    await context.client.reply(200, [JSON], encode({"object": "list", "data": [e.report for e in entries]}))


async def store_label(
    store: Store, entry: Entry, report: Report, label: Label, reviewer: str | None = None
) -> bool:
    """Store a label, unless a reviewer has given one. `report` is the one whose claims the labeller saw."""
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
        signals=report.signals,
        scorer=report.scorer,
        seen=entry.seen,
        model=entry.model,
        reviewer=reviewer,
    )
    return await store.add_feedback(entry.caller, feedback)


def read_body(data: bytes, kind: type[T]) -> T:
    """Decode a JSON body, or raise a 400 that says what is wrong with it."""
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
