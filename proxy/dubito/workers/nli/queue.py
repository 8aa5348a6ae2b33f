"""Share one model among requests: short steps, filled from each request in turn."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from dubito.core.judging import Pair, Relation

# About ten seconds of work on a CPU, which is the default deadline: what waits longer is of no use.
MAX_WAIT_STEPS = 40


class Model(Protocol):
    @property
    def step_tokens(self) -> int:
        """Enough to use the device well, and few enough to be done in a fraction of a second."""

    def estimate_tokens(self, pair: Pair) -> int: ...

    def judge(self, pairs: Sequence[Pair]) -> list[Relation]: ...


class Overloaded(Exception):
    """Other requests would keep this one waiting too long."""


class _Job:
    def __init__(self, pairs: Sequence[Pair], tokens: list[int]) -> None:
        self.pairs = pairs
        self.tokens = tokens
        self.tokens_left = sum(tokens)
        # In order of length, so that the pairs of one step need little padding.
        self.waiting = deque(sorted(range(len(pairs)), key=tokens.__getitem__))
        self.relations: dict[int, Relation] = {}
        self.outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class PairQueue:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._jobs: deque[_Job] = deque()
        self._runner: asyncio.Task[None] | None = None
        # Always the same thread, because torch starts a pool of its own for each thread that calls it.
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        """Cancelling this drops the pairs that are still waiting."""
        if not pairs:
            return []
        job = _Job(pairs, [self._model.estimate_tokens(pair) for pair in pairs])
        # Requests take turns, so another one delays this one by no more than this one's own size.
        delay = sum(min(other.tokens_left, job.tokens_left) for other in self._jobs)
        if delay > MAX_WAIT_STEPS * self._model.step_tokens:
            raise Overloaded
        self._jobs.append(job)
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        try:
            await job.outcome
        finally:
            if job in self._jobs:
                self._jobs.remove(job)
        return [job.relations[index] for index in range(len(pairs))]

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while step := self._next_step():
            pairs = [job.pairs[index] for job, index in step]
            try:
                relations = await loop.run_in_executor(self._thread, self._model.judge, pairs)
            except Exception as error:  # noqa: BLE001 - raised again in the requests that it concerns
                for job, _ in step:
                    if not job.outcome.done():
                        job.outcome.set_exception(error)
                continue
            for (job, index), relation in zip(step, relations, strict=True):
                job.relations[index] = relation
                if len(job.relations) == len(job.pairs) and not job.outcome.done():
                    job.outcome.set_result(None)

    def _next_step(self) -> list[tuple[_Job, int]]:
        step = []
        room = self._model.step_tokens
        while self._jobs and room > 0:
            job = self._jobs.popleft()
            if job.outcome.done():
                continue
            index = job.waiting.popleft()
            step.append((job, index))
            room -= job.tokens[index]
            job.tokens_left -= job.tokens[index]
            if job.waiting:
                self._jobs.append(job)
        return step
