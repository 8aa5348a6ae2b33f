"""Whether a store can be used. One that is slow counts as down, so that no reply waits for it."""

import asyncio
import contextlib
import logging
from typing import Any

from dubito.core.errors import ApiError

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 0.25
"""The longest that a reply waits for one step of the store."""
RETRY_SECONDS = 0.5
MAX_HELD = 5_000
"""How many reports wait in memory for a store that is down."""
_STEPS = 5


async def in_time(work: asyncio.Future[Any], seconds: float = PATIENCE_SECONDS) -> bool:
    """Wait for `work`, and return whether it is done. It is never cancelled."""
    for _ in range(_STEPS):  # A stall of this process uses up one step, and is not blamed on the store.
        if work.done():
            break
        await asyncio.wait([work], timeout=seconds / _STEPS)
    return work.done()


def unavailable(trouble: str | None) -> ApiError:
    """Return the error for a caller who needs the store."""
    return ApiError(503, "store_unavailable", f"The store cannot be used: {trouble}.")


class Health:
    """What is wrong with a store, if anything. It logs one line when the store is lost, and one when back."""

    def __init__(self) -> None:
        self.trouble: str | None = None
        self.is_slow = False
        self._is_back = asyncio.Event()

    @property
    def is_up(self) -> bool:
        return self.trouble is None

    async def watch(self, work: asyncio.Future[Any], seconds: float = PATIENCE_SECONDS) -> None:
        """Wait for `work`, but take the store for lost once it has had `seconds`."""
        self.is_slow = not await in_time(work, seconds)
        if self.is_slow:
            self.lose(f"it took more than {seconds:g} s to answer")

    def lose(self, trouble: str) -> None:
        if self.is_up:
            log.warning("Dubito serves without its store until that is back: %s", trouble)
            self._is_back.clear()
        self.trouble = trouble

    def regain(self) -> bool:
        """Note that all went well, and return whether that brought the store back."""
        if self.is_up or self.is_slow:
            return False
        log.warning("The store is back")
        self.trouble = None
        self._is_back.set()
        return True

    async def outwait_hiccup(self) -> None:
        """Give a slow store a moment to come back, so that one slow write refuses no label."""
        if self.is_slow:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECONDS):
                    await self._is_back.wait()

    async def require_speed(self) -> None:
        """Raise `ApiError` if the store is slow, and stays so."""
        await self.outwait_hiccup()
        if self.is_slow:
            raise unavailable(self.trouble)
