"""A cache in memory, with Redis behind it for what other replicas have cached."""

import math
from collections.abc import Mapping, Sequence

from dubito.core.store import Cache
from dubito.store.redis import keys as names
from dubito.store.redis.link import Link


class SharedCache:
    def __init__(self, local: Cache, link: Link) -> None:
        self._local = local
        self._link = link

    async def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found = await self._local.get(keys)
        lacking = [names.cached(key) for key, value in zip(keys, found, strict=True) if value is None]
        if not lacking or not (replies := await self._link.send(("MGET", *lacking))):
            return found
        shared = iter(replies[0])
        return [next(shared) if value is None else value for value in found]

    def put(self, items: Mapping[bytes, bytes], seconds: float) -> None:
        self._local.put(items, seconds)
        lasting = "PX", math.ceil(1000 * seconds)
        if items:
            self._link.send(*(("SET", names.cached(key), value, *lasting) for key, value in items.items()))
