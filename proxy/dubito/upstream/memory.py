"""A small table that forgets."""

import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

V = TypeVar("V")

_CAPACITY = 10_000


class TTLCache(Generic[V]):
    """Entries expire, because servers get upgraded. The oldest make room, because callers choose the keys."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: dict[int, tuple[float, V]] = {}

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(hash(key)) if self._entries else None
        return entry[1] if entry and entry[0] > self._clock() else None

    def put(self, key: Hashable, value: V, seconds: float) -> None:
        self.forget(key)
        if len(self._entries) >= _CAPACITY:
            del self._entries[next(iter(self._entries))]
        self._entries[hash(key)] = self._clock() + seconds, value  # The hash, as a key can be of any size.

    def forget(self, key: Hashable) -> None:
        self._entries.pop(hash(key), None)
