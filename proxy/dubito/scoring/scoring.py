"""Score one request: draw samples beside the client's call, then gather evidence under the deadline."""

import asyncio
from collections.abc import Sequence
from functools import partial
from types import TracebackType
from typing import Self

from msgspec import UNSET
from msgspec.structs import astuple, replace

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import Claims, Samples
from dubito.core.generation import Generation, Prompt, Span
from dubito.core.judging import Judge
from dubito.core.records import Observation
from dubito.core.report import Report, Status, Usage, new_report_id
from dubito.core.sources import NO_ACCESS, Access, AuxiliaryModel, Probe, Sampler
from dubito.explain import Explainer
from dubito.policy.plan import Plan
from dubito.scoring.assessment import ASSERT_NOTHING, explained_claims
from dubito.scoring.atomic import atomic_claims
from dubito.scoring.calibrated import calibrated
from dubito.scoring.examining import Examined, Given, examine
from dubito.scoring.judging import WatchedJudge
from dubito.scoring.observing import observe
from dubito.scoring.parts import Engine
from dubito.scoring.stopping import samples_to_add
from dubito.scoring.white_box import rescored
from dubito.workers.failures import log_failure
from dubito.workers.offload import offload

NONE_PLANNED = Skipped("not_requested", "no samples were asked for")
SHED = Skipped("overloaded", "Dubito is overloaded, so this was shed")
_LATE_SAMPLES = Skipped("deadline", "the deadline passed before all samples came")
_NO_CALLS = Skipped("not_requested", "no call to the upstream is made for this answer")
_NO_ANSWER = Skipped("no_answer", "the upstream's reply holds no answer")


