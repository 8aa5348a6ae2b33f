"""The one thread that runs the model, a step at a time, for every request at once."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Generator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch

from dubito.core.errors import ApiError
from dubito.workers.embedded.batch import Batch, GenerationJob
from dubito.workers.embedded.model import LoadedModel
from dubito.workers.embedded.replies import ChoiceDelta
from dubito.workers.embedded.request import GenerationOptions

T = TypeVar("T")
log = logging.getLogger(__name__)

# Rows times their greatest length. It bounds memory: at 80 KB a token, a 360M model may take 5 GB.
MAX_CACHED_TOKENS = 65_536
GENERATION_FAILED = (500, "generation_failed", "The embedded model failed. See the log.")


class Scheduler:
    """Admits jobs as memory allows, and steps their batches on the generation thread."""

    def __init__(self, model: LoadedModel) -> None:
        self._model = model
        self._waiting: deque[GenerationJob] = deque()
        self._side_tasks: deque[tuple[Generator[None, None, Any], Future[Any]]] = deque()
        self._arrival = threading.Condition()
        self._batches: list[Batch] = []
        threading.Thread(target=self._run, name="generation", daemon=True).start()

    @contextmanager
    def generate(
        self, prompt: list[int], options: GenerationOptions
    ) -> Iterator[tuple[GenerationJob, AsyncIterator[ChoiceDelta]]]:
        """Start a job and give its deltas as they come. Leaving the block cancels what is left of it."""
        inbox: asyncio.Queue[ChoiceDelta | ApiError] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        job = GenerationJob(
            self._model, prompt, options, lambda delta: loop.call_soon_threadsafe(inbox.put_nowait, delta)
        )
        if options.n > 1 and not _fits(job, []):
            message = f"'n' times the length of prompt and answer is over {MAX_CACHED_TOKENS} tokens."
            raise ApiError(400, "invalid_value", message, "n")
        with self._arrival:
            self._waiting.append(job)
            self._arrival.notify()
        try:
            yield job, _deltas(inbox, options.n)
        finally:
            job.cancelled = True

    async def run(self, steps: Generator[None, None, T]) -> T:
        """Do other work with the model, a step between each two of the batches', in order of arrival."""
        result: Future[T] = Future()
        with self._arrival:
            self._side_tasks.append((steps, result))
            self._arrival.notify()
        return await asyncio.wrap_future(result)

    @torch.inference_mode()
    def _run(self) -> None:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._waiting or self._batches or self._side_tasks)
            self._step()
            if self._side_tasks and _advance(*self._side_tasks[0]):
                self._side_tasks.popleft()

    def _step(self) -> None:
        jobs = {row.job for batch in self._batches for row in batch.rows}
        try:
            while self._waiting and (not self._batches or _fits(self._waiting[0], self._batches)):
                jobs.add(job := self._waiting.popleft())
                self._batches.append(Batch(job))
            for batch in self._batches:
                batch.step()
            self._batches = _merged([batch for batch in self._batches if batch.rows])
        except Exception:
            # Out of memory, most likely. The caches may be half written, so every running job fails.
            log.exception("The embedded model failed")
            self._batches = []
            for job in jobs:
                with suppress(RuntimeError):  # Its event loop has closed.
                    job.deliver(ApiError(*GENERATION_FAILED))


def _advance(steps: Generator[None, None, T], result: Future[T]) -> bool:
    """Take one step, and say whether the task is over."""
    with suppress(InvalidStateError):  # It was cancelled during the step.
        try:
            if not result.cancelled():
                next(steps)
        except StopIteration as end:
            result.set_result(end.value)
        except ApiError as error:
            result.set_exception(error)
        except Exception:
            log.exception("The embedded model failed")
            result.set_exception(ApiError(*GENERATION_FAILED))
    return result.done()


def _fits(job: GenerationJob, batches: list[Batch]) -> bool:
    rows = job.options.n + sum(len(batch.rows) for batch in batches)
    width = max([len(job.prompt) + job.max_tokens, *(batch.final_width for batch in batches)])
    return rows * width <= MAX_CACHED_TOKENS


def _merged(batches: list[Batch]) -> list[Batch]:
    kept: list[Batch] = []
    for batch in batches:
        if host := next((other for other in kept if other.can_take(batch)), None):
            host.merge(batch)
        else:
            kept.append(batch)
    return kept


async def _deltas(
    inbox: asyncio.Queue[ChoiceDelta | ApiError], unfinished: int
) -> AsyncIterator[ChoiceDelta]:
    while unfinished:
        delta = await inbox.get()
        if isinstance(delta, ApiError):
            raise delta
        unfinished -= delta.finish_reason is not None
        yield delta
