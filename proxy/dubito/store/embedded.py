"""The store of a single process: readable at once from memory, and written to SQLite in batches."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dubito.core.errors import ApiError
from dubito.core.records import Entry, Feedback
from dubito.core.store import Cache
from dubito.store.memory import MemoryCounters
from dubito.store.sqlite import StoreFile

T = TypeVar("T")
log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.2
_IDLE_SECONDS = 60


class EmbeddedStore:
    def __init__(self, file: StoreFile) -> None:
        self.counters = MemoryCounters(file.counts())
        self.is_up = True
        self._file = file
        self._thread = ThreadPoolExecutor(1, "store")
        self._pending: dict[str, tuple[Entry, asyncio.Event]] = {}
        self._unwritten: dict[str, Entry] = {}
        self._has_work = asyncio.Event()
        self._writing = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    def cache(self, local: Cache) -> Cache:
        return local

    async def start(self) -> None:
        self._writer = asyncio.create_task(self._write_forever())

    async def close(self) -> None:
        if self._writer:
            self._writer.cancel()
        await self._write()
        await self._in_thread(self._file.close)
        self._thread.shutdown(wait=False)

    def put(self, entry: Entry) -> Awaitable[None]:
        report = entry.report
        if report.status == "pending":
            self._pending[report.id] = entry, asyncio.Event()
        else:
            self._unwritten[report.id] = entry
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
        return await self._for_a_client(lambda: self._file.read(report_id, caller))

    async def recent(self, count: int) -> list[Entry]:
        await self._write()
        return await self._for_a_client(lambda: self._file.recent(count))

    async def review(self, caller: str | None, count: int) -> list[Entry]:
        await self._write()
        return await self._for_a_client(lambda: self._file.review(caller, count))

    async def add_feedback(self, caller: str, feedback: Feedback) -> None:
        await self._for_a_client(lambda: self._file.add_feedback(caller, feedback))

    async def feedback(self) -> list[Feedback]:
        return await self._for_a_client(self._file.feedback)

    async def _write_forever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):  # With no traffic, old reports must still expire.
                await asyncio.wait_for(self._has_work.wait(), _IDLE_SECONDS)
            await asyncio.sleep(_BATCH_SECONDS)
            await self._write()

    async def _write(self) -> None:
        async with self._writing:
            self._has_work.clear()
            batch, counts = dict(self._unwritten), dict(self.counters.counts)
            try:
                await self._in_thread(lambda: self._file.write(batch.values(), counts))
                self.is_up = True
            except sqlite3.Error as error:
                self.is_up = False
                log.error("%d reports could not be stored: %s", len(batch), error)
            for key in batch:
                del self._unwritten[key]

    async def _for_a_client(self, work: Callable[[], T]) -> T:
        try:
            return await self._in_thread(work)
        except sqlite3.Error as error:
            raise ApiError(503, "store_unavailable", f"The store cannot be used: {error}.") from None

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
