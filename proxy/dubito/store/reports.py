"""Reports by id: readable at once from memory, and written in batches behind the replies."""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec

from dubito.core.errors import ApiError
from dubito.core.report import Report
from dubito.store.sqlite import ReportFile

T = TypeVar("T")
log = logging.getLogger(__name__)

_BATCH_SECONDS = 0.2
_IDLE_SECONDS = 60


class ReportStore:
    def __init__(self, file: ReportFile, keeps_text: bool) -> None:
        self._file = file
        self._keeps_text = keeps_text
        self._thread = ThreadPoolExecutor(1, "store")
        self._pending: dict[str, tuple[str, Report, asyncio.Event]] = {}
        self._unwritten: dict[str, tuple[str, Report]] = {}
        self._has_work = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._writer = asyncio.create_task(self._write_forever())

    async def close(self) -> None:
        if self._writer:
            self._writer.cancel()
        await self._write()
        await self._in_thread(self._file.close)
        self._thread.shutdown(wait=False)

    def put(self, caller: str, report: Report) -> None:
        """A pending report must be followed by its final one."""
        if report.status == "pending":
            self._pending[report.id] = caller, report, asyncio.Event()
            return
        self._unwritten[report.id] = caller, report
        self._has_work.set()
        if pending := self._pending.pop(report.id, None):
            pending[2].set()

    async def get(self, report_id: str, caller: str, wait_seconds: float) -> bytes | None:
        """The report as JSON, for the caller that it was made for."""
        if (pending := self._pending.get(report_id)) and pending[0] == caller and wait_seconds:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(pending[2].wait(), wait_seconds)
        if held := self._unwritten.get(report_id) or self._pending.get(report_id):
            return self._encode(held[1]) if held[0] == caller else None
        try:
            stored = await self._in_thread(lambda: self._file.read(report_id, caller))
        except sqlite3.Error as error:
            raise ApiError(503, "store_unavailable", f"The report store cannot be read: {error}.") from None
        return None if stored is None else stored.encode()

    def _encode(self, report: Report) -> bytes:
        return msgspec.json.encode(report if self._keeps_text else report.without_text())

    async def _write_forever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):  # With no traffic, old reports must still expire.
                await asyncio.wait_for(self._has_work.wait(), _IDLE_SECONDS)
            await asyncio.sleep(_BATCH_SECONDS)
            await self._write()

    async def _write(self) -> None:
        self._has_work.clear()
        batch = dict(self._unwritten)
        rows = ((key, caller, self._encode(report).decode()) for key, (caller, report) in batch.items())
        try:
            await self._in_thread(lambda: self._file.write(rows))
        except sqlite3.Error as error:
            log.error("%d reports could not be stored: %s", len(batch), error)
        for key in batch:
            del self._unwritten[key]

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)
