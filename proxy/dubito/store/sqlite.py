"""The SQLite file. Its methods block, so they run on one thread of their own."""

import sqlite3
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import json
from msgspec.structs import replace

from dubito.core.errors import SetupError
from dubito.core.records import Entry, Feedback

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


class StoreFile:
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
        """What has expired goes at the same time."""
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
