"""`/v1/uncertainty`: score an answer that the caller has, and read a report back."""

import math
from urllib.parse import parse_qs

from dubito.core.errors import ApiError, Skipped
from dubito.core.offload import offload
from dubito.core.sampling import GivenSamples, Sampler
from dubito.engine.scoring import Scoring
from dubito.server.client import JSON, Client
from dubito.server.generate import plan_for
from dubito.server.report_headers import report_headers
from dubito.server.services import Services
from dubito.store.entry import Entry
from dubito.upstream.budget import Budget, has_long_prompt
from dubito.upstream.caller import Caller
from dubito.upstream.consultant import UpstreamConsultant
from dubito.upstream.headers import caller_of
from dubito.upstream.sampler import UpstreamSampler
from dubito.wire.api import Output, work_in
from dubito.wire.chat import CHAT
from dubito.wire.given import read_given
from dubito.wire.objects import encode
from dubito.worker.disconnect import unless_disconnected

_MAX_WAIT_SECONDS = 300
# What shapes an answer goes into the samples' request. Anything else in the body is the caller's own.
_FOR_SAMPLES = (
    *("model", "messages", "tools", "tool_choice", "response_format", "reasoning_effort", "stop", "seed"),
    *("max_tokens", "max_completion_tokens", "temperature"),
)
_OFF = Skipped("not_requested", "the profile is off")


async def score_given(services: Services, client: Client) -> None:
    with services.load as shed:
        data, body = await client.json()
        plan, caller = plan_for(services, client, body), Caller(services.upstreams, client.headers)
        budget = Budget(plan.max_extra_tokens)
        given = await offload(work_in(data), lambda: read_given(data))
        request = CHAT.read_request({name: body[name] for name in _FOR_SAMPLES if name in body}, given.model)
        sampler: Sampler = GivenSamples(given.samples or (), has_long_prompt(request))
        if given.samples is not None:
            plan, shed = plan.with_samples(len(given.samples)), shed - {"samples"}
        elif plan.max_samples:
            if not given.model:
                raise ApiError(400, "invalid_request", "`model` is needed to draw samples from.", "model")
            exchange = caller.exchange(request, budget)
            exchange.conclude(Output([given.answer], None))
            sampler = UpstreamSampler(exchange, plan.sample_temperature)

        consultant = UpstreamConsultant(caller, services.judge_model or given.model, budget)
        with Scoring(services.engine, request.prompt, plan, sampler, consultant, shed) as scoring:
            if plan.profile == "off":
                report = scoring.unscored("skipped", _OFF)
            else:
                report = await unless_disconnected(client.receive, scoring.report([given.answer]))
        services.ledger.enter(caller.id, scoring, report)
        await client.reply(200, [JSON, *report_headers(report)], encode(report))


async def read_report(services: Services, client: Client) -> None:
    entry = await stored_entry(services, client, _wait_seconds(client))
    await client.reply(200, [JSON], encode(entry.report))


async def stored_entry(services: Services, client: Client, wait_seconds: float = 0) -> Entry:
    finding = services.store.get(client.scope["path_params"]["id"], caller_of(client.headers), wait_seconds)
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
