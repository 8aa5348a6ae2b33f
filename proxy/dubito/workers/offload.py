"""Share the CPU between relaying and pure work, and between callers.

Python runs one thread at a time, and the event loop waits 5 ms for a busy one after each system call. So work
does not run beside the loop but in turns, a few milliseconds for each pass of the loop. Short work takes its
turn on the loop. Long work has a thread, as a stack that can be paused at a `checkpoint`.
"""

import asyncio
import concurrent.futures
import contextlib
import itertools
import math
import threading
from bisect import bisect_left, insort
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from queue import SimpleQueue
from time import monotonic, thread_time
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from dubito.core.checkpoints import AT_CHECKPOINT

T = TypeVar("T")

# Below this many characters, pure work takes a few milliseconds, and a thread would cost more than it frees.
INLINE_CHARACTERS = 8_000

_TURN_SECONDS = 0.005
# Work that comes to no checkpoint is left running: by the loop after the first, by others after the second.
_LOOP_WAITS_SECONDS = 0.02
_OTHERS_WAIT_SECONDS = 0.1
_WOKEN_PER_PASS = 16
# Several times slower than scoring is, so that what a caller has queued outweighs having come first.
_CHARACTERS_PER_SECOND = 100_000
# Past this, a request falls behind by the time that it has used, whatever its size promised.
_UNCHARGED_SECONDS = 0.1
# The rank of short work that is no part of scoring, such as reading a request.
_RELAYING = 0.0

_SHARE: ContextVar["Share | None"] = ContextVar("share", default=None)
_Turn = concurrent.futures.Future[float]
"""A turn of long work. Its result is the CPU time that it took."""


async def offload(characters: int, work: Callable[[], T]) -> T:
    """Run `work`, whose input has this many characters, in turns. Cancelling this stops it."""
    if characters < INLINE_CHARACTERS:
        await take_turn()
        return work()
    return await _scheduler().run(work, _SHARE.get() or Share(_due(characters)))


def take_turn() -> Awaitable[None]:
    """Wait until short work may run on the event loop. With nobody ahead and time left, that is at once."""
    return _scheduler().wait_for_turn(_SHARE.get())


@dataclass
class CallerQueue:
    """One caller's requests of about one size that are being scored. A short one passes a long one."""

    characters: int = 0
    waited_seconds: float = 0
    """How long the latest of them to begin had to wait for that."""


class Share:
    """One request's claim on the CPU. Until it is `queued`, its work runs only when no other work waits."""

    def __init__(self, rank: float = math.inf) -> None:
        self.rank = rank
        self._used = 0.0

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Count the work inside, and that of tasks started there, as this request's."""
        token = _SHARE.set(self)
        try:
            yield
        finally:
            _SHARE.reset(token)

    @contextlib.contextmanager
    def queued(self, caller: str, characters: int) -> Iterator[CallerQueue]:
        """Apply it, ranked as in fair queuing: by when it would end if its lane had a slow CPU to itself."""
        scheduler, key, size = _scheduler(), _lane_key(caller, characters), characters + 1
        lane = scheduler.lanes.setdefault(key, CallerQueue())
        lane.characters += size
        self.rank = _due(lane.characters)
        scheduler.promote(self)
        try:
            with self.applied():
                yield lane
        finally:
            lane.characters -= size
            if not lane.characters:
                del scheduler.lanes[key]

    def charge(self, seconds: float) -> None:
        self._used += seconds
        if self._used > _UNCHARGED_SECONDS:
            self.rank = max(self.rank, monotonic() + self._used)


def _due(characters: int) -> float:
    return monotonic() + characters / _CHARACTERS_PER_SECOND


def backlog_seconds(caller: str, characters: int) -> float:
    """Return how long such a request has lately had to wait for its scoring to begin."""
    lane = _scheduler().lanes.get(_lane_key(caller, characters))
    return lane.waited_seconds if lane else 0


