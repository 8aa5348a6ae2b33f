"""One answer's way to its report: the call that gets it, its samples and scoring, and the record of it."""

import contextlib
import copy
import math
import time
from collections.abc import Awaitable, Sequence
from typing import Self

from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.generation import Generation
from dubito.core.report import Claim, Report, Status, Usage
from dubito.explain.explainer import explained
from dubito.policy.enforcement import ScoredReply
from dubito.policy.options import Options
from dubito.policy.plan import Plan
from dubito.policy.release import Settled, is_by_context, settled
from dubito.scoring.pipeline import Assessment, Scoring
from dubito.server.context import RequestContext
from dubito.server.policies import CompiledPolicy
from dubito.server.recording import record_report
from dubito.text.conclusion import stressed_conclusion
from dubito.upstream.exchange import Exchange, PrimaryReply, call_primary
from dubito.upstream.pool import SamplePool
from dubito.upstream.witnesses import Witnesses
from dubito.wire.api import Output, tokens_of
from dubito.workers.disconnect import unless_disconnected

_LEFT_OUT = Skipped("not_requested", "the policy's sample_rate left this request out")


class ScoredRequest:
    """One request being answered and scored. As a context manager, it cancels unfinished calls on exit."""

    def __init__(
        self,
        context: RequestContext,
        compiled: CompiledPolicy,
        options: Options | None,
        plans: tuple[Plan, Plan | None],
        exchange: Exchange,
        shed: frozenset[str],
        answered_at: float | None = None,
    ) -> None:
        self.context = context
        self.compiled, self.policy = compiled, compiled.policy
        self.options = options
        self.exchange = exchange
        self.shed = shed
        self.is_observed = self.policy.action == "observe"
        self.is_pending = False
        """Whether the report on record is still the pending one."""
        self.answered_at = answered_at
        """When the client could have had an answer. What follows is the wait that Dubito adds."""
        (plan, self._asked_plan), asked = plans, exchange.request
        is_wanted = self.policy.releases_sentences or (plan.live_claims and self.policy.action == "annotate")
        is_prose = not (asked.prompt.wants_json or asked.prompt.labels or plan.labels)
        self.is_live = is_wanted and asked.stream and asked.choices == 1 and is_prose
        """Whether its answer is scored while it is being written."""
        self._plan = replace(plan, is_live=True) if self.is_live else plan
        self._by_callers_context: Scoring | None = None
        self._pool = SamplePool(exchange, self._plan, context.services.samples)
        self._witnesses = Witnesses(
            context.caller,
            exchange.request,
            exchange.budget,
            context.services.samples,
            exchange,
            context.model,
        )
        self._access = compiled.access(
            context.caller, exchange.target.model, exchange.budget, exchange, context.model
        )
        self._assessment: Assessment | None = None
        self._answer_usage: Usage | None = None
        self._under_way = contextlib.ExitStack()
        self._scoring = self._scoring_by(self._plan)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._under_way.close()

    @property
    def reach(self) -> float:
        """How many characters its samples have all come to."""
        return self._scoring.sampling.reach

    def afresh(self) -> "ScoredRequest":
        """Return the request again, for an answer that is scored on new samples, and is not calibrated."""
        self._pool.set_aside()
        self._witnesses.set_aside()
        other = copy.copy(self)
        other._answer_usage = None
        other._plan = replace(self._plan, calibration=None, explaining=None)
        other._asked_plan = self._asked_plan and replace(self._asked_plan, calibration=None)
        other._under_way, other._scoring = contextlib.ExitStack(), other._scoring_by(other._plan)
        return other

    async def call(self, exchange: Exchange | None = None) -> PrimaryReply:
        """Ask the model. The first samples are drawn beside that call, unless the policy only observes."""
        if self.is_observed:
            return await unless_disconnected(self.context.client.receive, call_primary(self.exchange))
        self._under_way.enter_context(self._scoring)
        return await call_primary(exchange or self.exchange)

    async def score(self, output: Output | Skipped) -> ScoredReply:
        """Score the model's output, or report why there is none."""
        if isinstance(output, Skipped):
            return ScoredReply(self._scoring.prompt, (), self.unscored("failed", output))
        self._note_answer(output)
        answers = self.exchange.conclude(output)
        if self.is_observed:  # Its samples start only now, when they know the answer's length.
            self._under_way.enter_context(self._scoring)
        self._assessment = await assess(self._scoring, answers)
        own = self._assessment.report
        self.context.services.recent_scores.add(self._plan, own)
        if not self._plan.makes_extra_calls:
            own = replace(own, skipped={"samples": _LEFT_OUT} | own.skipped, usage=self._access.usage)
        scored = ScoredReply(self._scoring.prompt, answers, self._labelled(own))
        return await self._with_asked(scored, self._asked_plan) if self._asked_plan else scored

    async def score_start(self, start: Generation, after: int) -> tuple[ScoredReply, Settled]:
        """Score the answer's start on the evidence so far, and say what that settles `after` an offset."""
        scoring, reach = self._scoring, self.reach
        assessment = await scoring.score([start], is_start=True)
        self._assessment = (
            self._assessment if self.exchange.answered.is_set() else replace(assessment, seen=None)
        )
        scored = ScoredReply(scoring.prompt, [start], assessment.report)
        is_strict, passes_unscored = self._plan.has_strict_context, self.policy.on_unscored != "block"
        found = settled(scored, after, reach, is_strict, False, passes_unscored)
        if found.needs and reach == math.inf and not self.exchange.answered.is_set():
            # Samples that work towards a conclusion take other steps, and only conclusions are compared.
            if any(stressed_conclusion(sample.text) for sample in self._pool.samples):
                found = found._replace(needs=None)
            elif not scoring.draw_more(assessment):
                found = settled(scored, after, reach, is_strict, True, passes_unscored)
        elif found.needs and reach == math.inf:
            found = found._replace(needs=None)
        return scored.flagging(await self._flagged_by_callers_context(start)), found

    async def stop(self, start: ScoredReply, why: Skipped) -> ScoredReply:
        """End its calls, and return the start of the answer as all that there is to report on."""
        self._note_answer(Output(start.answers, None))
        await self._scoring.sampling.stop()
        own = replace(start.own.skipping(claims=why), status="partial", usage=self._scoring.usage)
        return replace(start, own=own)

    async def with_its_flags(self, other: ScoredReply) -> ScoredReply:
        """Add the flags that this request's samples give to another answer. None is drawn for that."""
        if other.is_flagged or not self._scoring.sampling.total:
            return other
        report = (await self._scoring.score(other.answers[:1], is_start=True)).report
        if any(field.flagged for field in report.fields or ()):
            return replace(other, own=replace(report, id=other.own.id))
        return other.flagging([claim for claim in report.claims if claim.flagged])

    def unscored(self, status: Status, why: Skipped | None = None) -> Report:
        """Return its report without a score."""
        return self._labelled(self._scoring.unscored(status, why))

    def record(self, report: Report, is_withheld: bool = False) -> Awaitable[object]:
        """Store and count its report. Await the result before the caller can learn of the report."""
        self.is_pending = report.status == "pending"
        waited = time.monotonic() - self.answered_at if self.answered_at and not self.is_observed else 0
        policy, prompt = self.compiled.name, self._scoring.prompt
        return record_report(
            self.context, policy, prompt, self._assessment, report, waited, is_withheld, self._answer_usage
        )

    def _note_answer(self, output: Output) -> None:
        """A second answer is no call of the client's own, and is on the budget's bill."""
        if self.answered_at is None:
            exchange, self.answered_at = self.exchange, time.monotonic()
            tokens = tokens_of(output, exchange.prompt_tokens or 0)
            cost = exchange.budget.cost(exchange.target, tokens)
            self._answer_usage = Usage(0, 1, tokens.prompt, tokens.completion, cost)

    def _labelled(self, report: Report) -> Report:
        return replace(report, action="observe") if self.is_observed else report

    async def _flagged_by_callers_context(self, start: Generation) -> list[Claim]:
        if (plan := self._asked_plan) is None or plan.context == self._plan.context:
            return []
        self._by_callers_context = self._by_callers_context or self._scoring_by(plan, self._scoring.id)
        claims = (await self._by_callers_context.score([start], is_start=True)).report.claims
        return [claim for claim in claims if claim.flagged and is_by_context(claim, plan.has_strict_context)]

    async def _with_asked(self, scored: ScoredReply, plan: Plan) -> ScoredReply:
        """Score again as the caller asked, last, so that it cannot use up the policy's budget or time."""
        with self._scoring_by(plan, self._scoring.id) as scoring:
            asked = (await assess(scoring, scored.answers)).report
        usage = replace(asked.usage, samples=max(asked.usage.samples, scored.own.usage.samples))
        return replace(scored, own=replace(scored.own, usage=usage), asked=asked)

    def _scoring_by(self, plan: Plan, report_id: str | None = None) -> Scoring:
        return Scoring(
            self.compiled.engine,
            self.exchange.request.prompt,
            plan,
            self._pool.sampler(),
            self._access if plan.makes_extra_calls else None,
            self.shed,
            self.context.caller.id,
            report_id,
            self._witnesses.samplers(plan),
        )


async def assess(scoring: Scoring, answers: Sequence[Generation]) -> Assessment:
    """Score answers, and explain the doubt in them if the plan asks for that."""
    return await explained(scoring, await scoring.score(answers))
