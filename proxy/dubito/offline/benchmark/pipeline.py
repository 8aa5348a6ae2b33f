"""A benchmark from start to end: get each model's outputs on each task, and work out its figures."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.offline.benchmark import figures
from dubito.offline.benchmark.choosing import Chooser, Reply
from dubito.offline.benchmark.inputs import FreeForm, MultipleChoice, Recorded, Stored, Task
from dubito.offline.benchmark.meanings import Grouped, group_samples
from dubito.offline.benchmark.outputs import ChoiceOutputs
from dubito.offline.benchmark.results import ModelResult, Results, TaskResult
from dubito.offline.evaluation.asking import ChatClient
from dubito.offline.evaluation.journal import Journal
from dubito.offline.evaluation.pipeline import Parts
from dubito.offline.evaluation.progress import progress
from dubito.offline.evaluation.record import Record
from dubito.offline.evaluation.recording import record_answers
from dubito.policy.plan import Plan


class Job(Struct, frozen=True):
    folder: Path
    models: Sequence[str]
    coverage: float
    plan: Plan
    """How many samples to draw, and how."""


async def benchmark(job: Job, tasks: Mapping[str, Task], parts: Parts) -> Results:
    notes: list[str] = []
    results = []
    for name, task in (await _answered(job, tasks, parts, notes)).items():
        if isinstance(task, Stored):
            models = [model async for model in _of_choices(task.outputs, 1 - job.coverage)]
            results.append(TaskResult(name, "multiple_choice", figures.ranked(models)))
            notes += [f"{name}: {note}" for note in (*task.notes, *_unlike_prompts(task.outputs))]
        else:
            models = await _of_samples(job, name, task, parts, notes)
            results.append(TaskResult(name, "free_form", figures.ranked(models)))
    mean = figures.mean_of(results)
    return Results(coverage=job.coverage, tasks=results, mean=mean, notes=[*notes, *parts.notes])


async def _answered(
    job: Job, tasks: Mapping[str, Task], parts: Parts, notes: list[str]
) -> dict[str, Stored | Recorded]:
    answered: dict[str, Stored | Recorded] = {}
    async with contextlib.AsyncExitStack() as stack:
        asker: ChatClient | None = None
        for name, task in tasks.items():
            if isinstance(task, Stored | Recorded):
                answered[name] = task
                continue
            asker = asker or await stack.enter_async_context(parts.asker(f"{name} holds questions to ask"))
            models = job.models or [await asker.only_model()]
            if isinstance(task, MultipleChoice):
                answered[name] = await _choose(job, name, task, asker, models, notes)
            else:
                answered[name] = await _sample(job, name, task, asker, models, notes)
    return answered


async def _choose(
    job: Job, name: str, task: MultipleChoice, asker: ChatClient, models: Sequence[str], notes: list[str]
) -> Stored:
    found = []
    with Journal(job.folder / "choices.jsonl", Reply) as journal:
        for model in models:
            outputs, more = await Chooser(asker, model, job.plan.max_samples, journal).answer(task, name)
            found.append(outputs)
            notes += [f"{name}, {model}: {note}" for note in more]
    return Stored(found, [])


async def _sample(
    job: Job, name: str, task: FreeForm, asker: ChatClient, models: Sequence[str], notes: list[str]
) -> Recorded:
    by_model: dict[str, list[Record]] = {}
    for model in models:
        records, more = await record_answers(task.questions, asker, model, job.plan, job.folder)
        by_model[model] = sorted((record for record in records if record.samples), key=lambda r: r.id)
        if len(by_model[model]) < 2:
            raise SetupError(" ".join([f"{model} gave no samples on {name}.", *more]))
        notes += [f"{name}, {model}: {note}" for note in more]
    return Recorded(by_model)


async def _of_choices(found: Sequence[ChoiceOutputs], alpha: float) -> AsyncIterator[ModelResult]:
    with progress("Calibrating", len(found)) as advance:
        for outputs in found:
            yield figures.of_choices(outputs, alpha)
            advance()
            await asyncio.sleep(0)  # Lets Ctrl-C through.


async def _of_samples(
    job: Job, name: str, task: Recorded, parts: Parts, notes: list[str]
) -> list[ModelResult]:
    models = []
    with Journal(job.folder / "meanings.jsonl", Grouped, is_paid_for=False) as journal:
        async with parts.scorer(needs_judge=True) as scorer:
            for model, records in task.by_model.items():
                outputs, more = await group_samples(model, records, scorer, job.plan, journal)
                models.append(figures.of_meanings(outputs, 1 - job.coverage))
                notes += [f"{name}, {model}: {note}" for note in more]
    return models


def _unlike_prompts(found: Sequence[ChoiceOutputs]) -> list[str]:
    most = max(len(outputs.by_prompt) for outputs in found)
    fewer = ", ".join(outputs.model for outputs in found if len(outputs.by_prompt) < most)
    return (
        [f"These have fewer than {most} prompts, so their means are not like for like: {fewer}."]
        if fewer
        else []
    )