class Scoring:
    """Entering starts the first samples, and leaving cancels whatever is still under way."""

    def __init__(
        self,
        engine: Engine,
        prompt: Prompt,
        plan: Plan,
        sampler: Sampler,
        access: Access = NO_ACCESS,
        shed: frozenset[str] = frozenset(),
        caller: str = "",
    ) -> None:
        """`shed` names what there is no capacity for: `judge`, `samples`."""
        self.id = new_report_id()
        self.prompt = prompt
        self.seen: Observation | None = None
        """What a calibration reads of the first answer, once it is scored."""
        self.first: tuple[Generation, Report] | None = None
        """That answer and its report."""
        self._caller = caller
        self._engine = engine
        self._plan = plan.with_labels(prompt.labels) if prompt.labels and not plan.labels else plan
        self._in_one_round = plan.first_samples < plan.max_samples and sampler.is_round_costly
        self._sampler = sampler
        self._access = access
        self._probe = SHED if "samples" in shed else access.probe or _NO_CALLS
        self._shed = shed
        self._drawing: asyncio.Task[None] | None = None
        self._shortfall: Skipped | None = None
        self._splits: dict[str, tuple[Claims | None, Skipped | None]] = {}
        """By the answer's text: its atomic claims, and why any sentences were left whole."""

    def __enter__(self) -> Self:
        if self._plan.max_samples and "samples" in self._shed:
            self._shortfall = SHED
        elif self._plan.max_samples and not self._plan.samples_wait:
            count = self._plan.max_samples if self._in_one_round else self._plan.first_samples
            self._drawing = asyncio.create_task(self._draw(count))
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if self._drawing:
            self._drawing.cancel()

    async def report(self, answers: Sequence[Generation]) -> Report:
        """Call it when the client's own call has ended. It never fails: the answer must go out regardless."""
        if not answers:
            return self.unscored("skipped", _NO_ANSWER)
        deadline = asyncio.get_running_loop().time() + self._plan.deadline_seconds
        try:
            if self._plan.max_samples and not self._shortfall:
                await self._finish_sampling(await self._rescored(answers, deadline), deadline)
            # Again, as only the samples may have shown which server it is. No call is made twice.
            answers = await self._rescored(answers, deadline)
            if self._plan.splits_sentences and self._access.consultant:
                for answer in answers:
                    await self._split(answer, self._access.consultant, deadline)
            scored = [await self._scored(answer, deadline) for answer in answers]
            first = await self._explained(answers[0], scored[0][0], deadline)
        except Exception as error:  # noqa: BLE001 - a fault in scoring must not cost the client its answer
            log_failure("Scoring", error)
            return self.unscored("failed", Skipped("internal_error", "scoring failed: see Dubito's log"))
        self.seen = scored[0][1]
        choices = (first, *(report for report, _ in scored[1:])) if len(scored) > 1 else UNSET
        self.first = answers[0], replace(first, usage=self._usage())
        return replace(self.first[1], choices=choices)

    def unscored(self, status: Status, why: Skipped | None = None) -> Report:
        skipped = {"score": why} if why else {}
        usage = self._usage()
        return Report(id=self.id, status=status, threshold=self._plan.threshold, skipped=skipped, usage=usage)

    def _usage(self) -> Usage:
        return replace((self._access.consultant or self._sampler).usage, samples=len(self._sampler.samples))

    async def _rescored(self, answers: Sequence[Generation], deadline: float) -> Sequence[Generation]:
        probe = self._probe
        if isinstance(probe, Skipped) or not (self._plan.rescores and probe.can_force):
            return answers
        if probe.hides_reasoning(answers):  # Without it, any answer would look unlikely.
            return answers
        halfway = (asyncio.get_running_loop().time() + deadline) / 2  # The rest is for the samples.
        return [await rescored(answer, self.prompt, probe, halfway) for answer in answers]

    async def _draw(self, count: int) -> None:
        try:
            await self._sampler.draw(count)
            self._shortfall = None
        except Unavailable as error:
            self._shortfall = error.skipped

    async def _finish_sampling(self, answers: Sequence[Generation], deadline: float) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                if self._drawing and not self._drawing.done():
                    if not await self._assert_anything(answers, deadline):
                        return
                    await self._drawing
                if self._shortfall and self._shortfall.code == "truncated":
                    # The answer's length is known now, so samples that were cut short get more room.
                    await self._draw(self._plan.first_samples - len(self._sampler.samples))
                while not self._shortfall and (count := await self._samples_to_add(answers, deadline)) > 0:
                    await self._draw(count)
        except TimeoutError:
            self._shortfall = _LATE_SAMPLES

    async def _assert_anything(self, answers: Sequence[Generation], deadline: float) -> bool:
        """There is no point in waiting for samples of a refusal or a poem."""
        reports = [await self._glance(answer, self._plan.bare(), deadline) for answer in answers]
        return any(report.kind not in ASSERT_NOTHING for report in reports)

    async def _samples_to_add(self, answers: Sequence[Generation], deadline: float) -> int:
        plan, drawn = self._plan, len(self._sampler.samples)
        if drawn >= plan.max_samples:
            return 0
        if drawn and plan.explaining and not plan.calibration and isinstance(answers[0].tokens, Skipped):
            return plan.max_samples - drawn  # Three tosses of a coin agree too often to rule out doubt.
        reports = [await self._glance(answer, plan, deadline) for answer in answers]
        scores = [report.score for report in reports if report.kind not in ASSERT_NOTHING]
        count = max((samples_to_add(plan, score, drawn) for score in scores), default=0)
        return plan.max_samples - drawn if count and self._in_one_round else count

    async def _split(self, answer: Generation, consultant: AuxiliaryModel, deadline: float) -> None:
        found = (await self._glance(answer, self._plan.bare(), deadline)).claims
        if found and answer.text not in self._splits:
            sentences = [Span(claim.start, claim.end) for claim in found]
            self._splits[answer.text] = (
                (None, SHED)
                if "samples" in self._shed
                else await atomic_claims(consultant, self.prompt, answer.text, sentences, deadline)
            )

    async def _glance(self, answer: Generation, plan: Plan, deadline: float) -> Report:
        """By words alone, and with no call."""
        return (await self._assess(answer, self._engine.judges.lexical, deadline, plan, _NO_CALLS)).report

    async def _scored(self, answer: Generation, deadline: float) -> tuple[Report, Observation | None]:
        engine, plan, prompt = self._engine, self._plan, self.prompt
        report, evidence, judge = astuple(await self._judged(answer, deadline))
        is_own_model = judge == engine.judges.lexical.name or not engine.judge_model
        named = judge if is_own_model else f"{judge}:{engine.judge_model}"
        seen = observe(report, evidence, plan, engine.rules, named, self._in_one_round, prompt)
        explain = partial(explained_claims, answer, evidence, report, judge, engine.fusion)
        return await offload(answer.size, lambda: calibrated(report, seen, plan, explain)), seen

    async def _judged(self, answer: Generation, deadline: float) -> Examined:
        lexical = self._engine.judges.lexical
        if not self._sampler.samples and self._plan.context is False:
            return await self._assess(answer, lexical, deadline, self._plan, self._probe)
        judge, failure = self._engine.judge_of(
            self.prompt, answer.text, self._access.consultant, self._caller
        )
        if judge is not lexical and "judge" in self._shed:
            failure = SHED
        elif judge is not lexical:
            watched = WatchedJudge(judge)
            assessed = await self._assess(answer, watched, deadline, self._plan, self._probe)
            if not (failure := watched.failure):
                return assessed
        return await self._assess(answer, lexical, deadline, self._plan, self._probe, failure)

    async def _assess(
        self,
        answer: Generation,
        judge: Judge,
        deadline: float,
        plan: Plan,
        probe: Probe | Skipped,
        judge_failure: Skipped | None = None,
    ) -> Examined:
        samples = tuple(self._sampler.samples) if plan.max_samples else ()
        drawn = Samples(samples) if samples else self._shortfall or NONE_PLANNED
        atoms, unsplit = self._splits.get(answer.text, (None, None))
        lacking = (("samples", self._shortfall), ("judge", judge_failure), ("claims", unsplit))
        shortfalls = {name: why for name, why in lacking if why}
        given = Given(self.prompt, answer, drawn, atoms, judge, probe, plan, shortfalls)
        return await examine(self.id, given, self._engine, deadline)

    async def _explained(self, answer: Generation, report: Report, deadline: float) -> Report:
        plan, access, engine = self._plan, self._access, self._engine
        if plan.explaining is None:
            return report
        if "samples" in self._shed or not (access.varier and access.clarifier):
            why = SHED if "samples" in self._shed else _NO_CALLS
            return replace(report, skipped=report.skipped | {"explanation": why})
        judge, _ = engine.judge_of(self.prompt, answer.text, access.consultant, self._caller)
        judges = (*(() if "judge" in self._shed else (judge,)), engine.judges.lexical)
        helpers = access.varier, access.clarifier, judges, engine.registry
        return await Explainer(
            self.prompt, answer, report, plan, plan.explaining, *helpers, deadline
        ).explained()
