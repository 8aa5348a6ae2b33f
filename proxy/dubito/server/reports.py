"""`/v1/uncertainty`: score an answer that the caller has, and read a report back."""

import contextlib
import math
import time
from urllib.parse import parse_qs

from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped
from dubito.core.records import Entry
from dubito.core.sources import GivenSamples, Sampler
from dubito.explain.explainer import explained
from dubito.policy.withholding import without_samples
from dubito.scoring.pipeline import Assessment, Scoring
from dubito.server.client import JSON, Client
from dubito.server.ledger import enter
from dubito.server.report_headers import report_headers
from dubito.server.visit import RequestContext
from dubito.upstream.budget import has_long_prompt
from dubito.upstream.reuse import PooledSampler, SamplePool
from dubito.upstream.upstream import find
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
    *(
        "max_tokens",
        "max_completion_tokens",
        "temperature",
        "cache_salt",
        "lora_path",
        "chat_template_kwargs",
    ),
)
_OFF = Skipped("not_requested", "the profile is off")


async def score_given(visit: RequestContext) -> None:
    client = visit.client
    await visit.count()
    with visit.services.load as shed:
        data, body = await client.json()
        options = visit.take_options(body)
        given = await offload(work_in(data), lambda: read_given(data))
        rule = visit.tenant.rulebook.rule_for(given.model)
        plan = rule.planner.plan(options) if options else rule.plan
        request = CHAT.read_request({name: body[name] for name in _FOR_SAMPLES if name in body}, given.model)
        if given.samples is not None:
            plan, shed = plan.with_samples(len(given.samples)), shed - {"samples"}
        budget, caller = visit.budget(plan), visit.caller
        draws = given.samples is None and plan.max_samples > 0
        if draws and not given.model:
            raise ApiError(400, "invalid_request", "`model` is needed to draw samples from.", "model")
        if given.samples is not None:  # Such a caller expects no call but for the signals that they name.
            plan = replace(plan, white_box=())
        exchange = caller.exchange(request, budget) if draws or find(caller.upstreams, given.model) else None
        sampler: Sampler = GivenSamples(given.samples or (), has_long_prompt(request))
        if exchange:
            exchange.conclude(Output([given.answer], None))
        if exchange and draws:
            sampler = PooledSampler(SamplePool(exchange, plan, visit.services.samples))
        access = rule.access(caller, given.model, budget, exchange)
        with (
            contextlib.closing(budget),
            Scoring(rule.engine, request.prompt, plan, sampler, access, shed, caller.id) as scoring,
        ):
            if plan.profile == "off":
                assessment = Assessment(scoring.unscored("skipped", _OFF))
            else:
                assessment = await unless_disconnected(client.receive, scoring.score([given.answer]))
                assessment = await unless_disconnected(client.receive, explained(scoring, assessment))
        report = assessment.report
        if rule.policy.enforces and given.samples is None:
            report = without_samples(report)
        await enter(visit, rule.name, scoring, assessment, report, waited_seconds=time.time() - visit.began)
        await client.reply(200, [JSON, *report_headers(report)], encode(report))


async def read_report(visit: RequestContext) -> None:
    entry = await stored_entry(visit, _wait_seconds(visit.client))
    await visit.client.reply(200, [JSON], encode(entry.report))


async def stored_entry(visit: RequestContext, wait_seconds: float = 0) -> Entry:
    client = visit.client
    finding = visit.services.store.get(client.scope["path_params"]["id"], visit.tenant.caller, wait_seconds)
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
