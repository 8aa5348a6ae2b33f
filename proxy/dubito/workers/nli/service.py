"""The judge's HTTP app: `POST /compare` turns pairs into relations, and `/embed` texts into vectors."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Protocol, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation
from dubito.core.limits import megabytes
from dubito.workers.disconnect import CLIENT_LEFT, unless_disconnected

T = TypeVar("T")
Embed = Callable[[Sequence[str]], list[list[float]]]

# About ten seconds of work on a CPU, which is the default deadline: what waits longer is of no use.
MAX_WAIT_STEPS = 40
# Thousands of pairs of the greatest length that the model reads.
MAX_BODY_BYTES = 16 * 2**20


class PairModel(Protocol):
    """What the queue needs of an NLI model."""

    @property
    def step_tokens(self) -> int:
        """Enough to use the device well, and few enough to be done in a fraction of a second."""

    def estimate_tokens(self, pair: Pair) -> int: ...

    def judge(self, pairs: Sequence[Pair]) -> list[Relation]: ...


class Overloaded(Exception):
    """Other requests would keep this one waiting too long."""


class _Comparison:
    def __init__(self, pairs: Sequence[Pair], tokens: list[int]) -> None:
        self.pairs = pairs
        self.tokens = tokens
        self.tokens_left = sum(tokens)
        # In order of length, so that the pairs of one step need little padding.
        self.waiting = deque(sorted(range(len(pairs)), key=tokens.__getitem__))
        self.relations: dict[int, Relation] = {}
        self.outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class PairQueue:
    """Shares one model among requests, in short steps that are filled from each request in turn."""

    def __init__(self, model: PairModel) -> None:
        self._model = model
        self._jobs: deque[_Comparison] = deque()
        self._runner: asyncio.Task[None] | None = None
        # Always the same thread, because torch starts a pool of its own for each thread that calls it.
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        """Judge the pairs, or raise `Overloaded`. Cancelling this drops those that are still waiting."""
        if not pairs:
            return []
        job = _Comparison(pairs, [self._model.estimate_tokens(pair) for pair in pairs])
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

    def _next_step(self) -> list[tuple[_Comparison, int]]:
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


def create_app(model: PairModel, embed: Embed | None = None) -> Starlette:
    """Return the app for `model`. It has `/embed` only if `embed` is given."""
    routes = [route("/compare", list[Pair], "pairs", PairQueue(model).compare)]
    if embed:
        # A thread of its own, so that downloading the embedding model holds up no pairs.
        submit = ThreadPoolExecutor(max_workers=1).submit
        routes.append(route("/embed", list[str], "texts", lambda ts: asyncio.wrap_future(submit(embed, ts))))
    return Starlette(routes=routes)


def route(path: str, shape: type[T], items: str, work: Callable[[T], Awaitable[object]]) -> Route:
    """Return a route that passes a JSON list of `items` to `work`, and maps its failures to statuses."""

    async def respond(request: Request) -> Response:
        try:
            given = msgspec.json.decode(await _body(request), type=shape)
            result = await unless_disconnected(request.receive, work(given))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return PlainTextResponse(f"expected a JSON list of {items}: {error}", HTTPStatus.BAD_REQUEST)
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
