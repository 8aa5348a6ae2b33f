"""The action `escalate`: send a request whose answer was flagged to a stronger model."""

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped, Unavailable
from dubito.core.report import Report, Usage
from dubito.policy.enforcement import Decision, ScoredReply, enforce
from dubito.policy.plan import Plan
from dubito.policy.policy import Policy
from dubito.server.delivery import BufferedDelivery, Delivery
from dubito.server.scored_request import ScoredRequest
from dubito.upstream.budget import FREE, cost_of
from dubito.wire.api import Output, TokenCount
from dubito.workers.offload import offload


async def escalate(delivery: Delivery, scored: ScoredReply) -> tuple[Delivery, Decision]:
    """Swap a flagged answer for the stronger model's, if one comes, and then apply `if_still_flagged`."""
    first, policy = delivery.request, delivery.request.policy
    if not scored.is_flagged:
        return delivery, await _decide(policy, scored)
    try:
        with await _for_stronger_model(first) as second:
            stronger, output = await _ask(second)
            # The first answer stays on record, since a random draw of answers must include those that failed.
            passed_over = replace(enforce("block", policy, scored).report, action="escalate", usage=Usage())
            first.record(passed_over, is_withheld=True)
            decision = await _decide(policy, await stronger.score(output))
    except Unavailable as error:
        return delivery, await _decide(policy, _noting(scored, error.skipped, first.exchange.budget.usage))
    return stronger, decision if decision.is_withheld else Decision(_escalated(decision.report))


async def _decide(policy: Policy, scored: ScoredReply) -> Decision:
    return await offload(scored.size, lambda: enforce(policy.if_still_flagged, policy, scored))


async def _for_stronger_model(first: ScoredRequest) -> ScoredRequest:
    """Return the request again, scored as that model's answers are unless its policy would let more pass."""
    context, model = first.context, first.policy.escalate_to or ""
    if side_effect := first.exchange.request.side_effect:
        raise Unavailable("side_effects", f"a request with {side_effect} is never sent twice")
    if first.exchange.target.model == model:
        raise Unavailable("unsupported", "the request was for the stronger model already")
    exchange, compiled = first.exchange.for_model(model), context.tenant.policies.for_model(model)
    compiled = compiled if compiled.policy.enforces else first.compiled
    own, more = await context.plans(compiled, first.options, model)
    plans = _plan_for(own, model), more and _plan_for(more, model)
    return ScoredRequest(context, compiled, first.options, plans, exchange, first.shed, first.answered_at)


async def _ask(request: ScoredRequest) -> tuple[Delivery, Output]:
    """Get an answer as an extra call, paid for beforehand, or raise `Unavailable`."""
    exchange, asked = request.exchange, request.exchange.request
    prompt, length = exchange.prompt_tokens or 0, exchange.room().most
    async with exchange.budget.spend(TokenCount(prompt, asked.choices * length)) as bill:
        bill.cost = TokenCount(prompt, 0)
        try:
            primary = await request.call()
            if primary.has_failed:
                primary.reply.close()
                bill.cost = FREE
                raise Unavailable("upstream_error", f"the stronger model failed with {primary.reply.status}")
            delivery = BufferedDelivery(request, primary)
            output = await delivery.read()
        except ApiError:
            raise Unavailable("upstream_error", "the call to the stronger model broke off") from None
        if isinstance(output, Skipped) or not output.generations:
            raise Unavailable("unreadable", "the stronger model's reply holds no answer")
        bill.cost = cost_of(output, prompt)
        return delivery, output


def _plan_for(plan: Plan, model: str) -> Plan:
    is_anothers = plan.calibration and plan.calibration.method.model != model
    return replace(plan, calibration=None) if is_anothers else plan


def _noting(scored: ScoredReply, why: Skipped, usage: Usage) -> ScoredReply:
    def noted(report: Report) -> Report:
        choices = tuple(map(noted, report.choices)) if report.choices else UNSET
        return replace(report, skipped=report.skipped | {"escalation": why}, choices=choices)

    own = replace(noted(scored.own), usage=replace(usage, samples=scored.own.usage.samples))
    return replace(scored, own=own, asked=scored.asked and noted(scored.asked))


def _escalated(report: Report) -> Report:
    choices = tuple(map(_escalated, report.choices)) if report.choices else UNSET
    return replace(report, action="escalate", choices=choices)
