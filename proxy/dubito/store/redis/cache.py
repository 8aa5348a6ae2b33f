"""The cache that replicas share. It works on alone while Redis is down."""

import math
from collections.abc import Mapping, Sequence

from dubito.core.store import Cache
from dubito.store.health import in_time
from dubito.store.redis import keys as names
from dubito.store.redis.connection import RedisConnection


class SharedCache:
    """A cache in memory, with Redis behind it for what other replicas have cached."""

    def __init__(self, local: Cache, redis: RedisConnection) -> None:
        self._local = local
        self._redis = redis

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found = await self._local.get(keys)
        lacking = [names.cached(key) for key, value in zip(keys, found, strict=True) if value is None]
        if not lacking:
            return found
        if not await in_time(asking := self._redis.send(("MGET", *lacking))) or not (
            replies := asking.result()
        ):
            return found
        shared = iter(replies[0])
        return [next(shared) if value is None else value for value in found]

    def put(self, items: Mapping[bytes, bytes], seconds: float) -> None:
        self._local.put(items, seconds)
        lasting = "PX", math.ceil(1000 * seconds)
        if items:
            self._redis.send(*(("SET", names.cached(key), value, *lasting) for key, value in items.items()))
