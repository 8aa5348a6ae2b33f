"""The enforcing actions: nothing goes out before the answer is scored and the policy has ruled on it."""

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import Skipped, Unavailable
from dubito.core.report import Report, Usage
from dubito.policy.enforcement import Decision, Scored, enforce
from dubito.policy.options import Options
from dubito.policy.policy import Policy
from dubito.server.client import JSON
from dubito.server.escalating import ask_stronger, stronger_trial
from dubito.server.report_headers import report_headers
from dubito.server.stream import interrupted
from dubito.server.trial import UNREADABLE, ScoredRequest
from dubito.server.whole import BufferedReply, pass_failure, read_whole
from dubito.upstream.primary import call_primary
from dubito.wire.errors import error_object
from dubito.wire.objects import encode
from dubito.wire.rewritten import rewritten_body, rewritten_stream
from dubito.workers.offload import offload


async def guard(trial: ScoredRequest, options: Options | None) -> None:
    policy = trial.rule.policy
    trial.start()
    attempt, reading = await call_primary(trial.exchange)
    if attempt.has_failed and not attempt.is_stream:
        if attempt.reply.status == 200:  # Part of an answer may come with such an error.
            raise interrupted("The upstream reported an error in place of its answer.")
        return await pass_failure(trial.visit.client, attempt)
    whole = await read_whole(trial.exchange.request, attempt, reading)
    scored = await _score(trial, whole)
    if policy.action != "escalate":
        return await _reply(trial, whole, await _ruling(policy.action, policy, scored))
    if scored.is_flagged:
        try:
            return await _escalate(trial, scored, options)
        except Unavailable as error:
            scored = _noting(scored, error.skipped, trial.exchange.budget.usage)
    return await _reply(trial, whole, await _ruling(policy.if_still_flagged, policy, scored))


async def _escalate(first: ScoredRequest, flagged: Scored, options: Options | None) -> None:
    policy = first.rule.policy
    with stronger_trial(first, options) as trial:
        whole = await ask_stronger(trial)
        # The first answer stays on record, since a random draw of answers must include those that failed.
        passed_over = replace(enforce("block", policy, flagged).report, action="escalate", usage=Usage())
        first.enter(passed_over, is_withheld=True)
        ruling = await _ruling(policy.if_still_flagged, policy, await _score(trial, whole))
        if not ruling.is_withheld:
            ruling = replace(ruling, report=_escalated(ruling.report))
        await _reply(trial, whole, ruling)


async def _score(trial: ScoredRequest, whole: BufferedReply) -> Scored:
    if whole.output is None:
        return Scored(trial.scoring.prompt, (), trial.scoring.unscored("failed", UNREADABLE))
    return await trial.score(whole.output)


async def _ruling(action: str, policy: Policy, scored: Scored) -> Decision:
    return await offload(
        sum(answer.size for answer in scored.answers), lambda: enforce(action, policy, scored)
    )


async def _reply(trial: ScoredRequest, whole: BufferedReply, ruling: Decision) -> None:
    client, request, report = trial.visit.client, trial.exchange.request, ruling.report
    await trial.enter(report, ruling.is_withheld)
    if ruling.error:
        body = encode({"error": error_object(ruling.error), "uncertainty": report})
        return await client.reply(422, [JSON, (b"x-should-retry", b"false"), *report_headers(report)], body)
    if ruling.texts and whole.output:
        rewritten = rewritten_stream if whole.is_stream else rewritten_body
        body = rewritten(request, whole.output, ruling.texts, report)
    else:
        body = whole.with_report(report)
    return await client.reply(200, [*whole.headers, *report_headers(report)], body)


def _noting(scored: Scored, why: Skipped, usage: Usage) -> Scored:
    def noted(report: Report) -> Report:
        choices = tuple(map(noted, report.choices)) if report.choices else UNSET
        return replace(report, skipped=report.skipped | {"escalation": why}, choices=choices)

    own = replace(noted(scored.own), usage=replace(usage, samples=scored.own.usage.samples))
    return replace(scored, own=own, asked=scored.asked and noted(scored.asked))


def _escalated(report: Report) -> Report:
    choices = tuple(map(_escalated, report.choices)) if report.choices else UNSET
    return replace(report, action="escalate", choices=choices)
