"""Counters and a cache in this process's memory."""

import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence

from dubito.core.store import Quota

# What Python spends on an item beside its bytes.
_OVERHEAD_BYTES = 300


class MemoryCounters:
    """Quota counts in a dict."""

    def __init__(self) -> None:
        self._counts: dict[str, tuple[int, float]] = {}
        """By name: the count, and when it expires."""

    async def take(self, quota: Quota, wanted: int) -> int:
        taken = max(0, min(wanted, quota.limit - self.count(quota)))
        self.add(quota, taken)
        return taken

    def add(self, quota: Quota, amount: int) -> None:
        if quota.name not in self._counts:
            now = time.time()
            self._counts = {name: held for name, held in self._counts.items() if held[1] > now}
        self._counts[quota.name] = self.count(quota) + amount, quota.expires

    def count(self, quota: Quota) -> int:
        return self._counts.get(quota.name, (0, 0))[0]


class MemoryCache:
    """An LRU cache of at most `max_bytes`, whose items expire."""

    def __init__(self, max_bytes: int) -> None:
        self._room = self._max_bytes = max_bytes
        self._items: OrderedDict[bytes, tuple[bytes, float]] = OrderedDict()

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        now = time.monotonic()
        return [self._fresh(key, now) for key in keys]

    def put(self, items: Mapping[bytes, bytes], seconds: float) -> None:
        now = time.monotonic()
        for key, value in items.items():
            self._drop(key)
            if (size := len(value) + _OVERHEAD_BYTES) <= self._max_bytes:
                self._items[key] = value, now + seconds
                self._room -= size
        while self._items and (self._room < 0 or next(iter(self._items.values()))[1] <= now):
            self._drop(next(iter(self._items)))

    def _fresh(self, key: bytes, now: float) -> bytes | None:
        if (item := self._items.get(key)) is None or item[1] <= now:
            return None
        self._items.move_to_end(key)
        return item[0]

    def _drop(self, key: bytes) -> None:
        if item := self._items.pop(key, None):
            self._room += len(item[0]) + _OVERHEAD_BYTES
