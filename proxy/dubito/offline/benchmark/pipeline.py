"""A benchmark from start to end: get each model's outputs on each task, and work out its figures."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.core.evidence import Evidence, Meanings, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.offline.benchmark.choosing import ChoiceAsker, ChoiceReply
from dubito.offline.benchmark.figures import (
    Benchmark,
    ChoiceOutputs,
    FreeFormOutputs,
    SampledMeanings,
    TaskResult,
    choice_result,
    mean_of,
    meaning_result,
    ranked,
)
from dubito.offline.benchmark.inputs import ChoiceTask, FreeFormTask, RecordedTask, StoredTask, Task
from dubito.offline.client import ChatClient
from dubito.offline.journal import Journal
from dubito.offline.labelling import Resources
from dubito.offline.outcomes import RecordScorer, code_version
from dubito.offline.recording import record_answers
from dubito.offline.records import Record, digest, matches
from dubito.offline.rows import quoted
from dubito.offline.terminal import tracked
from dubito.policy.plan import Plan
from dubito.scoring.graph import gather
from dubito.text.spelling import normalised


class BenchmarkJob(Struct, frozen=True):
    """What `dubito benchmark` was asked to do."""

    folder: Path
    models: Sequence[str]
    coverage: float
    plan: Plan
    """How many samples to draw, and how."""


async def benchmark(job: BenchmarkJob, tasks: Mapping[str, Task], resources: Resources) -> Benchmark:
    """Get each model's outputs on each task, and rank the models."""
    answered, notes, results = dict(tasks), list[str](), []
    if unasked := {n: task for n, task in tasks.items() if isinstance(task, ChoiceTask | FreeFormTask)}:
        async with resources.client(f"{next(iter(unasked))} holds questions to ask") as client:
            for name, questions in unasked.items():
                answered[name] = await _ask(job, name, questions, client, notes)
    for name, task in answered.items():
        models = []
        if isinstance(task, StoredTask):
            for outputs in tracked("Calibrating", task.outputs):
                models.append(choice_result(outputs, 1 - job.coverage))
                await asyncio.sleep(0)  # Lets Ctrl-C through.
            results.append(TaskResult(name, "multiple_choice", ranked(models)))
            notes += [f"{name}: {note}" for note in (*task.notes, *_unlike_prompts(task.outputs))]
        elif isinstance(task, RecordedTask):
            with Journal(job.folder / "meanings.jsonl", GroupedSamples, is_paid_for=False) as journal:
                async with resources.scorer(needs_judge=True) as scorer:
                    for model, records in task.by_model.items():
                        grouped, more = await _group_samples(model, records, scorer, job.plan, journal)
                        models.append(meaning_result(grouped, 1 - job.coverage))
                        notes += [f"{name}, {model}: {note}" for note in more]
            results.append(TaskResult(name, "free_form", ranked(models)))
    notes += resources.notes
    return Benchmark(coverage=job.coverage, tasks=results, mean=mean_of(results), notes=notes)


async def _ask(
    job: BenchmarkJob, name: str, task: ChoiceTask | FreeFormTask, client: ChatClient, notes: list[str]
) -> StoredTask | RecordedTask:
    choices, samples = [], {}
    for model in job.models or [await client.only_model()]:
        if isinstance(task, ChoiceTask):
            with Journal(job.folder / "choices.jsonl", ChoiceReply) as journal:
                asker = ChoiceAsker(client, model, job.plan.max_samples, journal)
                found, more = await asker.answer(task, name)
            choices.append(found)
        else:
            records, more = await record_answers(task.questions, client, model, job.plan, job.folder)
            samples[model] = sorted((record for record in records if record.samples), key=lambda r: r.id)
            if len(samples[model]) < 2:
                raise SetupError(" ".join([f"{model} gave no samples on {name}.", *more]))
        notes += [f"{name}, {model}: {note}" for note in more]
    return StoredTask(choices, []) if choices else RecordedTask(samples)


def _unlike_prompts(found: Sequence[ChoiceOutputs]) -> list[str]:
    most = max(len(outputs.by_prompt) for outputs in found)
    fewer = ", ".join(outputs.model for outputs in found if len(outputs.by_prompt) < most)
    note = f"These have fewer than {most} prompts, so their means are not like for like: {fewer}."
    return [note] if fewer else []


class GroupedSamples(Struct, frozen=True):
    key: str
    meanings: tuple[int, ...]


async def _group_samples(
    model: str, records: Sequence[Record], scorer: RecordScorer, plan: Plan, journal: Journal[GroupedSamples]
) -> tuple[FreeFormOutputs, list[str]]:
    """The outputs, and notes for the user. Every record has samples."""
    version = code_version()
    questions, failures = [], []
    for record in tracked(f"Grouping the samples of {quoted(model)}", records):
        samples = record.samples[: plan.max_samples]
        judge, _ = scorer.engine.judge_of(record.request.prompt, record.text, scorer.access(record, plan))
        key = digest(version, judge.name, scorer.judge_model, record.body, record.answer, samples)
        if known := journal.get(key):
            meanings = known.meanings
        elif found := (evidence := await _gather(record, samples, scorer, judge, plan)).find(Meanings):
            journal.add(GroupedSamples(key, meanings := found.of_samples))
        else:
            failures.append(evidence.why_absent(Meanings))
            texts = [normalised(sample.text) for sample in samples]
            meanings = tuple(map(texts.index, texts))
        questions.append(SampledMeanings(meanings, _right(meanings, samples, record.gold)))
        await asyncio.sleep(0)  # Grouping may never wait for anything, and Ctrl-C must get through.
    notes = [
        f"For {len(failures):,} questions only equal texts were grouped, because {why.message}."
        for why in failures[:1]
        if why
    ]
    if (fewest := min(len(question.meanings) for question in questions)) < plan.max_samples:
        notes.append(f"Questions have as few as {fewest} samples, not {plan.max_samples}.")
    return FreeFormOutputs(model, questions), notes


async def _gather(
    record: Record, samples: tuple[Generation, ...], scorer: RecordScorer, judge: Judge, plan: Plan
) -> Evidence:
    prompt = record.request.prompt
    given = {Prompt: prompt, Generation: record.answer, Samples: Samples(samples), Judge: judge}
    deadline = asyncio.get_running_loop().time() + plan.deadline_seconds
    return await gather(scorer.engine.registry, given, (Meanings,), deadline)


def _right(meanings: Sequence[int], samples: Sequence[Generation], gold: Sequence[str]) -> list[int]:
    """A meaning is graded by its first sample, as that is what a set would show."""
    return [m for m in dict.fromkeys(meanings) if matches(samples[meanings.index(m)].text, gold)]
