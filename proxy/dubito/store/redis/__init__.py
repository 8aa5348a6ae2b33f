"""The store that replicas share. Without Redis they lose the sharing, and keep serving."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from dubito.core.records import Entry, Feedback, Summary
from dubito.core.store import Cache
from dubito.store import BY_CALLER, FOR_DESK
from dubito.store.counters import Change, Counted, SharedCounters
from dubito.store.health import MAX_HELD, in_time, unavailable
from dubito.store.redis import keys
from dubito.store.redis.cache import SharedCache
from dubito.store.redis.connection import Command, RedisConnection, Replies

# Entries may hold whole conversations, so few are asked for at once.
_PAGE = 20
_POLL_SECONDS = 0.05
# A replica that is killed leaves its pending reports behind.
_PENDING_SECONDS = 3600

_COUNT = """
local known, amount, wanted, limit, seconds = unpack(ARGV)
local count = (redis.call('GET', KEYS[1]) or known) + amount
local taken = math.max(0, math.min(tonumber(wanted), limit - count))
redis.call('SET', KEYS[1], count + taken, 'EX', seconds)
return {taken, count + taken}
"""
# A question stands for review by its first report, so asking it again adds nothing to its chance.
_OFFER = """
local first, labelled, question, id, created, seconds = KEYS[1], KEYS[2], unpack(ARGV)
if redis.call('SISMEMBER', labelled, question) == 0 and redis.call('SET', first, id, 'NX', 'EX', seconds) then
    for at = 3, #KEYS do
        redis.call('ZADD', KEYS[at], created, id)
        redis.call('ZREMRANGEBYSCORE', KEYS[at], '-inf', ARGV[5])
        redis.call('EXPIRE', KEYS[at], ARGV[6])
    end
