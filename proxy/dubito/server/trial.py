"""One answer's way to its report: the call that gets it, and the samples and scoring beside that."""

import contextlib
import time
from collections.abc import Awaitable, Sequence
from typing import Self

from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.generation import Generation
from dubito.core.report import Report
from dubito.explain.explainer import explained
from dubito.policy.enforcement import Scored
from dubito.policy.plan import Plan
from dubito.scoring.pipeline import Assessment, Scoring
from dubito.server.ledger import enter
from dubito.server.rules import CompiledPolicy
from dubito.server.visit import RequestContext
from dubito.upstream.exchange import Exchange
from dubito.upstream.reuse import PooledSampler, SamplePool
from dubito.wire.api import Output

UNREADABLE = Skipped("unreadable", "the upstream's reply is not in the shape of this API")
_LEFT_OUT = Skipped("not_requested", "the policy's sample_rate left this request out")


class ScoredRequest:
    """Leaving it cancels whatever is still under way."""

    def __init__(
        self,
        visit: RequestContext,
        rule: CompiledPolicy,
        plans: tuple[Plan, Plan | None],
        exchange: Exchange,
        shed: frozenset[str],
    ) -> None:
        self.visit = visit
        self.rule = rule
        self.exchange = exchange
        self.shed = shed
        self.plan, self.asked_plan = plans
        self.answered_at: float | None = None
        self.assessment: Assessment | None = None
        self._pool = SamplePool(exchange, self.plan, visit.services.samples)
        self._access = rule.access(visit.caller, exchange.request.prompt.model, exchange.budget, exchange)
        self._under_way = contextlib.ExitStack()
        self.scoring = self._scoring(self.plan)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._under_way.close()

    def start(self) -> None:
        """Start the first samples."""
        self._under_way.enter_context(self.scoring)

    async def score(self, output: Output) -> Scored:
        self.answered_at = self.answered_at or time.monotonic()
        answers = self.exchange.conclude(output)
        self.assessment = await explained(self.scoring, await self.scoring.score(answers))
        own = self.assessment.report
        if not self.plan.makes_extra_calls:
            own = replace(own, skipped={"samples": _LEFT_OUT} | own.skipped)
        scored = Scored(self.scoring.prompt, answers, own)
        return await self._with_asked(scored, self.asked_plan, answers) if self.asked_plan else scored

    def enter(self, report: Report, is_withheld: bool = False) -> Awaitable[object]:
        has_waited = self.answered_at is not None and self.rule.policy.action != "observe"
        seconds = time.monotonic() - (self.answered_at or 0) if has_waited else 0
        name = self.rule.name
        return enter(
            self.visit,
            name,
            self.scoring,
            self.assessment,
            report,
            is_withheld=is_withheld,
            waited_seconds=seconds,
        )

    async def _with_asked(self, scored: Scored, plan: Plan, answers: Sequence[Generation]) -> Scored:
        """After the policy's own scoring, so that what a caller asks for cannot use up its budget or time."""
        with self._scoring(plan) as scoring:
            asked = (await explained(scoring, await scoring.score(answers))).report
        usage = replace(asked.usage, samples=max(asked.usage.samples, scored.own.usage.samples))
        return replace(scored, own=replace(scored.own, usage=usage), asked=asked)

    def _scoring(self, plan: Plan) -> Scoring:
        prompt, sampler = self.exchange.request.prompt, PooledSampler(self._pool)
        access = self._access if plan.makes_extra_calls else None
        scoring = Scoring(self.rule.engine, prompt, plan, sampler, access, self.shed, self.visit.caller.id)
        if plan is not self.plan:
            scoring.id = self.scoring.id
        return scoring
