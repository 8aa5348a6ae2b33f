"""Keep long computations off the event loop without taxing short ones, and wait for calls side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

# Below this many characters, pure work takes a few milliseconds, and a thread would cost more than it frees.
INLINE_CHARACTERS = 20_000


async def offload(characters: int, work: Callable[[], T]) -> T:
    return work() if characters < INLINE_CHARACTERS else await asyncio.to_thread(work)


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """A failure is raised only once the rest has ended, since calls under way are paid for."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results