end
"""
_LABEL = """
local id, label, reviewer = unpack(ARGV)
local earlier = redis.call('HGET', KEYS[1], id)
local whose = earlier and cjson.decode(earlier).feedback.reviewer
if type(whose) == 'string' and whose ~= reviewer then return 0 end
redis.call('HSET', KEYS[1], id, label)
return 1
"""


class _Label(Struct):
    caller: str
    feedback: Feedback


class RedisStore:
    """A `Store` in Redis. While Redis is down it holds the latest entries, and sends them afterwards."""

    def __init__(self, url: str, retention_hours: float) -> None:
        self._redis = RedisConnection(url, self._catch_up)
        self.counters = SharedCounters(self._count)
        self._retention = retention_hours * 3600
        self._held: dict[str, Entry] = {}
        """Those that Redis does not have yet, oldest first."""

    @property
    def is_up(self) -> bool:
        return self._redis.health.is_up

    def cache(self, local: Cache) -> Cache:
        return SharedCache(local, self._redis)

    async def start(self) -> None:
        self._redis.start()

    async def close(self) -> None:
        await self._redis.health.outwait_hiccup()
        await self.counters.settle()
        await self._redis.close()

    def put(self, entry: Entry) -> Awaitable[object]:
        return asyncio.ensure_future(in_time(self._send(entry)))

    def _send(self, entry: Entry) -> asyncio.Future[Replies]:
        def release(sent: asyncio.Future[Replies]) -> None:
            if sent.result() is not None and self._held.get(entry.report.id) is entry:
                del self._held[entry.report.id]

        self._held[entry.report.id] = entry
        if len(self._held) > MAX_HELD:
            del self._held[next(iter(self._held))]
        sending = self._redis.send(*self._writes(entry) if self.is_up else ())
        sending.add_done_callback(release)
        return sending

    async def get(self, report_id: str, caller: str | None, wait_seconds: float = 0) -> Entry | None:
        give_up = time.monotonic() + wait_seconds
        while True:
            entry = self._held.get(report_id) or (await self._read([report_id]))[0]
            if entry is None or caller not in (None, entry.caller):
                return None
            if entry.report.status != "pending" or time.monotonic() >= give_up:
                return entry
            await asyncio.sleep(_POLL_SECONDS)

    async def recent(self, count: int, before: float = math.inf) -> list[Summary]:
        since = time.time() - self._retention
        (ids,) = await self._ask(("ZREVRANGEBYSCORE", keys.RECENT, f"({before!r}", since, "LIMIT", 0, count))
        texts = await self._ask(*(("GET", keys.summary(each.decode())) for each in ids))
        found = {each: json.decode(text, type=Summary) for each, text in zip(ids, texts, strict=True) if text}
        async for entry in self._each([each for each in ids if each not in found]):
            found[entry.report.id.encode()] = entry.summary()
        return [found[each] for each in ids if each in found]

    async def review(self, caller: str | None, count: int, for_desk: bool = False) -> list[Entry]:
        awaiting = await self._awaiting(caller)
        if (lacking := count - len(awaiting)) > 0:
            await self._draw(caller, lacking)
            awaiting = await self._awaiting(caller)
        if for_desk:
            return awaiting[:count]
        await self._ask(
            *(("SET", keys.drawn(one.report.id), BY_CALLER, "XX", "KEEPTTL") for one in awaiting[:count])
        )
        return [replace(entry, is_on_desk=False) for entry in awaiting[:count]]

    async def _draw(self, caller: str | None, lacking: int) -> None:
        pool = keys.undrawn(caller)
        _, ids = await self._ask(
            ("ZREMRANGEBYSCORE", pool, "-inf", time.time() - self._retention), ("ZRANDMEMBER", pool, lacking)
        )
        drawn = await self._unexpired(ids or ())
        await self._ask(*itertools.chain.from_iterable(map(self._drawing, drawn)))

    async def add_feedback(self, caller: str, feedback: Feedback) -> bool:
        label = json.encode(_Label(caller, feedback))
        commands: list[Command] = [
            ("EVAL", _LABEL, 1, keys.FEEDBACK, feedback.id, label, feedback.reviewer or "")
        ]
        if feedback.is_drawn:
            commands += [("SADD", keys.labelled(caller), feedback.question), *_leaving(feedback.id, caller)]
        return bool((await self._ask(("MULTI",), *commands, ("EXEC",)))[-1][0])

    async def feedback(self, caller: str | None = None) -> list[Feedback]:
        found, cursor = dict[bytes, bytes](), None
        while cursor != b"0":
            ((cursor, flat),) = await self._ask(("HSCAN", keys.FEEDBACK, cursor or 0, "COUNT", 500))
            found |= dict(zip(flat[::2], flat[1::2], strict=True))
        labels = (json.decode(found[report_id], type=_Label) for report_id in sorted(found))
        return [label.feedback for label in labels if caller in (None, label.caller)]

    async def _count(self, change: Change) -> Counted | None:
        quota, seconds = change.quota, max(1, round(change.quota.expires - time.time()))
        values = change.known, change.amount, change.wanted, quota.limit, seconds
        sending = self._redis.send(("EVAL", _COUNT, 1, keys.counter(quota.name), *values))
        return Counted(*replies[0]) if (replies := await asyncio.shield(sending)) else None

    def _catch_up(self) -> None:
        self.counters.catch_up()
        for entry in list(self._held.values()):
            self._send(entry)

    def _seconds_left(self, entry: Entry) -> int:
        return max(1, round(entry.created + self._retention - time.time()))

    def _writes(self, entry: Entry) -> list[Command]:
        report, seconds = entry.report, self._seconds_left(entry)
        if report.status == "pending":
            return [("SET", keys.report(report.id), json.encode(entry), "EX", min(seconds, _PENDING_SECONDS))]
        commands: list[Command] = [
            ("SET", keys.report(report.id), json.encode(entry), "PXAT", self._end_ms(entry)),
            ("SET", keys.summary(report.id), json.encode(entry.summary()), "PXAT", self._end_ms(entry)),
            ("ZADD", keys.RECENT, entry.created, report.id),
            ("ZREMRANGEBYSCORE", keys.RECENT, "-inf", time.time() - self._retention),
        ]
        if entry.seen:
            caller = entry.caller
            names = (
                keys.first(caller, entry.question),
                keys.labelled(caller),
                *map(keys.undrawn, (caller, None)),
            )
            values = entry.question, report.id, entry.created, seconds
            ageing = time.time() - self._retention, round(self._retention) + 1
            commands.append(("EVAL", _OFFER, len(names), *names, *values, *ageing))
        return commands

    def _end_ms(self, entry: Entry) -> int:
        return round(1000 * (entry.created + self._retention))

    def _drawing(self, entry: Entry) -> list[Command]:
        report_id, scopes = entry.report.id, (entry.caller, None)
        return [
            ("SET", keys.drawn(report_id), FOR_DESK, "NX", "PXAT", self._end_ms(entry)),
            *(("ZADD", keys.awaiting(scope), entry.created, report_id) for scope in scopes),
            *(("EXPIRE", keys.awaiting(scope), round(self._retention) + 1) for scope in scopes),
            *(("ZREM", keys.undrawn(scope), report_id) for scope in scopes),
        ]

    async def _awaiting(self, caller: str | None) -> list[Entry]:
        name = keys.awaiting(caller)
        _, ids = await self._ask(
            ("ZREMRANGEBYSCORE", name, "-inf", time.time() - self._retention), ("ZRANGE", name, 0, -1)
        )
        return await self._unexpired(ids)

    async def _unexpired(self, ids: Sequence[bytes]) -> list[Entry]:
        return [entry async for entry in self._each(ids)]

    async def _each(self, ids: Sequence[bytes]) -> AsyncIterator[Entry]:
        for at in range(0, len(ids), _PAGE):
            for entry in filter(None, await self._read([each.decode() for each in ids[at : at + _PAGE]])):
                yield entry

    async def _read(self, ids: Sequence[str]) -> list[Entry | None]:
        found = await self._ask(*(("MGET", keys.report(each), keys.drawn(each)) for each in ids))
        return [
            text
            and replace(json.decode(text, type=Entry), is_drawn=bool(how), is_on_desk=how == b"%d" % FOR_DESK)
            for text, how in found
        ]

    async def _ask(self, *commands: Command) -> list[Any]:
        await self._redis.health.require_speed()
        if (replies := await asyncio.shield(self._redis.send(*commands))) is None:
            raise unavailable(self._redis.health.trouble)
        return replies


def _leaving(report_id: str, caller: str) -> list[Command]:
    return [("ZREM", keys.awaiting(scope), report_id) for scope in (caller, None)]
