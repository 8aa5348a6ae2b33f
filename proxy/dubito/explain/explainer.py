"""Why the model is unsure: vary the request, and split the entropy of all answers by what was varied."""

import asyncio
import contextlib
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import TypeVar, cast

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.evidence import ComparedTexts, Deadline, Evidence
from dubito.core.explanation import FINDINGS, Explanation, Variation
from dubito.core.generation import ASSERT_NOTHING, Generation
from dubito.core.report import Report
from dubito.core.sources import LEAST_SAMPLES, AnswerLength, AuxiliaryModel, VariantSampler
from dubito.explain import variations
from dubito.explain.causes import VariationResult, cause_of, has_doubt, question_for, summary_of
from dubito.explain.clarifier import follow_ups_for, readings_of
from dubito.explain.entropy import of_pseudo_probabilities, of_samples
from dubito.explain.outcomes import GroupedAnswers, by_labels, by_meaning, pseudo_probabilities
from dubito.explain.variations import Variants
from dubito.policy.options import VARIATIONS
from dubito.policy.plan import ExplanationPlan
from dubito.scoring.pipeline import NO_CALLS, Assessment, Scoring
from dubito.workers.failures import log_failure
from dubito.workers.offload import INLINE_CHARACTERS, offload

T = TypeVar("T")

# For one kind of variation, and for one variant. The papers take ten.
SAMPLES, MOST_EACH = 32, 10
TEMPERATURES = (0.3, 0.7, 1.0, 1.3)
# Long answers all differ, which would hide whether they differ more between variants.
_BE_BRIEF = "Answer in as few words as possible."
_BRIEF_CHARACTERS = 40
_FAILED = Skipped("internal_error", "explaining failed: see Dubito's log")


async def explained(scoring: Scoring, assessment: Assessment) -> Assessment:
    """Add the explanation of the first answer, if the plan asks for one. A failure costs only that."""
    wanted, access, report = scoring.plan.explaining, scoring.access, assessment.report
    if wanted is None or assessment.evidence is None:
        return assessment
    first, *others = report.each_choice()
    if isinstance(access, Skipped) or access.variants is None:
        first = first.skipping(explanation=access if isinstance(access, Skipped) else NO_CALLS)
    else:
        explainer = _Explainer(scoring, assessment.evidence, first, wanted, access.variants, access.clarifier)
        try:
            first = await explainer.explained()
        except Exception as error:  # noqa: BLE001 - the score is finished, and must still go out
            log_failure("Explaining", error)
            first = first.skipping(explanation=_FAILED)
    choices = (first, *others) if others else UNSET
    return replace(assessment, report=replace(first, usage=scoring.usage, choices=choices))


