"""The one flow of every scored route: call, read, score, act, record, reply."""

import contextlib

from dubito.policy.enforcement import Decision, ScoredReply
from dubito.server.context import RequestContext
from dubito.server.delivery import NOT_SCORED, BufferedDelivery, Delivery, ImmediateDelivery, StreamedDelivery
from dubito.server.forward import forward, relay
from dubito.server.scored_request import ScoredRequest
from dubito.server.second_answer import escalate, revise
from dubito.server.sentences import GuardedDelivery, LiveDelivery
from dubito.server.stream import interrupted
from dubito.upstream.exchange import Exchange, PrimaryReply
from dubito.upstream.target import model_in_path
from dubito.upstream.transport import Call, for_rewritten_body, for_rewritten_reply
from dubito.upstream.upstream import choose
from dubito.wire.api import Api, work_in
from dubito.wire.objects import TEXT, encode, read
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.offload import offload

UNSCORED = "dubito.unscored"
"""A gateway sets it in the ASGI scope of a request that it cannot score, so that `allow_routes` decides."""


async def generate(api: Api, context: RequestContext) -> None:
    """Serve a request for an answer, in any protocol, under its model's policy."""
    client = context.client
    if client.scope.get(UNSCORED):
        return await forward(context)
    await context.count_request()
    with context.services.load as shed:
        data, body = await client.json()
        shed |= client.room.shed
        has_options, options = "uncertainty" in body, context.take_options(body)
        deployment = model_in_path(client.scope["path"])
        model = context.model = read(body.get("model"), TEXT) or deployment or ""
        compiled = context.tenant.policies.for_model(model, deployment)
        plans = await context.plans(compiled, options, model)
        if api.stores_replies or "store" in body:
            context.services.stored_replies.record(context.caller, choose(context.services.upstreams, model))
        if plans[0].profile == "off":
            return await _forward_unscored(context, model, encode(body) if has_options else data)

        asked = await offload(work_in(data), lambda: api.read_request(body, model))
        exchange = Exchange.of(context.caller, asked, context.budget(plans[0]), client.route)
        with (
            contextlib.closing(exchange.budget),
            ScoredRequest(context, compiled, options, plans, exchange, shed) as request,
        ):
            if request.is_observed:  # Its scoring outlasts the client's connection.
                return await _answer(request)
            return await unless_disconnected(client.receive, _answer(request))


async def _answer(request: ScoredRequest) -> None:
    primary = await request.call()
    if primary.has_failed and not primary.is_stream:
        return await _pass_failure(request, primary)
    with contextlib.closing(_delivery(request, primary)) as first:
        output = await first.read()
        scored = await first.score(output)
        delivery, decision = await _act(first, scored)
        # Before the reply, as the client may ask for the report at once.
        await delivery.request.record(decision.report, decision.is_withheld)
        return await delivery.finish(decision)


def _delivery(request: ScoredRequest, primary: PrimaryReply) -> Delivery:
    if request.is_observed:
        return ImmediateDelivery(request, primary)
    if primary.is_stream and request.is_live:
        return (GuardedDelivery if request.policy.enforces else LiveDelivery)(request, primary)
    if primary.is_stream and not request.policy.enforces:
        return StreamedDelivery(request, primary)
    return BufferedDelivery(request, primary)


async def _act(delivery: Delivery, scored: ScoredReply) -> tuple[Delivery, Decision]:
    """Take the policy's action. One that asks for another answer returns that answer's delivery."""
    ask_again = {"escalate": escalate, "revise": revise}.get(delivery.request.policy.action)
    return await ask_again(delivery, scored) if ask_again else (delivery, await delivery.decide(scored))


async def _pass_failure(request: ScoredRequest, primary: PrimaryReply) -> None:
    status, headers = primary.reply.status, for_rewritten_reply(primary.reply.headers)
    if status < 300 and request.policy.enforces:  # Clients would look for an answer in such a reply.
        raise interrupted("The upstream reported an error in place of its answer.")
    await request.context.client.reply(status, headers, primary.received)


async def _forward_unscored(context: RequestContext, model: str, data: bytes) -> None:
    client, upstream = context.client, choose(context.services.upstreams, model)
    headers = for_rewritten_body(upstream.headers_for(client.headers))
    call = Call("POST", client.route, headers, data, is_opaque=True)
    await unless_disconnected(client.receive, relay(client, upstream, call, NOT_SCORED))
