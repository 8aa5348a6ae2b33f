"""Send a request again, to a stronger model. That is an extra call, so it is paid for beforehand."""

from msgspec.structs import replace

from dubito.core.errors import ApiError, Unavailable
from dubito.policy.options import Options
from dubito.policy.plan import Plan
from dubito.server.trial import ScoredRequest
from dubito.server.whole import BufferedReply, read_whole
from dubito.upstream.budget import wanted_length
from dubito.upstream.caller import target_for
from dubito.upstream.extra_calls import cost_of
from dubito.upstream.headers import without_identity
from dubito.upstream.primary import call_primary
from dubito.wire.api import TokenCount
from dubito.wire.objects import raw


def stronger_trial(first: ScoredRequest, options: Options | None) -> ScoredRequest:
    """It is scored as that model's answers are, unless its policy would let more pass."""
    visit, asked, model = first.visit, first.exchange.request, first.rule.policy.escalate_to or ""
    if asked.side_effect:
        raise Unavailable("side_effects", f"a request with {asked.side_effect} is never sent twice")
    if asked.prompt.model == model:
        raise Unavailable("unsupported", "the request was for the stronger model already")
    request = replace(
        asked, body={**asked.body, "model": raw(model)}, prompt=replace(asked.prompt, model=model)
    )
    exchange = visit.caller.exchange(request, first.exchange.budget, target_for(first.exchange.target, model))
    exchange.headers = without_identity(exchange.headers)
    exchange.answer_tokens = first.exchange.answer_tokens
    rule = visit.tenant.rulebook.rule_for(model)
    rule = rule if rule.policy.enforces else first.rule
    own, more = rule.plans(options)
    trial = ScoredRequest(
        visit, rule, (_for_model(own, model), more and _for_model(more, model)), exchange, first.shed
    )
    trial.answered_at = first.answered_at
    return trial


async def ask_stronger(trial: ScoredRequest) -> BufferedReply:
    """Raises `Unavailable` if no answer comes."""
    exchange, request, budget = trial.exchange, trial.exchange.request, trial.exchange.budget
    prompt = exchange.answer_tokens.prompt if exchange.answer_tokens else request.prompt_tokens or 0
    length = wanted_length(request.max_tokens, exchange.is_reasoning, exchange.answer_tokens)
    reserved, cost = prompt + request.choices * length, TokenCount(prompt, 0)
    await budget.reserve(reserved)
    budget.count_call()
    trial.start()
    try:
        attempt, reading = await call_primary(exchange)
        if attempt.has_failed:
            attempt.reply.close()
            cost = TokenCount(0, 0)
            raise Unavailable("upstream_error", f"the stronger model failed with {attempt.reply.status}")
        whole = await read_whole(request, attempt, reading)
        if whole.output is None or not whole.output.generations:
            raise Unavailable("unreadable", "the stronger model's reply holds no answer")
        cost = cost_of(whole.output, prompt)
        return whole
    except ApiError:
        raise Unavailable("upstream_error", "the call to the stronger model broke off") from None
    finally:
        budget.settle(reserved, cost)


def _for_model(plan: Plan, model: str) -> Plan:
    is_anothers = plan.calibration and plan.calibration.method.model != model
    return replace(plan, calibration=None) if is_anothers else plan
