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
from dubito.workers.embedded.batch import Batch
from dubito.workers.embedded.job import Job
from dubito.workers.embedded.model import Model
from dubito.workers.embedded.request import Options
from dubito.workers.embedded.transcript import Piece

T = TypeVar("T")
log = logging.getLogger(__name__)

# Rows times their greatest length. It bounds memory: at 80 KB a token, a 360M model may take 5 GB.
MAX_CACHED_TOKENS = 65_536
_FAILED = (500, "generation_failed", "The embedded model failed. See the log.")


class Scheduler:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._waiting: deque[Job] = deque()
        self._errands: deque[tuple[Generator[None, None, Any], Future[Any]]] = deque()
        self._arrival = threading.Condition()
        self._batches: list[Batch] = []
        threading.Thread(target=self._run, name="generation", daemon=True).start()

    @contextmanager
    def generate(self, prompt: list[int], options: Options) -> Iterator[tuple[Job, AsyncIterator[Piece]]]:
        """Start a job and give its pieces as they come. Leaving the block cancels what is left of it."""
        inbox: asyncio.Queue[Piece | ApiError] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        job = Job(
            self._model, prompt, options, lambda piece: loop.call_soon_threadsafe(inbox.put_nowait, piece)
        )
        if options.n > 1 and not _fits(job, []):
            message = f"'n' times the length of prompt and answer is over {MAX_CACHED_TOKENS} tokens."
            raise ApiError(400, "invalid_value", message, "n")
        with self._arrival:
            self._waiting.append(job)
            self._arrival.notify()
        try:
            yield job, _pieces(inbox, options.n)
        finally:
            job.cancelled = True

    async def run(self, steps: Generator[None, None, T]) -> T:
        """Do other work with the model, a step between each two of the batches', in order of arrival."""
        result: Future[T] = Future()
        with self._arrival:
            self._errands.append((steps, result))
            self._arrival.notify()
        return await asyncio.wrap_future(result)

    @torch.inference_mode()
    def _run(self) -> None:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._waiting or self._batches or self._errands)
            self._step()
            if self._errands and _advance(*self._errands[0]):
                self._errands.popleft()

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
                    job.deliver(ApiError(*_FAILED))


def _advance(steps: Generator[None, None, T], result: Future[T]) -> bool:
    """Take one step, and say whether the errand is over."""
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
            result.set_exception(ApiError(*_FAILED))
    return result.done()


def _fits(job: Job, batches: list[Batch]) -> bool:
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


async def _pieces(inbox: asyncio.Queue[Piece | ApiError], unfinished: int) -> AsyncIterator[Piece]:
    while unfinished:
        piece = await inbox.get()
        if isinstance(piece, ApiError):
            raise piece
        unfinished -= piece.finish_reason is not None
        yield piece
