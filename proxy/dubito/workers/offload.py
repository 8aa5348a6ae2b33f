"""Keep long computations off the event loop without taxing short ones, and wait for calls side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

# Below this many characters, pure work takes a few milliseconds, and a thread would cost more than it frees.
INLINE_CHARACTERS = 20_000


async def offload(characters: int, work: Callable[[], T]) -> T:
    """Run `work` here if its input of `characters` is short, and otherwise on a thread."""
    return work() if characters < INLINE_CHARACTERS else await asyncio.to_thread(work)


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await all of `work` at once. A failure is raised only when the rest, which is paid for, has ended."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
