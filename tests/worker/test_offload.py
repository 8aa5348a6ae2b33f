"""Pure work takes turns: with the event loop, and between callers."""

import asyncio
import itertools
import threading
import time

import pytest
from tests.support.proxy import until

from dubito.claims.reference import Reference
from dubito.core.checkpoints import AT_CHECKPOINT, checkpoint
from dubito.core.generation import Prompt
from dubito.fields.context import ValueIndex
from dubito.text.sentences import sentences
from dubito.text.terms import terms
from dubito.workers.offload import INLINE_CHARACTERS, Share, backlog_seconds, offload

LONG, HUGE = INLINE_CHARACTERS, 10**8


class Endless:
    def __init__(self):
        self.has_begun = self.has_ended = False

    def __call__(self):
        self.has_begun = True
        try:
            while True:
                try:
                    checkpoint()
                except Exception:  # noqa: BLE001 - as scoring does around each stage
                    continue
        finally:
            self.has_ended = True


def compute(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        checkpoint()


async def as_caller(caller, characters, work):
    with Share().queued(caller, characters):
        return await offload(characters, work)


async def test_long_work_returns_or_raises_as_if_it_had_been_called():
    assert await offload(LONG, lambda: compute(0.02) or 7) == 7
    with pytest.raises(ZeroDivisionError):
        await offload(LONG, lambda: 1 / 0)


async def test_many_short_jobs_leave_the_loop_passes_between_them():
    passes, seen = 0, []

    def short():
        compute(0.002)
        seen.append(passes)

    jobs = asyncio.gather(*(offload(10, short) for _ in range(60)))
    while not jobs.done():
        passes += 1
        await asyncio.sleep(0)
    assert len(seen) == 60
    assert max(len(list(run)) for _, run in itertools.groupby(seen)) <= 3


async def test_cancelled_work_stops_and_queued_work_never_begins():
    running, queued = Endless(), Endless()
    tasks = [asyncio.create_task(as_caller("a", HUGE, work)) for work in (running, queued)]
    await until(lambda: running.has_begun)
    for task in tasks:
        task.cancel()
    await until(lambda: running.has_ended and not any(t.name == "offload" for t in threading.enumerate()))
    assert not queued.has_begun or queued.has_ended


@pytest.mark.parametrize("neighbour", ["same", "other"])
@pytest.mark.parametrize("characters", [10, LONG])
async def test_a_smaller_request_passes_a_huge_one(neighbour, characters):
    huge = asyncio.create_task(as_caller("same", HUGE, endless := Endless()))
    await until(lambda: endless.has_begun)
    assert await as_caller(neighbour, characters, lambda: compute(0.02) or "done") == "done"
    assert not endless.has_ended
    huge.cancel()


async def test_work_that_is_far_longer_than_its_size_said_falls_behind():
    slow = asyncio.create_task(as_caller("a", LONG, endless := Endless()))
    await until(lambda: endless.has_begun)
    async with asyncio.timeout(20):
        assert await as_caller("b", 2 * LONG, lambda: "done") == "done"
    slow.cancel()


async def test_a_caller_passes_the_queue_of_another_whose_requests_keep_their_order():
    order, size = [], INLINE_CHARACTERS - 1

    def work(name):
        return lambda: (compute(0.006), order.append(name))

    burst = [as_caller("busy", size, work(number)) for number in range(30)]
    await asyncio.gather(*burst, as_caller("quiet", size, work("quiet")))
    assert order.index("quiet") < 15
    assert [name for name in order if name != "quiet"] == list(range(30))


async def test_work_begun_ahead_of_scoring_passes_a_huge_request_once_it_is_queued():
    huge = asyncio.create_task(as_caller("a", HUGE, endless := Endless()))
    await until(lambda: endless.has_begun)
    with (share := Share()).applied():
        early = asyncio.create_task(offload(10, lambda: "done"))
    await as_caller("b", LONG, lambda: compute(0.02))
    with share.queued("b", 10):
        assert await early == "done"
    assert not endless.has_ended
    huge.cancel()


async def test_work_that_blocks_holds_up_nobody_else():
    release = threading.Event()
    blocked = asyncio.create_task(as_caller("a", LONG, release.wait))
    await asyncio.sleep(0)
    assert await as_caller("a", HUGE, lambda: "done") == "done"
    assert not blocked.done()
    release.set()
    assert await blocked


async def test_a_backlog_is_its_callers_own_and_ends_with_its_last_request():
    with Share().queued("a", HUGE) as lane:
        lane.waited_seconds = 3
        assert [backlog_seconds(*one) for one in [("a", HUGE), ("a", 10), ("b", HUGE)]] == [3, 0, 0]
    assert backlog_seconds("a", HUGE) == 0


@pytest.mark.parametrize(
    "read",
    [
        terms,
        sentences,
        lambda text: Reference((text,), Prompt("m", ())).text,
        lambda text: ValueIndex([text], frozenset()),
    ],
)
@pytest.mark.parametrize("piece", ["Pier {} is long. ", "pier {}\n", "第{}号码头很长。"])
def test_reading_text_comes_to_a_checkpoint_every_few_thousand_characters(read, piece):
    text, reached = "".join(map(piece.format, range(2000))), itertools.count()
    token = AT_CHECKPOINT.set(reached.__next__)
    try:
        read(text)
    finally:
        AT_CHECKPOINT.reset(token)
    assert next(reached) >= len(text) // 2000
