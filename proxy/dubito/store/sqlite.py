"""The SQLite file. Its methods block, so they run on one thread of their own."""

import sqlite3
import time
from collections.abc import Iterable
from pathlib import Path

from dubito.core.errors import SetupError

FORMAT_VERSION = 1
IN_MEMORY = ":memory:"

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS reports (
    id TEXT PRIMARY KEY, caller TEXT NOT NULL, created REAL NOT NULL, report TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS reports_by_age ON reports (created);
PRAGMA user_version = {FORMAT_VERSION};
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

    def write(self, rows: Iterable[tuple[str, str, str]]) -> None:
        """Rows of id, caller and report. Expired reports go at the same time."""
        now = time.time()
        with self._db:
            self._db.executemany(
                "INSERT OR REPLACE INTO reports (id, caller, report, created) VALUES (?, ?, ?, ?)",
                [(*row, now) for row in rows],
            )
            self._db.execute("DELETE FROM reports WHERE created < ?", [now - self._retention_seconds])

    def read(self, report_id: str, caller: str) -> str | None:
        query = "SELECT report FROM reports WHERE id = ? AND caller = ? AND created >= ?"
        row = self._db.execute(query, [report_id, caller, time.time() - self._retention_seconds]).fetchone()
        return str(row[0]) if row else None

    def close(self) -> None:
        self._db.close()
