"""What the workers that judge share: a queue that gives one model to many requests, and their routes."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Generic, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dubito.core.errors import Unavailable
from dubito.core.limits import megabytes
from dubito.workers.disconnect import CLIENT_LEFT, unless_disconnected

T = TypeVar("T")
R = TypeVar("R")

# What waits longer, at the pace of recent steps, would hardly be done within the default deadline.
MAX_WAIT_SECONDS = 6.0
# This holds too, also before any step has been timed.
MAX_WAIT_STEPS = 40
# Thousands of pairs of the greatest length that the NLI model reads, or a context of millions of words.
MAX_BODY_BYTES = 16 * 2**20


class Overloaded(Exception):
    """Other requests would keep this one waiting too long."""


class _QueuedRequest(Generic[T, R]):
    def __init__(self, items: Sequence[T], costs: list[int]) -> None:
        self.items = items
        self.costs = costs
        self.cost_left = sum(costs)
        # In order of cost, so that the items of one step need little padding.
        self.waiting = deque(sorted(range(len(items)), key=costs.__getitem__))
        self.results: dict[int, R] = {}
        self.outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class FairQueue(Generic[T, R]):
    """Shares one model among requests, in short steps that are filled from each request in turn."""

    def __init__(self, work: Callable[[list[T]], list[R]], cost: Callable[[T], int], step_cost: int) -> None:
        """A step takes items until their costs reach `step_cost`, and should last about a quarter second."""
        self._work = work
        self._cost = cost
        self._step_cost = step_cost
        self._seconds_per_cost = 0.0
        self._jobs: deque[_QueuedRequest[T, R]] = deque()
        self._runner: asyncio.Task[None] | None = None
        # Always the same thread, because torch starts a pool of its own for each thread that calls it.
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def submit(self, items: Sequence[T]) -> list[R]:
        """Return each item's result, or raise `Overloaded`. Cancelling this drops those that still wait."""
        if not items:
            return []
        job = _QueuedRequest[T, R](items, list(map(self._cost, items)))
        # Requests take turns, so another one delays this one by no more than this one's own size.
        delay = sum(min(other.cost_left, job.cost_left) for other in self._jobs)
        if delay > MAX_WAIT_STEPS * self._step_cost or delay * self._seconds_per_cost > MAX_WAIT_SECONDS:
            raise Overloaded
        self._jobs.append(job)
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        try:
            await job.outcome
        finally:
            if job in self._jobs:
                self._jobs.remove(job)
        return [job.results[index] for index in range(len(items))]

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while step := self._next_step():
            items, started = [job.items[index] for job, index in step], loop.time()
            try:
                results = await loop.run_in_executor(self._thread, self._work, items)
            except Exception as error:  # noqa: BLE001 - raised again in the requests that it concerns
                for job, _ in step:
                    if not job.outcome.done():
                        job.outcome.set_exception(error)
                continue
            # A step that is not full takes longer for its cost, as no step of a long queue would.
            cost = max(self._step_cost, sum(job.costs[index] for job, index in step))
            self._seconds_per_cost += ((loop.time() - started) / cost - self._seconds_per_cost) / 4
            for (job, index), result in zip(step, results, strict=True):
                job.results[index] = result
                if len(job.results) == len(job.items) and not job.outcome.done():
                    job.outcome.set_result(None)

    def _next_step(self) -> list[tuple[_QueuedRequest[T, R], int]]:
        step = []
        room = self._step_cost
        while self._jobs and room > 0:
            job = self._jobs.popleft()
            if job.outcome.done():
                continue
            index = job.waiting.popleft()
            step.append((job, index))
            room -= job.costs[index]
            job.cost_left -= job.costs[index]
            if job.waiting:
                self._jobs.append(job)
        return step


def route(path: str, shape: type[T], expected: str, work: Callable[[T], Awaitable[object]]) -> Route:
    """Return a route that passes its JSON body to `work`, and maps its failures to statuses."""

    async def respond(request: Request) -> Response:
        try:
            given = msgspec.json.decode(await _body(request), type=shape)
            result = await unless_disconnected(request.receive, work(given))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return PlainTextResponse(f"expected {expected}: {error}", HTTPStatus.BAD_REQUEST)
        except Overloaded:
            return PlainTextResponse("too much work is queued", HTTPStatus.TOO_MANY_REQUESTS)
        except OSError:
            return PlainTextResponse("the model could not be loaded", HTTPStatus.SERVICE_UNAVAILABLE)
        except Unavailable as error:
            is_busy = error.skipped.code == "overloaded"
            status = HTTPStatus.TOO_MANY_REQUESTS if is_busy else HTTPStatus.SERVICE_UNAVAILABLE
            return PlainTextResponse(error.skipped.message, status)
        except ClientDisconnect:
            return Response(status_code=CLIENT_LEFT)
        return Response(msgspec.json.encode(result), media_type="application/json")

    return Route(path, respond, methods=["POST"])


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over {megabytes(MAX_BODY_BYTES)}")
    return body
