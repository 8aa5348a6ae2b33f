"""`dubito fit textual-bayes` from start to end: check the upstream, walk, thin, and say how it went."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from msgspec import Struct

from dubito.calibration.prompt_chain import PromptChain
from dubito.offline.evaluation.journal import Journal
from dubito.offline.evaluation.pipeline import Parts
from dubito.offline.evaluation.progress import progress
from dubito.offline.fit.textual_bayes.calls import Call, PaidModel
from dubito.offline.fit.textual_bayes.chain import State, Step, kept, walk
from dubito.offline.fit.textual_bayes.examples import Solved, chosen
from dubito.offline.fit.textual_bayes.space import PromptSpace


class Job(Struct, frozen=True, kw_only=True):
    examples: Sequence[Solved]
    start: str
    description: str
    model: str | None
    steps: int
    beta: float
    seed: int
    folder: Path


class Fit(Struct, frozen=True):
    fitted: PromptChain
    lines: list[str]
    """For the user."""


async def fit_textual_bayes(job: Job, parts: Parts) -> Fit:
    examples, steps = chosen(job.examples), []
    async with parts.asker("A model writes and scores the prompts") as asker:
        name = job.model or await asker.only_model()
        with Journal(job.folder / "calls.jsonl", Call) as journal, progress("Steps", job.steps) as advance:
            model = PaidModel(asker, name, journal)
            await model.require_scoring()
            space = PromptSpace(model, job.start, job.description, examples)
            first = await State.of(job.start, space)
            async for step in walk(space, first, job.steps, job.beta, job.seed):
                steps.append(step)
                advance()

    states, spent = kept(steps), model.spent
    chain = PromptChain(model=name, start=job.start, prompts=tuple(state.prompt.strip() for state in states))
    before, after = first.log_likelihood, fmean(state.log_likelihood for state in states)
    lines = [
        f"{len(steps):,} steps of {name}, on {len(examples):,} of {len(job.examples):,} examples",
        *_course(steps, chain),
        f"Log likelihood per example: {before / len(examples):.2f} at the start, "
        f"{after / len(examples):.2f} over the kept prompts",
        f"Spent in this run: {spent.calls:,} calls, {spent.prompt_tokens:,} prompt tokens, "
        f"{spent.completion_tokens:,} completion tokens",
    ]
    return Fit(chain, lines)


def _course(steps: Sequence[Step], chain: PromptChain) -> Iterator[str]:
    counts, distinct = Counter(step.outcome for step in steps), len(set(chain.prompts))
    told = ", ".join(f"{counts[name]:,} {name}" for name in ("accepted", "rejected", "unchanged", "invalid"))
    yield f"Acceptance rate {counts['accepted'] / len(steps):.0%}: {told}"
    yield f"Prompts kept: {len(chain.prompts):,}, {distinct:,} distinct"
    if distinct > 1:
        return
    problem = (
        "The kept prompts are all the same" if counts["accepted"] else "The chain never moved from --prompt"
    )
    is_inept = 2 * counts["invalid"] > len(steps)
    advice = "a model that keeps to a format and does not think aloud" if is_inept else "a lower --beta"
    yield f"{problem}, so the file shows no uncertainty about the prompt. Try more --steps, or {advice}."
