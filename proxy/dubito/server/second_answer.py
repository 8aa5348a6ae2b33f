"""The actions that ask for another answer: `escalate`, of a stronger model, and `revise`, of the same."""

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped, Unavailable
from dubito.core.generation import Generation
from dubito.core.report import Report, Usage
from dubito.policy.enforcement import Decision, ScoredReply, enforce, missing_evidence
from dubito.policy.plan import Plan
from dubito.policy.policy import Policy
from dubito.policy.revision import as_said, objections, revision, with_repeats_flagged
from dubito.server.delivery import BufferedDelivery, Delivery
from dubito.server.scored_request import ScoredRequest
from dubito.text.final_answer import FinalAnswer
from dubito.upstream.budget import FREE
from dubito.upstream.exchange import Exchange
from dubito.wire.api import Output, TokenCount, tokens_of
from dubito.wire.objects import is_set
from dubito.workers.offload import offload

_FOLLOWS_FEEDBACK = Skipped("processed", "a revision's logprobs follow from what the model was told")


async def escalate(delivery: Delivery, scored: ScoredReply) -> tuple[Delivery, Decision]:
    """Swap a flagged answer for the stronger model's, if one comes, and then apply `if_still_flagged`."""
    first, policy = delivery.request, delivery.request.policy
    if not scored.is_flagged:
        return delivery, await _decide(policy, scored)
    try:
        with await _for_stronger_model(first) as second:
            stronger, output = await _ask(second, second.exchange, "the stronger model")
            _pass_over(first, scored)
            decision = await _decide(policy, await stronger.score(output))
    except Unavailable as error:
        return delivery, await _decide(policy, _noting(first, scored, escalation=error.skipped))
    return stronger, decision if decision.is_withheld else Decision(_after("escalate", decision.report))


async def revise(delivery: Delivery, scored: ScoredReply) -> tuple[Delivery, Decision]:
    """Swap a flagged answer for the model's revision, if that can be checked, and apply `if_still_flagged`.

    It is scored as an answer to the first request, on samples that the model was not told of. Those that it
    was told of can flag it, but never clear it.
    """
    first, policy = delivery.request, delivery.request.policy
    if not scored.is_flagged:
        return delivery, await _decide(policy, scored)
    try:
        asking = _with_objections(first, scored)
        with first.afresh() as second:
            revised, output = await _ask(second, asking, "the model")
            answer, has_asides = _revised_answer(output, scored.answers[0])
            again = await revised.score(replace(output, generations=[answer], tokens=None, envelope={}))
        if again.own.verdict == "unscored" and (why := missing_evidence(again.own)):
            raise Unavailable(why.code, f"the revision could not be checked: {why.message}")
    except Unavailable as error:
        return delivery, await _decide(policy, _noting(first, scored, revision=error.skipped))
    again = await first.with_its_flags(with_repeats_flagged(scored, again))
    _pass_over(first, scored)
    decision = await _decide(policy, again)
    usage = replace(first.exchange.budget.usage, samples=scored.own.usage.samples + again.own.usage.samples)
    changes = revision(scored, again.shown, not decision.is_withheld)
    report = replace(decision.report, revision=changes, usage=usage)
    if decision.is_withheld:
        return revised, replace(decision, report=report)
    return revised, Decision(
        _after("revise", report), texts=(answer.text,) if has_asides else None, is_whole=True
    )


def _revised_answer(output: Output, first: Generation) -> tuple[Generation, bool]:
    """Return it without logprobs or reasoning, which may quote what is withheld, and whether it reasoned."""
    final = FinalAnswer(output.generations[0])
    has_asides = any(part.reason in ("reasoning", "commentary") for part in final.unchecked)
    answer = final.generation if has_asides else final.served
    if not (answer.size or answer.refused) or (answer.truncated and not first.truncated):
        raise Unavailable("truncated", "the revision is empty, or was cut off")
    if has_asides and answer.tool_calls:
        raise Unavailable("unsupported", "the revision's calls cannot be served without its reasoning")
    unread = tuple(part for part in answer.unchecked if part.reason == "unreadable")
    return replace(answer, tokens=_FOLLOWS_FEEDBACK, unchecked=unread), has_asides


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


def _with_objections(first: ScoredRequest, scored: ScoredReply) -> Exchange:
    asked = first.exchange.request
    asked.require_repeatable()
    if len(scored.answers) > 1 or is_set(asked.body.get("echo")):
        raise Unavailable("unsupported", "a reply with several choices, or with `echo`, is not revised")
    return first.exchange.continued(as_said(scored.answers[0]), objections(scored))


async def _ask(request: ScoredRequest, exchange: Exchange, who: str) -> tuple[Delivery, Output]:
    """Get an answer as an extra call, paid for beforehand, or raise `Unavailable`."""
    prompt, length = exchange.prompt_tokens or 0, exchange.room().most
    async with exchange.budget.spend(
        exchange.target, TokenCount(prompt, exchange.request.choices * length)
    ) as bill:
        bill.tokens = TokenCount(prompt, 0)
        try:
            primary = await request.call(exchange)
            if primary.has_failed:
                primary.reply.close()
                bill.tokens = FREE
                raise Unavailable("upstream_error", f"{who} failed with {primary.reply.status}")
            delivery = BufferedDelivery(request, primary)
            output = await delivery.read()
        except ApiError:
            raise Unavailable("upstream_error", f"the call to {who} broke off") from None
        if isinstance(output, Skipped) or not output.generations:
            raise Unavailable("unreadable", f"{who}'s reply holds no answer")
        bill.tokens = tokens_of(output, prompt)
        return delivery, output


def _pass_over(first: ScoredRequest, scored: ScoredReply) -> None:
    """The first answer stays on record, since a random draw of answers must include those that failed."""
    report = enforce("block", first.policy, scored).report
    first.record(
        replace(
            report, action=first.policy.action, usage=Usage(cost=None if report.usage.cost is None else 0.0)
        ),
        is_withheld=True,
    )


def _plan_for(plan: Plan, model: str) -> Plan:
    is_anothers = plan.calibration and plan.calibration.method.model != model
    return replace(plan, calibration=None) if is_anothers else plan


def _noting(first: ScoredRequest, scored: ScoredReply, **why: Skipped) -> ScoredReply:
    def noted(report: Report) -> Report:
        choices = tuple(map(noted, report.choices)) if report.choices else UNSET
        return replace(report.skipping(**why), choices=choices)

    usage = replace(first.exchange.budget.usage, samples=scored.own.usage.samples)
    return replace(
        scored, own=replace(noted(scored.own), usage=usage), asked=scored.asked and noted(scored.asked)
    )


def _after(action: str, report: Report) -> Report:
    choices = tuple(_after(action, choice) for choice in report.choices) if report.choices else UNSET
    return replace(report, action=action, choices=choices)
