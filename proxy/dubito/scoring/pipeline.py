"""Score one request: draw samples beside the client's call, then gather evidence under the deadline."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Self

from msgspec import UNSET, Struct
from msgspec.structs import replace

from dubito.answers.logprobs import TeacherForcing
from dubito.calibration.fusion import Fusion
from dubito.claims.reference import Reference
from dubito.claims.samples import ClaimSupport
from dubito.claims.second_opinion import Reviewer
from dubito.claims.triage import Sentences
from dubito.claims.verifier import Grounding
from dubito.core.errors import SHED, Skipped, Unavailable
from dubito.core.evidence import AnswerWithLogprobs, Context, Evidence, Meanings, Samples, WitnessSamples
from dubito.core.generation import ASSERT_NOTHING, Generation, Prompt, Span
from dubito.core.judging import ClaimReader, Judge, Reading
from dubito.core.records import Observation
from dubito.core.report import Report, Status, Usage, new_report_id
from dubito.core.sources import AuxiliaryModel, GivenSamples, ModelAccess, Probe, Sampler
from dubito.policy.options import AUTO
from dubito.policy.plan import Plan
from dubito.scoring.calibrated import calibrated, observe
from dubito.scoring.context import context_evidence, passages_of
from dubito.scoring.engine import Engine, WatchedJudge, WatchedReader, is_all_english
from dubito.scoring.graph import EvidenceGraph, estimate, grace_for
from dubito.scoring.registry import Node
from dubito.scoring.report import REPORT_NEEDS, build_report, in_served_text, score_answer
from dubito.scoring.sampling import Sampling, Standing
from dubito.text.final_answer import FinalAnswer
from dubito.witnesses.testimony import Testimony
from dubito.workers.failures import log_failure
from dubito.workers.offload import CallerQueue, Share, backlog_seconds, offload, take_turn

NO_CALLS = Skipped("not_requested", "no call to the upstream is made for this answer")
_NO_ANSWER = Skipped("no_answer", "the upstream's reply holds no answer")
_NOTHING_TO_PROBE = Skipped("asserts_nothing", "the answer has no text that asserts anything")
_LEFT_TO_RULES = Skipped("language", "the word rules found no English claim for the verifier")
_BACKLOG = Skipped("overloaded", "Dubito is overloaded, and could not begin to score this by its deadline")
_TOO_LATE = Skipped("deadline", "the deadline passed before the answer was scored")
# Once scoring waits this share of its deadline to begin, extra calls would be paid for and hardly used.
_SHED_AT = 0.5
_ASKED_CHARACTERS = 200
_BUSY = Skipped("overloaded", "max_forced_calls are under way, so signals that nobody named were shed")


class Assessment(Struct, frozen=True):
    """A request's report, with what the store and the explanation need of its first answer."""

    report: Report
    seen: Observation | None = None
    """What a calibration reads of that answer."""
    answer: Generation | None = None
    evidence: Evidence | None = None
    others: Sequence["Assessment"] = ()
    """Those of the other choices."""


