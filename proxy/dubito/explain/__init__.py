"""Why the model is unsure: vary the request, and split the entropy of all answers by what was varied."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise

from msgspec import UNSET, Struct
from msgspec.structs import replace

from dubito.core.entropy import of_pseudo_probabilities, of_samples
from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.explanation import FINDINGS, Explanation, Variation
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.core.report import Report
from dubito.core.sources import LEAST_SAMPLES, AnswerLength, AuxiliaryModel, VariantSampler
from dubito.explain import variations
from dubito.explain.clarifier import FollowUp, follow_ups_for, readings_of
from dubito.explain.outcomes import Outcomes, by_labels, by_meaning, pseudo_probabilities
from dubito.explain.variations import Variants
from dubito.explain.verdict import Tried, cause_of, has_doubt, question_for, summary_of
from dubito.policy.options import VARIATIONS
from dubito.policy.plan import Explaining, Plan
from dubito.scoring.assessment import ASSERT_NOTHING
from dubito.scoring.claims import STEP
from dubito.scoring.registry import Registry

# For one kind of variation, and for one variant. The papers take ten.
SAMPLES, MOST_EACH = 32, 10
TEMPERATURES = (0.3, 0.7, 1.0, 1.3)
# Long answers all differ, which would hide whether they differ more between variants.
_BE_BRIEF = "Answer in as few words as possible."
_BRIEF_CHARACTERS = 40


class Explainer(Struct, frozen=True):
    prompt: Prompt
    answer: Generation
    report: Report
    plan: Plan
    wanted: Explaining
    varier: VariantSampler
    clarifier: AuxiliaryModel
    judges: Sequence[Judge]
    """The last is for when the first fails."""
    registry: Registry
    deadline: float

    async def explained(self) -> Report:
        report, named = self.report, self.wanted.named
        if not named and report.kind in ASSERT_NOTHING and not self.plan.labels:
            return self._skipping({"explanation": ASSERT_NOTHING[report.kind]})
        if not named and not has_doubt(report):
            return replace(
                report, explanation=Explanation(cause="none", summary=FINDINGS["none"], decomposition={})
            )
        names = named or VARIATIONS
        found = dict(zip(names, await asyncio.gather(*map(self._tried, names)), strict=True))
        tried = {name: one for name, one in found.items() if isinstance(one, Tried)}
        skipped: dict[str, Skipped] = {
            name: why
            for name, why in found.items()
            if isinstance(why, Skipped) and (named or why.code != "not_requested")
        }
        if not tried:
            return self._skipping({**skipped, "explanation": next(iter(skipped.values()))})
        cause = cause_of(tried, report)
        explanation = Explanation(
            cause=cause,
            summary=summary_of(cause, tried, report, list(skipped)),
            question=await self._question(tried["clarifications"])
            if cause == "ambiguous_question"
            else UNSET,
            decomposition={name: one.split() for name, one in tried.items()},
        )
        return replace(self._skipping(skipped), explanation=explanation)

    def _skipping(self, skipped: dict[str, Skipped]) -> Report:
        return replace(self.report, skipped=self.report.skipped | skipped)

    async def _tried(self, name: Variation) -> Tried | Skipped:
        try:
            async with asyncio.timeout_at(self.deadline):
                method = self.wanted.demonstrations.method if name == "demonstrations" else "exact"
                return await self._answered(await self._variants(name), method)
        except TimeoutError:
            return LATE
        except Unavailable as error:
            return error.skipped

    async def _variants(self, name: Variation) -> Variants:
        prompt, wanted, is_named = self.prompt, self.wanted, bool(self.wanted.named)
        if wanted.max_samples < LEAST_SAMPLES:
            raise Unavailable(
                "budget", f"each variant needs {LEAST_SAMPLES} samples, which is over max_samples"
            )
        await self.varier.check()
        if name == "demonstrations":
            finding = partial(
                variations.of_examples, prompt, self.answer.text, wanted.demonstrations, is_named
            )
            return await asyncio.to_thread(finding)
        if name == "prompts":
            return variations.of_prompts(prompt, self.plan.prompts, is_named)
        return variations.of_readings(
            prompt, wanted.clarifications or await readings_of(prompt, self.clarifier)
        )

    async def _answered(self, variants: Variants, method: str) -> Tried:
        labels = self.plan.labels or variants.labels
        if method != "exact" and not labels:
            raise Unavailable("unsupported", f"the method {method} needs a closed set of labels")
        groups = await self._samples(variants, method, bool(labels))
        samples = [sample for group in groups for sample in group]
        outcomes = by_labels(samples, labels) if labels else await self._by_meaning(samples, variants)
        grouped = [
            outcomes.items[start:end] for start, end in pairwise(accumulate(map(len, groups), initial=0))
        ]
        entropies, p_value = await asyncio.to_thread(of_samples, grouped)
        if method != "exact":
            entropies = of_pseudo_probabilities([pseudo_probabilities(group, labels) for group in groups])
        return Tried(variants.texts, grouped, outcomes.names, entropies, p_value)

    async def _samples(self, variants: Variants, method: str, has_labels: bool) -> list[list[Generation]]:
        count = min(self.wanted.max_samples, MOST_EACH, max(LEAST_SAMPLES, SAMPLES // len(variants.messages)))
        is_prose = self.report.kind not in ("structured", "tool_call") and not has_labels
        is_worked = any(claim.reason == STEP for claim in self.report.claims)
        is_long = is_prose and not is_worked and len(self.answer.text) > _BRIEF_CHARACTERS
        messages = [variations.with_addition(one, _BE_BRIEF) if is_long else one for one in variants.messages]
        length = AnswerLength(self.answer, is_long)
        if method == "beams":
            groups = await self.varier.beams(messages, count, length)
        else:
            temperatures = TEMPERATURES if method == "temperatures" else (self.plan.sample_temperature,)
            groups = await self.varier.samples(messages, count, temperatures, length)
        if not all(groups):
            raise Unavailable("upstream_error", "the upstream gave no answer under one of the variants")
        return groups

    async def _by_meaning(self, samples: Sequence[Generation], variants: Variants) -> Outcomes:
        given = "\n".join(variants.given)
        *better, last = self.judges
        for judge in better:
            with contextlib.suppress(Unavailable):
                return await by_meaning(samples, self.prompt, given, judge, self.registry, self.deadline)
        return await by_meaning(samples, self.prompt, given, last, self.registry, self.deadline)

    async def _question(self, readings: Tried) -> str:
        """Without the clarifier's help, the question lists the readings."""
        proposed: Sequence[FollowUp] = ()
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout_at(self.deadline):
                proposed = await follow_ups_for(self.prompt, readings.texts, self.clarifier)
        return question_for(readings, proposed)
