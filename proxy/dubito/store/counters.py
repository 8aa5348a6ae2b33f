"""The quota counts that processes share through their store."""

import asyncio
import time
from collections.abc import Callable, Coroutine

from msgspec import Struct

from dubito.core.store import Quota
from dubito.store.health import in_time


class Change(Struct, frozen=True):
    """One atomic step on a count: add `amount`, then take as much of `wanted` as the limit leaves."""

    quota: Quota
    known: int
    """A store that has lost the count starts again from this."""
    amount: int
    wanted: int


class Counted(Struct, frozen=True):
    """What came of a `Change`."""

    taken: int
    count: int


class _Tally(Struct):
    quota: Quota
    known: int = 0
    """What the store last said."""
    owed: int = 0
    """What the store has not been told."""
    under_way: int = 0
    """What the store is being told."""


class SharedCounters:
    """Quota counts in a store. While that is down each process counts alone, and adds its part afterwards."""

    def __init__(self, apply: Callable[[Change], Coroutine[None, None, Counted | None]]) -> None:
        """`apply` gives None if the store cannot be used."""
        self._apply = apply
        self._tallies: dict[str, _Tally] = {}
        self._sending: set[asyncio.Task[Counted | None]] = set()

    async def take(self, quota: Quota, wanted: int) -> int:
        def take_back(late: asyncio.Task[Counted | None]) -> None:
            if not late.cancelled() and (counted := late.result()):
                self.add(quota, -counted.taken)

        tally = self._tally(quota)
        sending = self._send(tally, wanted)
        if not await in_time(sending):
            sending.add_done_callback(take_back)
        elif counted := sending.result():
            return counted.taken
        taken = max(0, min(wanted, quota.limit - self.count(quota)))
        tally.owed += taken
        return taken

    def add(self, quota: Quota, amount: int) -> None:
        tally = self._tally(quota)
        tally.owed += amount
        self._send(tally)

    def count(self, quota: Quota) -> int:
        """The count as far as this process knows."""
        tally = self._tally(quota)
        return tally.known + tally.owed + tally.under_way

    def catch_up(self) -> None:
        """Tell a store that is back what it has missed."""
        for tally in self._tallies.values():
            self._send(tally)

    async def settle(self) -> None:
        """Wait for the changes that are under way."""
        while self._sending:
            await asyncio.wait(self._sending)

    def _send(self, tally: _Tally, wanted: int = 0) -> asyncio.Task[Counted | None]:
        change = Change(tally.quota, tally.known, tally.owed, wanted)
        tally.owed, tally.under_way = 0, tally.under_way + change.amount

        async def send() -> Counted | None:
            counted = await self._apply(change)
            tally.under_way -= change.amount
            if counted:
                tally.known = counted.count
            else:
                tally.owed += change.amount
            return counted

        self._sending.add(sending := asyncio.create_task(send()))
        sending.add_done_callback(self._sending.discard)
        return sending

    def _tally(self, quota: Quota) -> _Tally:
        if quota.name not in self._tallies:
            now = time.time()
            self._tallies = {name: t for name, t in self._tallies.items() if t.quota.expires > now}
        tally = self._tallies.setdefault(quota.name, _Tally(quota))
        tally.quota = quota  # A reload may have changed its limit.
        return tally