class Scoring:
    """One request being scored. Entering starts its first samples, and leaving cancels unfinished calls."""

    def __init__(
        self,
        engine: Engine,
        prompt: Prompt,
        plan: Plan,
        sampler: Sampler,
        access: ModelAccess | None = None,
        shed: frozenset[str] = frozenset(),
        caller: str = "",
        report_id: str | None = None,
        witnesses: Mapping[str, Sampler] | None = None,
    ) -> None:
        """Without `access`, no call is made but the samplers'. `shed` may name `judge` and `samples`."""
        self.id = report_id or new_report_id()
        self.engine = engine
        self.prompt = prompt
        plan, witnesses = plan.for_model(prompt.model), witnesses or {}
        if plan.context == AUTO and not engine.scorer.has_verifier:
            plan = replace(plan, context=False)
        self.plan = plan.with_labels(prompt.labels) if prompt.labels and not plan.labels else plan
        given = sum(one.size for one in (sampler, *witnesses.values()) if isinstance(one, GivenSamples))
        self._size = sum(map(len, passages_of(prompt, plan))) + given
        """The characters to be read beside the answers, as far as they are known."""
        if backlog_seconds(caller, self._size) > _SHED_AT * plan.deadline_seconds:
            shed |= {"judge"} if isinstance(sampler, GivenSamples) else {"judge", "samples"}
        self.sampling = Sampling(sampler, witnesses, plan, engine.scorer.stopping, "samples" in shed)
        self.access: ModelAccess | Skipped = SHED if "samples" in shed else access or NO_CALLS
        """The models for every extra call but the judge's, or why none is made."""
        self._access = access
        self._is_judge_shed = "judge" in shed
        self._caller = caller
        self._share = Share()
        self._shared: dict[type, object] = {}
        self._reading_ahead: asyncio.Task[None] | None = None
        self.readings: dict[object, Reading] = {}

    def __enter__(self) -> Self:
        with self._share.applied():  # Under load, samples are read only once their request's turn has come.
            self.sampling.start()
            if self.plan.is_live and self._size:
                self._reading_ahead = asyncio.create_task(self._read_ahead())
        return self

    def __exit__(self, *_: object) -> None:
        self.sampling.cancel()
        if self._reading_ahead:
            self._reading_ahead.cancel()

    @property
    def usage(self) -> Usage:
        """What the request's extra calls have cost so far."""
        return replace(self._access.usage if self._access else Usage(), samples=self.sampling.total)

    async def score(self, answers: Sequence[Generation], is_start: bool = False) -> Assessment:
        """Score the choices of the client's own call. It never fails: the answer must go out regardless.

        The start of an answer is scored on the samples as they stand, and only for its claims.
        """
        if not answers:
            return Assessment(self.unscored("skipped", _NO_ANSWER))
        size = self._size + sum(answer.size for answer in answers)
        try:
            with self._share.queued(self._caller, size) as lane:
                first, *others = await self._assess_in_time(answers, lane, size, is_start)
        except Exception as error:  # noqa: BLE001 - a fault in scoring must not cost the client its answer
            log_failure("Scoring", error)
            failed = Skipped("internal_error", "scoring failed: see Dubito's log")
            return Assessment(self.unscored("failed", failed))
        reports = (first.report, *(other.report for other in others)) if others else UNSET
        return replace(first, report=replace(first.report, usage=self.usage, choices=reports), others=others)

    def draw_more(self, start: Assessment) -> bool:
        """Begin the round that an answer's start calls for, and say whether there is one."""
        testimony = start.evidence.find(Testimony) if start.evidence else None
        standing = Standing(start.report.score, testimony.lone_dissenter if testimony else None)
        if more := self.sampling.next_round([standing]) if self.sampling.may_go_on else {}:
            self.sampling.begin(more)
        return bool(more)

    def unscored(self, status: Status, why: Skipped | None = None) -> Report:
        """Return a report with no score."""
        return Report(
            id=self.id,
            status=status,
            threshold=self.plan.threshold,
            scorer=self.engine.scorer.version,
            skipped={"score": why} if why else {},
            usage=self.usage,
        )

    def judge_of(self, answer: Generation) -> tuple[Judge, Skipped | None]:
        """Return the judge for an answer, and the reason if it is a lesser one than the policy asks for."""
        lexical = self.engine.judges.lexical
        judge, why = self.engine.judge_of(self.prompt, answer.text, self._access, self._caller)
        return (lexical, SHED) if self._is_judge_shed and judge is not lexical else (judge, why)

    def reader_of(self, answer: Generation) -> tuple[ClaimReader | None, Skipped | None]:
        """Return the verifier for an answer, or else the reason if the policy asks for it."""
        reader, why = self.engine.reader_of(answer.text)
        return (None, SHED) if reader and self._is_judge_shed else (reader, why)

    async def _assess_in_time(
        self, answers: Sequence[Generation], lane: CallerQueue, size: int, is_start: bool
    ) -> list[Assessment]:
        """Shed what cannot even begin by the deadline, and leave unscored what is not done soon after it."""
        now, seconds = asyncio.get_running_loop().time, self.plan.deadline_seconds
        began, grace = now(), grace_for(seconds)
        deadline, done, why = began + seconds, [], _BACKLOG
        with contextlib.ExitStack() as stack, contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(began + max(seconds, grace)) as limit:
                try:
                    await take_turn()
                finally:
                    lane.waited_seconds = now() - began
                # One grace for the providers, and one to report on what they found.
                limit.reschedule(deadline + 2 * grace)
                why = _TOO_LATE
                given, finals = await offload(size, lambda: (self._given(), list(map(FinalAnswer, answers))))
                choices = [_Choice(self, final, answers, given, deadline, is_start) for final in finals]
                for choice in choices:
                    stack.callback(choice.graph.close)
                if not is_start:
                    await self._sample(choices, deadline)
                for choice in choices:
                    done.append(await choice.assess())
        status: Status = "skipped" if why is _BACKLOG else "partial"
        return done + [Assessment(self.unscored(status, why)) for _ in answers[len(done) :]]

    async def _read_ahead(self) -> None:
        """Have the verifier read what bears on the request, which is most of a first claim's time."""
        reference = (await offload(self._size, self._given)).get(Reference)
        asked = self.prompt.request[-_ASKED_CHARACTERS:]
        if isinstance(reference, Reference) and (reader := self.reader_of(Generation(asked))[0]):
            with contextlib.suppress(Unavailable):
                await reader.read("", reference.passages, asked, [Span(0, len(asked))] if asked else [])

    def _given(self) -> dict[type, object]:
        """The evidence that all choices share, so that a context is indexed once."""
        self._shared = self._shared or {
            Prompt: self.prompt,
            Plan: self.plan,
            Fusion: self.engine.scorer.fusion,
            Judge: self.engine.judges.lexical,
            **context_evidence(self.prompt, self.plan),
        }
        return self._shared

    async def _sample(self, choices: Sequence["_Choice"], deadline: float) -> None:
        sampling = self.sampling
        # Choices are assessed in turn, so one's slow provider must not keep the next one's from starting.
        for choice in choices if self.plan.draws or len(choices) > 1 else ():
            await take_turn()
            choice.start_early()
        if not self.plan.draws:
            return
        if not (asserting := [choice for choice in choices if await choice.asserts_anything()]):
            sampling.cancel()  # There is no point in waiting, or paying, for samples of a refusal or a poem.
            return
        await sampling.finish_round(deadline)
        while sampling.may_go_on and (
            more := sampling.next_round([await one.standing() for one in asserting])
        ):
            await sampling.draw(more, deadline)