def _lane_key(caller: str, characters: int) -> tuple[str, int]:
    return caller, (characters // INLINE_CHARACTERS).bit_length()


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await all of `work` at once. A failure is raised only when the rest, which is paid for, has ended."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


class _Abandoned(BaseException):
    """Unwinds work that nobody waits for. It is no `Exception`, so that no handler of faults catches it."""


class _Job(Generic[T]):
    """Long work on a thread that runs only when it is given a turn."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.outcome = concurrent.futures.Future[T]()
        self._turns: SimpleQueue[_Turn | None] = SimpleQueue()
        self._turn: _Turn | None = None
        self._turn_ends = self._used = 0.0
        self._thread = threading.Thread(target=self._run, args=(work,), name="offload", daemon=True)

    def resume(self) -> _Turn:
        """Give it a turn, which is done once it has paused or ended."""
        self._turns.put(turn := _Turn())
        if self._thread.ident is None:
            self._thread.start()
        return turn

    def abandon(self) -> None:
        self._turns.put(None)

    def _run(self, work: Callable[[], T]) -> None:
        AT_CHECKPOINT.set(self._pause_if_due)
        try:
            self._pause_if_due()
            self.outcome.set_result(work())
        except _Abandoned:
            pass
        except BaseException as error:  # noqa: BLE001 - it is raised again where the work is awaited
            self.outcome.set_exception(error)
        finally:
            self._end_turn()

    def _pause_if_due(self) -> None:
        if monotonic() < self._turn_ends:
            return
        self._end_turn()
        self._turn = self._turns.get()
        if self._turn is None:
            raise _Abandoned
        self._turn_ends, self._used = monotonic() + _TURN_SECONDS, thread_time()

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.set_result(thread_time() - self._used)


@dataclass(order=True, slots=True)
class _Waiter:
    rank: float
    number: int
    """Orders those of one rank."""
    share: Share | None = field(compare=False)
    woken: asyncio.Event = field(compare=False)


class _Scheduler:
    """Hands out the turns of one event loop, lowest rank first."""

    def __init__(self) -> None:
        self.lanes: dict[tuple[str, int], CallerQueue] = {}
        self._queue: list[_Waiter] = []
        self._numbers = itertools.count()
        self._pass_ends: float | None = None
        """When this pass of the loop has had its share of work. None until some has run."""
        self._is_pass_due = False
        self._overruns = 0

    async def wait_for_turn(self, share: Share | None, number: int | None = None) -> None:
        queue, rank = self._queue, share.rank if share else _RELAYING
        number = next(self._numbers) if number is None else number
        if (not queue or (rank, number) < (queue[0].rank, queue[0].number)) and self._has_time_for(rank):
            return
        insort(queue, waiter := _Waiter(rank, number, share, asyncio.Event()))
        try:
            while True:
                self._ask_for_pass()
                await waiter.woken.wait()
                waiter.woken.clear()
                if queue[0] is waiter and self._has_time_for(rank):
                    return
        finally:
            del queue[bisect_left(queue, waiter)]
            self._ask_for_pass()

    def promote(self, share: Share) -> None:
        """Move up the work that has waited since before its share was queued."""
        for waiter in [one for one in self._queue if one.share is share]:
            del self._queue[bisect_left(self._queue, waiter)]
            waiter.rank = share.rank
            insort(self._queue, waiter)
            self._ask_for_pass()

    async def run(self, work: Callable[[], T], share: Share) -> T:
        job, number = _Job(work), next(self._numbers)
        try:
            while True:
                await self.wait_for_turn(share, number)
                turn = job.resume()
                # The loop stands still meanwhile, so that the two do not fight for the interpreter.
                if concurrent.futures.wait([turn], _LOOP_WAITS_SECONDS).not_done:
                    await self._wait_out(asyncio.wrap_future(turn))
                share.charge(turn.result())
                if turn.result() > _LOOP_WAITS_SECONDS:  # What has piled up takes the loop several passes.
                    await asyncio.sleep(_TURN_SECONDS)
                if job.outcome.done():
                    return job.outcome.result()
        finally:
            job.abandon()

    async def _wait_out(self, overrun: asyncio.Future[float]) -> None:
        self._overruns += 1
        try:
            await asyncio.wait([overrun], timeout=_OTHERS_WAIT_SECONDS)
        finally:
            self._overruns -= 1
            self._ask_for_pass()
        if not overrun.done():
            await asyncio.wait([overrun])

    def _has_time_for(self, rank: float) -> bool:
        if self._is_held(rank):
            return False
        if self._pass_ends is None:
            self._pass_ends = monotonic() + _TURN_SECONDS
            self._ask_for_pass()
            return True
        return monotonic() < self._pass_ends

    def _is_held(self, rank: float) -> bool:
        return self._overruns > 0 and rank != _RELAYING

    def _ask_for_pass(self) -> None:
        if not self._is_pass_due:
            self._is_pass_due = True
            asyncio.get_running_loop().call_soon(self._begin_pass)

    def _begin_pass(self) -> None:
        self._is_pass_due, self._pass_ends = False, None
        for waiter in self._queue[:_WOKEN_PER_PASS]:
            if not self._is_held(waiter.rank):
                waiter.woken.set()


_SCHEDULERS: WeakKeyDictionary[asyncio.AbstractEventLoop, _Scheduler] = WeakKeyDictionary()


def _scheduler() -> _Scheduler:
    loop = asyncio.get_running_loop()
    return _SCHEDULERS.get(loop) or _SCHEDULERS.setdefault(loop, _Scheduler())
