"""Prompt logprobs take memory for every position times the vocabulary, and have crashed servers."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from dubito.core.errors import Unavailable

# With a vocabulary of 150,000, these tokens' logprobs take 1.2 GB.
MAX_TOKENS = 2048
MAX_CALLS = 2
_WAITING_PER_CALL = 8


class Throttle:
    """Bounds the length and the number of one upstream's calls that read given text."""

    def __init__(self, max_tokens: int = MAX_TOKENS, max_calls: int = MAX_CALLS) -> None:
        self._max_tokens = max_tokens
        self._turns = asyncio.Semaphore(max_calls)
        self._places = max_calls * (1 + _WAITING_PER_CALL)

    @property
    def is_full(self) -> bool:
        return self._turns.locked()

    @contextlib.asynccontextmanager
    async def turn(self, tokens: int) -> AsyncIterator[None]:
        if tokens > self._max_tokens:
            raise Unavailable(
                "too_long", f"prompt and text are over max_forced_tokens ({self._max_tokens:,})"
            )
        if not self._places:  # A longer queue would hold every reply until its deadline.
            raise Unavailable("overloaded", "too many calls wait for max_forced_calls, so this one was shed")
        self._places -= 1
        try:
            async with self._turns:
                yield
        finally:
            self._places += 1
