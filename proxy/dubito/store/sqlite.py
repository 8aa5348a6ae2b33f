"""The SQLite file. Its methods block, so they run on one thread of their own."""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import json

from dubito.core.errors import SetupError
from dubito.core.feedback import Feedback
from dubito.core.observation import Observation
from dubito.core.report import Report
from dubito.store.entry import Entry

FORMAT_VERSION = 1
IN_MEMORY = ":memory:"

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS reports (
    id TEXT PRIMARY KEY, caller TEXT NOT NULL, created REAL NOT NULL, report TEXT NOT NULL,
    question TEXT NOT NULL, seen TEXT, is_drawn INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS reports_by_age ON reports (created);
CREATE TABLE IF NOT EXISTS feedback (
    id TEXT PRIMARY KEY, caller TEXT NOT NULL, question TEXT NOT NULL, is_drawn INTEGER NOT NULL,
    feedback TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
"""
_ENTRIES = """
SELECT caller, report, question, seen, is_drawn FROM reports WHERE caller = :caller AND created >= :since
"""
_AWAITING = f"{_ENTRIES} AND is_drawn AND id NOT IN (SELECT id FROM feedback WHERE is_drawn) ORDER BY id"
# Each question has the same chance, however often it was asked, and is drawn once.
_DRAW = """
UPDATE reports SET is_drawn = 1 WHERE id IN (
    SELECT min(id) FROM reports
    WHERE caller = :caller AND created >= :since AND seen IS NOT NULL
        AND question NOT IN (SELECT question FROM feedback WHERE caller = :caller AND is_drawn)
    GROUP BY question HAVING NOT max(is_drawn) ORDER BY random() LIMIT :count
)
"""


class ReportFile:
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

    def write(self, entries: Iterable[Entry]) -> None:
        """Expired reports go at the same time."""
        now = time.time()
        rows = [
            (e.report.id, e.caller, now, _text(e.report), e.question, e.seen and _text(e.seen))
            for e in entries
        ]
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO reports VALUES (?, ?, ?, ?, ?, ?, 0)", rows)
            self._db.execute("DELETE FROM reports WHERE created < ?", [now - self._retention_seconds])

    def read(self, report_id: str, caller: str) -> Entry | None:
        return next(iter(self._entries(f"{_ENTRIES} AND id = :id", caller, id=report_id)), None)

    def review(self, caller: str, count: int) -> list[Entry]:
        """Those that await a label come again, so that nobody picks which answers to label."""
        with self._db:
            lacking = max(count - len(self._entries(_AWAITING, caller)), 0)
            self._db.execute(_DRAW, {**self._scope(caller), "count": lacking})
        return self._entries(_AWAITING, caller)[:count]

    def add_feedback(self, caller: str, feedback: Feedback) -> None:
        """It is on the disk when this returns. A later label for a report replaces the earlier."""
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

    def _scope(self, caller: str) -> dict[str, object]:
        return {"caller": caller, "since": time.time() - self._retention_seconds}

    def _entries(self, query: str, caller: str, **more: object) -> list[Entry]:
        return [
            Entry(
                caller,
                json.decode(report, type=Report),
                question,
                json.decode(seen, type=Observation) if seen else None,
                bool(is_drawn),
            )
            for caller, report, question, seen, is_drawn in self._db.execute(
                query, self._scope(caller) | more
            )
        ]


def _text(value: object) -> str:
    return json.encode(value).decode()
