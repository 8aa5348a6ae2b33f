"""Group each question's samples by meaning, with the proxy's own plugins and judge."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.evidence import Context, Meanings, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.offline.benchmark.outputs import FreeFormOutputs, Sampled
from dubito.offline.evaluation.journal import Journal
from dubito.offline.evaluation.matching import matches
from dubito.offline.evaluation.outcomes import RecordScorer, code_version
from dubito.offline.evaluation.progress import progress
from dubito.offline.evaluation.record import Record, digest
from dubito.offline.reading.rows import shown
from dubito.policy.plan import Plan
from dubito.scoring.examining import NO_CONTEXT
from dubito.scoring.gather import Evidence, gather
from dubito.text.folding import normalised
from dubito.upstream.budget import Budget
from dubito.upstream.consultant import UpstreamAuxiliaryModel


class Grouped(Struct, frozen=True):
    key: str
    meanings: tuple[int, ...]


async def group_samples(
    model: str, records: Sequence[Record], scorer: RecordScorer, plan: Plan, journal: Journal[Grouped]
) -> tuple[FreeFormOutputs, list[str]]:
    """The outputs, and notes for the user. Every record has samples."""
    version = code_version()
    questions, failures = [], []
    with progress(f"Grouping the samples of {shown(model)}", len(records)) as advance:
        for record in records:
            samples, judge = record.samples[: plan.max_samples], _judge(record, scorer, plan)
            key = digest(version, judge.name, scorer.judge_model, record.body, record.answer, samples)
            if known := journal.get(key):
                meanings = known.meanings
            elif found := (evidence := await _gather(record, samples, scorer, judge, plan)).find(Meanings):
                journal.add(Grouped(key, meanings := found.of_samples))
            else:
                failures.append(evidence.why_absent(Meanings))
                texts = [normalised(sample.text) for sample in samples]
                meanings = tuple(map(texts.index, texts))
            questions.append(Sampled(meanings, _right(meanings, samples, record.gold)))
            advance()
            await asyncio.sleep(0)  # Grouping may never wait for anything, and Ctrl-C must get through.
    notes = [
        f"For {len(failures):,} questions only equal texts were grouped, because {why.message}."
        for why in failures[:1]
        if why
    ]
    if (fewest := min(len(question.meanings) for question in questions)) < plan.max_samples:
        notes.append(f"Questions have as few as {fewest} samples, not {plan.max_samples}.")
    return FreeFormOutputs(model, questions), notes


def _judge(record: Record, scorer: RecordScorer, plan: Plan) -> Judge:
    model, budget = scorer.judge_model or record.model, Budget(plan.max_extra_tokens)
    consultant = UpstreamAuxiliaryModel(scorer.caller, model, budget)
    return scorer.engine.judge_of(record.request.prompt, record.text, consultant)[0]


async def _gather(
    record: Record, samples: tuple[Generation, ...], scorer: RecordScorer, judge: Judge, plan: Plan
) -> Evidence:
    given = Evidence(
        {
            Prompt: record.request.prompt,
            Generation: record.answer,
            Samples: Samples(samples),
            Context: NO_CONTEXT,
            Judge: judge,
            Plan: plan,
        }
    )
    deadline = asyncio.get_running_loop().time() + plan.deadline_seconds
    providers = scorer.engine.registry.providers_for((), (Meanings,))
    return await gather(providers, given, deadline, sum(sample.size for sample in samples))


def _right(meanings: Sequence[int], samples: Sequence[Generation], gold: Sequence[str]) -> list[int]:
    """A meaning is graded by its first sample, as that is what a set would show."""
    return [m for m in dict.fromkeys(meanings) if matches(samples[meanings.index(m)].text, gold)]