class _Choice:
    """One answer of the request, and the evidence on it."""

    def __init__(
        self,
        scoring: Scoring,
        final: FinalAnswer,
        answers: Sequence[Generation],
        given: dict[type, object],
        deadline: float,
        is_start: bool,
    ) -> None:
        self.graph = EvidenceGraph(scoring.engine.registry, {**given, Generation: final.generation}, deadline)
        self._scoring = scoring
        self._final = final
        self._answer = final.generation
        self._answers = answers
        self._deadline = deadline
        self._is_start = is_start
        self._registry = registry = scoring.engine.registry
        self._score_needs = (*REPORT_NEEDS, *registry.score_needs)

    def start_early(self) -> None:
        """Start the providers that need nothing that is yet to come, so that they run beside the samples."""
        plan = self._scoring.plan
        self._refresh()
        to_come = (
            Samples,
            WitnessSamples,
            Judge,
            ClaimReader,
            Reviewer,
            Probe,
            *((AuxiliaryModel,) if plan.splits_sentences else ()),
        )
        self.graph.start((*self._score_needs, *self._registry.needs_of(plan.signals)), without=to_come)

    async def asserts_anything(self) -> bool:
        sentences = (await self.graph.gather((Sentences,))).find(Sentences)
        return sentences is None or sentences.kind not in ASSERT_NOTHING

    async def standing(self) -> Standing:
        """Return where it stands by a provisional score, from the word rules and no model's verdict."""
        plan, sampling = self._scoring.plan, self._scoring.sampling
        self._refresh()
        evidence = await self.graph.gather(self._score_needs)
        logprobs = evidence.find(AnswerWithLogprobs)
        lacks_logprobs = logprobs is None or isinstance(logprobs.answer.tokens, Skipped)
        grounding, testimony = evidence.find(Grounding), evidence.find(Testimony)
        if sampling.drawn:  # Three tosses of a coin agree too often to rule out doubt.
            needs_samples = bool(plan.explaining) and not plan.calibration and lacks_logprobs
        else:  # What the sources lack is flagged only until samples repeat it.
            needs_samples = grounding is not None and any(one.need == "expected" for one in grounding.items)

        def provisional() -> Standing:
            table = estimate(self._registry.score_inputs, evidence)
            score = score_answer(evidence, table, self._scoring.engine.scorer, plan.threshold).score
            dissenter = testimony.lone_dissenter if testimony else None
            return Standing(None if score is None or needs_samples else round(score, 4), dissenter)

        return await offload(self.graph.characters, provisional)

    async def assess(self) -> Assessment:
        """Gather all that the plan asks for, and report on it."""
        scoring, plan, access = self._scoring, self._scoring.plan, self._scoring.access
        self._refresh()
        if self._is_start:
            plan = replace(plan, signals=(), white_box=(), calibration=None)
        elif plan.splits_sentences:
            self.graph.give({AuxiliaryModel: access if isinstance(access, Skipped) else access.auxiliary})
        reviewer = None
        if plan.second_opinion:
            model = access if isinstance(access, Skipped) else access.reviewer(plan.second_opinion)
            self.graph.give(
                {Reviewer: (reviewer := Reviewer(model, plan.stopping_threshold, self._deadline))}
            )
        judge_failure = await self._gather_with_judge()
        plan = plan if self._is_start else await self._gather_with_probe()
        estimators = await self.graph.estimated_apart(self._registry.estimators_for(plan.all_signals))
        uncompared = self._late(Meanings, ClaimSupport) if scoring.sampling.drawn else None
        lacking = {
            "samples": scoring.sampling.shortfall or uncompared,
            "witnesses": scoring.sampling.witness_shortfall or self._late(Testimony),
            "judge": judge_failure,
            "context": self._late(Grounding) if self.graph.evidence.find(Context) else None,
            "second_opinion": reviewer.shortfall if reviewer else None,
        }
        shortfalls = {name: why for name, why in lacking.items() if why}
        return await offload(self.graph.characters, partial(self._assessment, plan, estimators, shortfalls))

    def _late(self, *kinds: type) -> Skipped | None:
        """Say that the deadline cut off one of these pieces, if it did: the score then rests on less."""
        absent = map(self.graph.evidence.why_absent, kinds)
        return next((why for why in absent if why and why.code == "deadline"), None)

    def _refresh(self) -> None:
        """Give the graph the samples so far. They may also have been the first to show which server it is."""
        sampling = self._scoring.sampling
        given: dict[type, object] = {
            Samples: sampling.samples(self._is_start),
            WitnessSamples: sampling.witness_samples(self._is_start),
        }
        if (
            isinstance(self._answer.tokens, Skipped)
            and self._scoring.plan.rescores
            and not (self._answer.unchecked or self._is_start)
        ):
            probe = self._probe()
            # Without its hidden reasoning, any answer would look unlikely.
            if (
                not isinstance(probe, Skipped)
                and probe.can_force
                and not probe.hides_reasoning(self._answers)
            ):
                given[TeacherForcing] = TeacherForcing(probe)
        self.graph.give(given)

    def _probe(self) -> Probe | Skipped:
        access = self._scoring.access
        return access if isinstance(access, Skipped) else access.probe or NO_CALLS

    async def _gather_with_judge(self) -> Skipped | None:
        """Gather what needs no probe. Return why the word rules judged in place of a model, if they did."""
        scoring, lexical = self._scoring, self._scoring.engine.judges.lexical
        is_compared = self.graph.evidence.find(Context) is not None or scoring.sampling.total
        judge, failure = scoring.judge_of(self._answer) if is_compared else (lexical, None)
        is_grounded = await self._has_claims_to_verify()
        reader, unread = scoring.reader_of(self._answer) if is_grounded else (None, None)
        watched_judge = None if judge is lexical else WatchedJudge(judge, self._deadline)
        watched_reader = WatchedReader(reader, self._deadline, scoring.readings) if reader else None
        if watched_reader:
            self.graph.give({ClaimReader: watched_reader})
        await self._gather(watched_judge or lexical)
        failure = watched_judge.failure if watched_judge else failure
        if watched_reader and (unread := watched_reader.failure):
            self.graph.give({ClaimReader: unread})
        if any(model and model.failure for model in (watched_judge, watched_reader)):
            await self._gather(lexical)
        if watched_reader and not (
            unread or watched_reader.has_read or is_all_english(scoring.prompt, self._answer.text)
        ):
            self.graph.withdraw(ClaimReader, _LEFT_TO_RULES)  # A bare name or number shows no language.
        return unread or failure

    async def _has_claims_to_verify(self) -> bool:
        reference = self.graph.evidence.find(Reference)
        if reference is None or (reference.sources and reference.sources.purpose == "details"):
            return False  # Most of a draft is new, so only the exact rules read it.
        sentences = (await self.graph.gather((Sentences,))).find(Sentences)
        return bool(sentences and sentences.spans)

    async def _gather(self, judge: Judge) -> None:
        registry, graph = self._registry, self.graph
        named = () if self._is_start else registry.needs_of(self._scoring.plan.signals, with_probe=False)
        graph.give({Judge: judge})
        await take_turn()
        graph.start(self._score_needs)
        # The judge's time and budget go to the score first, so that naming a signal does not move it.
        graph.start(named, without=(Judge,))
        await graph.gather(self._score_needs)
        await graph.gather(named)

    async def _gather_with_probe(self) -> Plan:
        """Call the served model, last, so as to take no budget or time from the rest.

        It returns the plan without the white-box signals that nobody named, if the server has none.
        """
        plan, registry, graph = self._scoring.plan, self._registry, self.graph
        if registry.probing.isdisjoint(plan.all_signals):
            return plan
        probe = self._probe()
        if isinstance(probe, Skipped) or not probe.is_white_box:
            plan = replace(plan, white_box=())
        sentences = graph.evidence.find(Sentences)
        if not (
            self._answer.text.strip() and sentences and (plan.labels or sentences.kind not in ASSERT_NOTHING)
        ):
            probe = _NOTHING_TO_PROBE
        graph.give({Probe: probe})
        # No reply should stand in a queue for signals that nobody asked for.
        if not isinstance(probe, Skipped) and probe.is_busy and plan.profile != "thorough":
            await graph.gather(registry.needs_of(plan.signals))
            graph.withdraw(Probe, _BUSY)
        await graph.gather(registry.needs_of(plan.all_signals))
        return plan

    def _assessment(
        self, plan: Plan, estimators: Sequence[Node], shortfalls: dict[str, Skipped]
    ) -> Assessment:
        scoring, evidence = self._scoring, self.graph.evidence
        engine = scoring.engine
        table = estimate(estimators, evidence)

        def report_by(plan: Plan) -> Report:
            report = build_report(scoring.id, evidence, table, engine.scorer, plan, shortfalls)
            return in_served_text(report, self._final, evidence)

        report = report_by(plan)
        seen = observe(
            report, evidence, table, engine, scoring.prompt, scoring.plan, scoring.sampling.in_one_round
        )
        report = calibrated(report, seen, plan, lambda: report_by(replace(plan, threshold=0)).claims)
        return Assessment(report, seen, self._final.served, evidence)
