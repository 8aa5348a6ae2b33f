"""The counters and the cache that replicas share. Both work on alone while Redis is down."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence

from msgspec import Struct

from dubito.core.store import Cache, Quota
from dubito.store.redis import keys as names
from dubito.store.redis.connection import RedisConnection, Replies

# A Redis that has lost a count starts again from what this replica last heard.
_COUNT = """
local known, change, wanted, limit, seconds = unpack(ARGV)
local count = (redis.call('GET', KEYS[1]) or known) + change
local taken = math.max(0, math.min(tonumber(wanted), limit - count))
redis.call('SET', KEYS[1], count + taken, 'EX', seconds)
return {taken, count + taken}
"""


class _Tally(Struct):
    quota: Quota
    known: int = 0
    """What Redis last said."""
    owed: int = 0
    """What Redis has not been told."""


class SharedCounters:
    """Quota counts in Redis. What a replica counted while Redis was down is added afterwards."""

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis
        self._tallies: dict[str, _Tally] = {}

    async def take(self, quota: Quota, wanted: int) -> int:
        tally = self._tally(quota)
        if replies := await asyncio.shield(self._send(tally, 0, wanted)):
            return int(replies[0][0])
        taken = max(0, min(wanted, quota.limit - tally.known - tally.owed))
        tally.owed += taken
        return taken

    def add(self, quota: Quota, amount: int) -> None:
        self._send(self._tally(quota), amount, 0)

    def catch_up(self) -> None:
        for tally in self._tallies.values():
            self._send(tally, 0, 0)

    def _send(self, tally: _Tally, amount: int, wanted: int) -> asyncio.Future[Replies]:
        quota, change, tally.owed = tally.quota, tally.owed + amount, 0
        seconds = max(1, round(quota.expires - time.time()))
        values = tally.known, change, wanted, quota.limit, seconds
        sending = self._redis.send(("EVAL", _COUNT, 1, names.counter(quota.name), *values))

        def note(sent: asyncio.Future[Replies]) -> None:
            if replies := sent.result():
                tally.known = replies[0][1]
            else:
                tally.owed += change

        if sending.done():  # At once, so that a `take` in the same breath sees what is owed.
            note(sending)
        else:
            sending.add_done_callback(note)
        return sending

    def _tally(self, quota: Quota) -> _Tally:
        if quota.name not in self._tallies:
            now = time.time()
            self._tallies = {name: t for name, t in self._tallies.items() if t.quota.expires > now}
        tally = self._tallies.setdefault(quota.name, _Tally(quota))
        tally.quota = quota  # A reload may have changed its limit.
        return tally


class SharedCache:
    """A cache in memory, with Redis behind it for what other replicas have cached."""

    def __init__(self, local: Cache, redis: RedisConnection) -> None:
        self._local = local
        self._redis = redis

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found = await self._local.get(keys)
        lacking = [names.cached(key) for key, value in zip(keys, found, strict=True) if value is None]
        if not lacking or not (replies := await self._redis.send(("MGET", *lacking))):
            return found
        shared = iter(replies[0])
        return [next(shared) if value is None else value for value in found]

    def put(self, items: Mapping[bytes, bytes], seconds: float) -> None:
        self._local.put(items, seconds)
        lasting = "PX", math.ceil(1000 * seconds)
        if items:
            self._redis.send(*(("SET", names.cached(key), value, *lasting) for key, value in items.items()))
