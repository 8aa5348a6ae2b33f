"""The store in an SQLite file, which the processes of one machine may share."""

import asyncio
import contextlib
import itertools
import logging
import math
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from dubito.core.records import Entry, Feedback, Summary
from dubito.core.store import Cache
from dubito.store.counters import Change, Counted, SharedCounters
from dubito.store.health import MAX_HELD, RETRY_SECONDS, Health, unavailable
from dubito.store.memory import MemoryCounters
from dubito.store.sqlite.file import FAULTS, FORMAT_VERSION, IN_MEMORY, StoreFile, reason_of

__all__ = ["FORMAT_VERSION", "EmbeddedStore", "StoreFile"]

T = TypeVar("T")
log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.2
_BATCH_ENTRIES = 200
_IDLE_SECONDS = 60
# More than a reply's patience, since the store's thread has to share the interpreter with a busy server.
_SLOW_SECONDS = 1.0


class EmbeddedStore:
    """A `Store` whose entries are readable at once from memory, and are written to SQLite in batches."""

    def __init__(self, file: StoreFile) -> None:
        self._shared = SharedCounters(self._count)
        self.counters = MemoryCounters() if file.path == IN_MEMORY else self._shared
        self._file = file
        self._health = Health()
        self._thread = ThreadPoolExecutor(1, "store")
        self._pending: dict[str, tuple[Entry, asyncio.Event]] = {}
        self._unwritten: dict[str, Entry] = {}
        self._gathering: tuple[list[Change], asyncio.Task[list[Counted] | None]] | None = None
        self._logged: set[str] = set()
        self._has_work = asyncio.Event()
        self._turn, self._writing, self._counting = asyncio.Lock(), asyncio.Lock(), asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None
        self._is_closed = False

    @property
    def is_up(self) -> bool:
        return self._health.is_up

    def cache(self, local: Cache) -> Cache:
        return local

    async def start(self) -> None:
        self._writer = asyncio.create_task(self._write_forever())

    async def close(self) -> None:
        if self._is_closed:
            return
        if self._writer:
            self._writer.cancel()
            await asyncio.wait([self._writer])
        await self._write()
        await self._shared.settle()
        if self._unwritten:
            log.error("%d reports could not be stored: %s", len(self._unwritten), self._health.trouble)
        async with self._turn:
            self._is_closed = True
            await asyncio.wrap_future(self._thread.submit(self._file.close))
        await asyncio.to_thread(self._thread.shutdown)

    def put(self, entry: Entry) -> Awaitable[None]:
        report = entry.report
        if report.status == "pending":
            self._pending[report.id] = entry, asyncio.Event()
        else:
            self._unwritten[report.id] = entry
            if len(self._unwritten) > MAX_HELD and not self.is_up:
                del self._unwritten[next(iter(self._unwritten))]
            self._has_work.set()
            if pending := self._pending.pop(report.id, None):
                pending[1].set()
        done: asyncio.Future[None] = asyncio.Future()
        done.set_result(None)
        return done

    async def get(self, report_id: str, caller: str | None, wait_seconds: float = 0) -> Entry | None:
        if (pending := self._pending.get(report_id)) and caller in (None, pending[0].caller) and wait_seconds:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(pending[1].wait(), wait_seconds)
        # A final report is in `_unwritten` before it leaves `_pending`, and on disk before it leaves that.
        waiting = self._pending.get(report_id)
        if held := waiting[0] if waiting else self._unwritten.get(report_id):
            return held if caller in (None, held.caller) else None
        return await self._for_a_client(partial(self._file.read, report_id, caller))

    async def recent(self, count: int, before: float = math.inf) -> list[Summary]:
        await self._health.require_speed()
        await self._write()
        found = await self._for_a_client(partial(self._file.recent, count, before))
        for report_id, summary in found.items():
            if summary is None and (entry := await self.get(report_id, None)):  # Release 1 stored none.
                found[report_id] = entry.summary()
        return [summary for summary in found.values() if summary]

    async def review(self, caller: str | None, count: int, for_desk: bool = False) -> list[Entry]:
        await self._health.require_speed()
        await self._write()
        return await self._for_a_client(partial(self._file.review, caller, count, for_desk))

    async def add_feedback(self, caller: str, feedback: Feedback) -> bool:
        return await self._for_a_client(partial(self._file.add_feedback, caller, feedback))

    async def feedback(self, caller: str | None = None) -> list[Feedback]:
        return await self._for_a_client(partial(self._file.feedback, caller))

    async def _write_forever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):  # With no traffic, old reports must still expire.
                async with asyncio.timeout(_IDLE_SECONDS if self.is_up else RETRY_SECONDS):
                    await self._has_work.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            await self._write()

    async def _write(self) -> None:
        """Write the entries that wait. It is also how a store that is down is tried again."""
        async with self._writing:
            self._has_work.clear()
            for _ in range(len(self._unwritten) // _BATCH_ENTRIES + 1):
                batch = list(itertools.islice(self._unwritten.values(), _BATCH_ENTRIES))
                try:
                    await self._in_thread(partial(self._file.write, batch))
                except FAULTS as error:
                    self._health.lose(f"{self._file.path}: {reason_of(error)}")
                    return
                for entry in batch:
                    if self._unwritten.get(entry.report.id) is entry:
                        del self._unwritten[entry.report.id]
            if self._health.regain():
                self._shared.catch_up()

    async def _count(self, change: Change) -> Counted | None:
        """The changes that gather during one transaction share the next."""
        if self._health.is_slow or self._is_closed:
            return None
        if self._gathering is None:
            changes = list[Change]()
            self._gathering = changes, asyncio.create_task(self._count_all(changes))
        changes, counting = self._gathering
        at = len(changes)
        changes.append(change)
        return counted[at] if (counted := await counting) else None

    async def _count_all(self, changes: list[Change]) -> list[Counted] | None:
        async with self._counting:
            self._gathering = None
            try:
                return await self._in_thread(partial(self._file.count, changes))
            except FAULTS as error:
                self._log_once(reason_of(error))
                return None

    async def _for_a_client(self, work: Callable[[], T]) -> T:
        try:
            return await self._in_thread(work, needs_speed=True)
        except FAULTS as error:
            self._log_once(reason := reason_of(error))
            raise unavailable(reason) from None

    def _log_once(self, reason: str) -> None:
        """Damage may spare the writing of reports, by which the store counts as up."""
        if self.is_up and reason not in self._logged:
            log.error("A part of the store %s cannot be used: %s", self._file.path, reason)
            self._logged.add(reason)

    async def _in_thread(self, work: Callable[[], T], needs_speed: bool = False) -> T:
        """Run one piece of work at a time, so that the wait for its turn is not taken for slowness."""
        if needs_speed:
            await self._health.require_speed()
        async with self._turn:
            if self._is_closed:
                raise sqlite3.ProgrammingError("Dubito is stopping")
            if needs_speed and self._health.is_slow:
                raise unavailable(self._health.trouble)
            running = asyncio.wrap_future(self._thread.submit(work))
            try:
                await self._health.watch(running, _SLOW_SECONDS)
                return await running
            finally:
                running.cancel()
                if not self.is_up:
                    self._has_work.set()
