"""A key's daily allowance of extra tokens."""

import asyncio
import time

from dubito.core.store import Counters, Quota

_DAY_SECONDS = 24 * 3600


class DailyQuota:
    """It is opened for one request, and charges the day (UTC) on which that began."""

    def __init__(self, counters: Counters, key: str, tokens_per_day: int) -> None:
        day = int(time.time() // _DAY_SECONDS)
        self.quota = Quota(f"tokens:{key}:{day}", tokens_per_day, expires=(day + 2) * _DAY_SECONDS)
        self._counters = counters

    async def take(self, tokens: int) -> int:
        """As many of `tokens` as are left."""
        taking = asyncio.ensure_future(self._counters.take(self.quota, tokens))
        try:
            return await asyncio.shield(taking)
        except asyncio.CancelledError:  # The store may have counted them already.
            taking.add_done_callback(lambda done: None if done.cancelled() else self.give_back(done.result()))
            raise

    def give_back(self, tokens: int) -> None:
        if tokens:
            self._counters.add(self.quota, -tokens)
