"""The store of a single process, in an SQLite file."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from dubito.core.errors import ApiError, SetupError
from dubito.core.records import Entry, Feedback
from dubito.core.store import Cache
from dubito.store.memory import MemoryCounters

T = TypeVar("T")
log = logging.getLogger(__name__)

FORMAT_VERSION = 1
IN_MEMORY = ":memory:"

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS reports (
    id TEXT PRIMARY KEY, caller TEXT NOT NULL, created REAL NOT NULL, question TEXT NOT NULL,
    is_seen INTEGER NOT NULL, is_drawn INTEGER NOT NULL, entry TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS reports_by_age ON reports (created);
CREATE TABLE IF NOT EXISTS feedback (
    id TEXT PRIMARY KEY, caller TEXT NOT NULL, question TEXT NOT NULL, is_drawn INTEGER NOT NULL,
    feedback TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS counters (name TEXT PRIMARY KEY, count INTEGER NOT NULL, expires REAL NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
"""
_THE_CALLERS = "caller = coalesce(:caller, caller)"
_ENTRIES = f"SELECT entry, is_drawn FROM reports WHERE {_THE_CALLERS} AND created >= :since"
_AWAITING = f"{_ENTRIES} AND is_drawn AND id NOT IN (SELECT id FROM feedback WHERE is_drawn) ORDER BY id"
_DRAW = f"""
UPDATE reports SET is_drawn = 1 WHERE id IN (
    SELECT min(id) FROM reports
    WHERE {_THE_CALLERS} AND created >= :since AND is_seen
        AND question NOT IN (SELECT question FROM feedback WHERE {_THE_CALLERS} AND is_drawn)
    GROUP BY question HAVING NOT max(is_drawn) ORDER BY random() LIMIT :count
)
"""

_BATCH_SECONDS = 0.2
_IDLE_SECONDS = 60


class StoreFile:
    """The SQLite file and its queries. The methods block, so the store runs them on one thread."""

    def __init__(self, path: str, retention_hours: float) -> None:
        self._retention_seconds = retention_hours * 3600
        try:
            if path != IN_MEMORY:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).touch(0o600)
            self._db = sqlite3.connect(path, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise SetupError(
                    f"The store {path} was written by a newer Dubito. Upgrade, or choose another"
                )
            self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_SCHEMA}")
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise SetupError(
                f"The store {path} cannot be opened: {reason}. Choose another with --store"
            ) from None

    def write(self, entries: Iterable[Entry], counts: Mapping[str, tuple[int, float]]) -> None:
        """Save entries and counts, and delete what has expired, in one transaction."""
        now = time.time()
        rows = [(e.report.id, e.caller, e.created, e.question, e.seen is not None, _text(e)) for e in entries]
        counted = [(name, *held) for name, held in counts.items()]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO reports VALUES (?, ?, ?, ?, ?, 0, ?)", rows)
            self._db.executemany("INSERT OR REPLACE INTO counters VALUES (?, ?, ?)", counted)
            self._db.execute("DELETE FROM reports WHERE created < ?", [now - self._retention_seconds])
            self._db.execute("DELETE FROM counters WHERE expires < ?", [now])

    def counts(self) -> dict[str, tuple[int, float]]:
        return {name: (count, expires) for name, count, expires in self._db.execute("SELECT * FROM counters")}

    def read(self, report_id: str, caller: str | None) -> Entry | None:
        return next(iter(self._entries(f"{_ENTRIES} AND id = :id", caller, id=report_id)), None)

    def recent(self, count: int) -> list[Entry]:
        return self._entries(f"{_ENTRIES} ORDER BY created DESC LIMIT :count", None, count=count)

    def review(self, caller: str | None, count: int) -> list[Entry]:
        with self._db:
            lacking = max(count - len(self._entries(_AWAITING, caller)), 0)
            self._db.execute(_DRAW, {**self._scope(caller), "count": lacking})
        return self._entries(_AWAITING, caller)[:count]

    def add_feedback(self, caller: str, feedback: Feedback) -> None:
        row = (feedback.id, caller, feedback.question, feedback.is_drawn, _text(feedback))
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            with self._db:
                self._db.execute("INSERT OR REPLACE INTO feedback VALUES (?, ?, ?, ?, ?)", row)
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def feedback(self) -> list[Feedback]:
        rows = self._db.execute("SELECT feedback FROM feedback ORDER BY id")
        return [json.decode(text, type=Feedback) for (text,) in rows]

    def close(self) -> None:
        self._db.close()

    def _scope(self, caller: str | None) -> dict[str, object]:
        return {"caller": caller, "since": time.time() - self._retention_seconds}

    def _entries(self, query: str, caller: str | None, **more: object) -> list[Entry]:
        rows = self._db.execute(query, self._scope(caller) | more)
        return [replace(json.decode(text, type=Entry), is_drawn=bool(is_drawn)) for text, is_drawn in rows]


def _text(value: object) -> str:
    return json.encode(value).decode()


class EmbeddedStore:
    """A `Store` whose entries are readable at once from memory, and are written to SQLite in batches."""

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
