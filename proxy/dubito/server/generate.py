"""The scored routes: forward the client's call, sample beside it, and add the report to its reply."""

from dubito.core.errors import Skipped
from dubito.core.offload import offload
from dubito.engine.gather import log_failure
from dubito.engine.scoring import Scoring
from dubito.policy.options import read_options
from dubito.policy.plan import Plan
from dubito.server.client import Client
from dubito.server.forward import model_in_path, relay
from dubito.server.report_headers import NOT_SCORED, report_headers
from dubito.server.services import Services
from dubito.server.stream import StreamRelay
from dubito.upstream.budget import Budget
from dubito.upstream.caller import Caller
from dubito.upstream.consultant import UpstreamConsultant
from dubito.upstream.exchange import Exchange
from dubito.upstream.headers import for_rewritten_body, for_rewritten_reply
from dubito.upstream.primary import Attempt, call_primary
from dubito.upstream.sampler import UpstreamSampler
from dubito.upstream.transport import Call, header
from dubito.upstream.upstream import choose
from dubito.wire.api import Api, Reading, work_in
from dubito.wire.objects import TEXT, Members, encode, raw, read
from dubito.worker.disconnect import unless_disconnected

_UNREADABLE = Skipped("unreadable", "the upstream's reply is not in the shape of this API")


async def generate(api: Api, services: Services, client: Client) -> None:
    with services.load as shed:
        data, body = await client.json()
        has_options = "uncertainty" in body
        plan = plan_for(services, client, body)
        model = read(body.get("model"), TEXT) or model_in_path(client.scope["path"]) or ""
        if plan.profile == "off":
            return await _forward_unscored(services, client, model, encode(body) if has_options else data)

        request = await offload(work_in(data), lambda: api.read_request(body, model))
        caller, budget = Caller(services.upstreams, client.headers), Budget(plan.max_extra_tokens)
        exchange = caller.exchange(request, budget, client.target)
        sampler = UpstreamSampler(exchange, plan.sample_temperature)
        consultant = UpstreamConsultant(caller, services.judge_model or model, budget, exchange.target)
        with Scoring(services.engine, request.prompt, plan, sampler, consultant, shed) as scoring:
            return await unless_disconnected(client.receive, _answer(services, client, exchange, scoring))


def plan_for(services: Services, client: Client, body: Members) -> Plan:
    """It takes the options out of `body`: OpenAI refuses fields that it does not know."""
    profile = header(client.headers, b"x-uncertainty-profile").decode("latin-1")
    if not profile and "uncertainty" not in body:
        return services.default_plan
    return services.planner.plan(read_options(body.pop("uncertainty", None), profile))


async def _forward_unscored(services: Services, client: Client, model: str, data: bytes) -> None:
    upstream = choose(services.upstreams, model)
    headers = for_rewritten_body(upstream.headers_for(client.headers))
    call = Call("POST", client.target, headers, data, is_opaque=True)
    await unless_disconnected(client.receive, relay(client, upstream, call, NOT_SCORED))


async def _answer(services: Services, client: Client, exchange: Exchange, scoring: Scoring) -> None:
    attempt, reading = await call_primary(exchange)
    if attempt.is_stream:
        await StreamRelay(client, exchange, scoring, services.ledger, attempt, reading).run()
    elif attempt.has_failed:
        await client.reply(attempt.reply.status, for_rewritten_reply(attempt.reply.headers), attempt.received)
    else:
        await _reply_with_report(services, client, exchange, scoring, attempt, reading)


async def _reply_with_report(
    services: Services,
    client: Client,
    exchange: Exchange,
    scoring: Scoring,
    attempt: Attempt,
    reading: Reading,
) -> None:
    body, report = attempt.body, scoring.unscored("failed", _UNREADABLE)
    if (received := attempt.body) is not None:
        try:
            api = exchange.request.api
            body, output = await offload(work_in(attempt.received), lambda: api.read_reply(received, reading))
            report = await scoring.report(exchange.conclude(output))
        except Exception as error:  # noqa: BLE001 - whatever the reply holds, the client must get it
            log_failure("Reading a reply", error)
    services.ledger.enter(exchange.caller, scoring, report)
    data = attempt.received if body is None else encode({**body, "uncertainty": raw(report)})
    await client.reply(200, [*for_rewritten_reply(attempt.reply.headers), *report_headers(report)], data)