class _Explainer:
    def __init__(
        self,
        scoring: Scoring,
        evidence: Evidence,
        report: Report,
        wanted: ExplanationPlan,
        sampler: VariantSampler,
        clarifier: AuxiliaryModel,
    ) -> None:
        self.scoring = scoring
        self.prompt = scoring.prompt
        self.plan = scoring.plan
        self.answer = cast("Generation", evidence[Generation])
        self.deadline = cast("Deadline", evidence[Deadline]).at
        self.compared = evidence.find(ComparedTexts)
        self.report = report
        self.wanted = wanted
        self.sampler = sampler
        self.clarifier = clarifier

    async def explained(self) -> Report:
        report, named = self.report, self.wanted.named
        if not named and report.kind in ASSERT_NOTHING and not self.plan.labels:
            return report.skipping(explanation=ASSERT_NOTHING[report.kind])
        if not named and not has_doubt(report):
            return replace(
                report, explanation=Explanation(cause="none", summary=FINDINGS["none"], decomposition={})
            )
        names, obstacle = named or VARIATIONS, await self._in_time(self._check())
        outcomes = [obstacle] * len(names) if obstacle else await asyncio.gather(*map(self._tried, names))
        found = dict(zip(names, outcomes, strict=True))
        tried = {name: one for name, one in found.items() if isinstance(one, VariationResult)}
        skipped: dict[str, Skipped] = {
            name: why
            for name, why in found.items()
            if isinstance(why, Skipped) and (named or why.code != "not_requested")
        }
        if not tried:
            return report.skipping(**skipped, explanation=next(iter(skipped.values())))
        cause = cause_of(tried, report)
        explanation = Explanation(
            cause=cause,
            summary=summary_of(cause, tried, report, list(skipped)),
            question=await self._question(tried["clarifications"])
            if cause == "ambiguous_question"
            else UNSET,
            decomposition={name: one.split() for name, one in tried.items()},
        )
        return replace(report.skipping(**skipped), explanation=explanation)

    async def _in_time(self, work: Awaitable[T]) -> T | Skipped:
        try:
            async with asyncio.timeout_at(self.deadline):
                return await work
        except TimeoutError:
            return LATE
        except Unavailable as error:
            return error.skipped

    async def _check(self) -> None:
        if self.wanted.max_samples < LEAST_SAMPLES:
            raise Unavailable(
                "budget", f"each variant needs {LEAST_SAMPLES} samples, which is over max_samples"
            )
        await self.sampler.check()

    async def _tried(self, name: Variation) -> VariationResult | Skipped:
        method = self.wanted.demonstrations.method if name == "demonstrations" else "exact"
        variants = await self._in_time(self._variants(name))
        if isinstance(variants, Skipped):
            return variants
        return await self._in_time(self._answered(variants, method))

    async def _variants(self, name: Variation) -> Variants:
        prompt, wanted, is_named = self.prompt, self.wanted, bool(self.wanted.named)
        if name == "demonstrations":
            finding = partial(
                variations.of_examples, prompt, self.answer.text, wanted.demonstrations, is_named
            )
            return await offload(INLINE_CHARACTERS, finding)
        if name == "prompts":
            return variations.of_prompts(prompt, self.plan.prompts, is_named)
        return variations.of_readings(
            prompt, wanted.clarifications or await readings_of(prompt, self.clarifier)
        )

    async def _answered(self, variants: Variants, method: str) -> VariationResult:
        labels = self.plan.labels or variants.labels
        if method != "exact" and not labels:
            raise Unavailable("unsupported", f"the method {method} needs a closed set of labels")
        groups = await self._samples(variants, method, bool(labels))
        samples = [sample for group in groups for sample in group]
        outcomes = by_labels(samples, labels) if labels else await self._by_meaning(samples, variants)
        each = iter(outcomes.items)
        grouped = [[next(each) for _ in group] for group in groups]
        entropies, p_value = await asyncio.to_thread(of_samples, grouped)
        if method != "exact":
            entropies = of_pseudo_probabilities([pseudo_probabilities(group, labels) for group in groups])
        return VariationResult(variants.texts, grouped, outcomes.names, entropies, p_value)

    async def _samples(self, variants: Variants, method: str, has_labels: bool) -> list[list[Generation]]:
        count = min(self.wanted.max_samples, MOST_EACH, max(LEAST_SAMPLES, SAMPLES // len(variants.messages)))
        is_prose = self.report.kind not in ("structured", "tool_call") and not has_labels
        is_worked = self.compared and self.compared.conclusion and len(self.report.claims) > 1
        is_long = is_prose and not is_worked and len(self.answer.text) > _BRIEF_CHARACTERS
        messages = [variations.with_addition(one, _BE_BRIEF) if is_long else one for one in variants.messages]
        length = AnswerLength(self.answer, is_long)
        if method == "beams":
            groups = await self.sampler.beams(messages, count, length)
        else:
            temperatures = TEMPERATURES if method == "temperatures" else (self.plan.sample_temperature,)
            groups = await self.sampler.samples(messages, count, temperatures, length)
        if not all(groups):
            raise Unavailable("upstream_error", "the upstream gave no answer under one of the variants")
        return groups

    async def _by_meaning(self, samples: Sequence[Generation], variants: Variants) -> GroupedAnswers:
        engine, judge = self.scoring.engine, self.scoring.judge_of(self.answer)[0]
        grouped = partial(
            by_meaning, samples, self.prompt, "\n".join(variants.given), engine.registry, self.deadline
        )
        if judge is not engine.judges.lexical:
            with contextlib.suppress(Unavailable):
                return await grouped(judge)
        return await grouped(engine.judges.lexical)

    async def _question(self, readings: VariationResult) -> str:
        """Without the clarifier's help, the question lists the readings."""
        proposed = await self._in_time(follow_ups_for(self.prompt, readings.texts, self.clarifier))
        return question_for(readings, () if isinstance(proposed, Skipped) else proposed)
