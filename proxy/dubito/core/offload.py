"""Keep long computations off the event loop without taxing short ones."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Below this many characters, pure work takes a few milliseconds, and a thread would cost more than it frees.
INLINE_CHARACTERS = 20_000


async def offload(characters: int, work: Callable[[], T]) -> T:
    return work() if characters < INLINE_CHARACTERS else await asyncio.to_thread(work)
