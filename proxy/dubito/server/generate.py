"""The scored routes: find the request's policy, and hand it to that policy's action."""

import contextlib

from dubito.server.annotating import annotate
from dubito.server.enforcing import guard
from dubito.server.forward import forward, model_in_path, relay
from dubito.server.observing import observe
from dubito.server.report_headers import NOT_SCORED
from dubito.server.trial import ScoredRequest
from dubito.server.visit import RequestContext
from dubito.upstream.headers import for_rewritten_body
from dubito.upstream.transport import Call
from dubito.upstream.upstream import choose
from dubito.wire.api import Api, work_in
from dubito.wire.objects import TEXT, encode, read
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.offload import offload

UNSCORED = "dubito.unscored"
"""A gateway sets it in the ASGI scope of a request that it cannot score, so that `allow_routes` decides."""


async def generate(api: Api, visit: RequestContext) -> None:
    client = visit.client
    if client.scope.get(UNSCORED):
        return await forward(visit)
    await visit.count()
    with visit.services.load as shed:
        data, body = await client.json()
        has_options, options = "uncertainty" in body, visit.take_options(body)
        deployment = model_in_path(client.scope["path"])
        model = read(body.get("model"), TEXT) or deployment or ""
        rule = visit.tenant.rulebook.rule_for(model, deployment)
        plans = rule.plans(options)
        if plans[0].profile == "off":
            return await _forward_unscored(visit, model, encode(body) if has_options else data)

        request = await offload(work_in(data), lambda: api.read_request(body, model))
        with (
            contextlib.closing(visit.budget(plans[0])) as budget,
            ScoredRequest(
                visit, rule, plans, visit.caller.exchange(request, budget, client.target), shed
            ) as trial,
        ):
            if rule.policy.action == "observe":
                return await observe(trial)
            answering = guard(trial, options) if rule.policy.enforces else annotate(trial)
            return await unless_disconnected(client.receive, answering)


async def _forward_unscored(visit: RequestContext, model: str, data: bytes) -> None:
    client, upstream = visit.client, choose(visit.services.upstreams, model)
    headers = for_rewritten_body(upstream.headers_for(client.headers))
    call = Call("POST", client.target, headers, data, is_opaque=True)
    await unless_disconnected(client.receive, relay(client, upstream, call, NOT_SCORED))
