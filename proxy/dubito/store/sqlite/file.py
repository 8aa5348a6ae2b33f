"""The SQLite file: its format and its queries."""

import contextlib
import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import DecodeError, json
from msgspec.structs import asdict, replace

from dubito.core.errors import SetupError
from dubito.core.records import Entry, Feedback, Summary
from dubito.store import BY_CALLER, FOR_DESK
from dubito.store.counters import Change, Counted

FORMAT_VERSION = 1
IN_MEMORY = ":memory:"

# A file of this version may lack `summaries`, or rows of it: release 1 reads and writes around that table.
_SCHEMA = """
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
CREATE TABLE IF NOT EXISTS summaries (id TEXT PRIMARY KEY, expires REAL NOT NULL, summary TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS summaries_by_end ON summaries (expires);
"""
_THE_CALLERS = "caller = coalesce(:caller, caller)"
_ENTRIES = f"SELECT id, entry, is_drawn FROM reports WHERE {_THE_CALLERS} AND created >= :since"
_AWAITING = f"{_ENTRIES} AND is_drawn AND id NOT IN (SELECT id FROM feedback WHERE is_drawn)"
_DRAW = f"""
UPDATE reports SET is_drawn = :how WHERE id IN (
    SELECT min(id) FROM reports
    WHERE {_THE_CALLERS} AND created >= :since AND is_seen
        AND question NOT IN (SELECT question FROM feedback WHERE {_THE_CALLERS} AND is_drawn)
    GROUP BY question HAVING NOT max(is_drawn) ORDER BY random() LIMIT :count
)
"""
_SUMMARIES = """
SELECT id, summary FROM reports LEFT JOIN summaries USING (id)
WHERE created >= :since AND created < :before ORDER BY created DESC LIMIT :count
"""
_LABEL = """
INSERT INTO feedback VALUES (:id, :caller, :question, :is_drawn, :text) ON CONFLICT (id)
DO UPDATE SET is_drawn = :is_drawn, feedback = :text
WHERE coalesce(json_extract(feedback, '$.reviewer'), :reviewer) IS :reviewer
"""
# A report is kept for as long as its writer said, so that no process deletes another's early.
_EXPIRE = (
    "DELETE FROM reports WHERE id IN (SELECT id FROM summaries WHERE expires < :now)",
    "DELETE FROM summaries WHERE expires < :now",
    "DELETE FROM reports WHERE created >= :swept AND created < :since "
    "AND id NOT IN (SELECT id FROM summaries)",
    "DELETE FROM counters WHERE expires < :now",
)
_LOCK_SECONDS = 2

FAULTS = (sqlite3.Error, DecodeError, UnicodeDecodeError)
"""What a damaged, locked or full file raises. SQLite does not notice damage inside a long text."""


def reason_of(error: Exception) -> str:
    """Return why the file cannot be used, without the stored text that some errors quote."""
    if isinstance(error, OSError):
        return error.strerror or str(error)
    is_sqlites = isinstance(error, sqlite3.Error)
    return str(error).partition(" with text")[0] if is_sqlites else "a stored record is damaged"


class StoreFile:
    """The SQLite file and its queries. The methods block, so the store runs them on one thread."""

    def __init__(self, path: str, retention_hours: float) -> None:
        self.path = path
        self._retention_seconds = retention_hours * 3600
        self._swept = -math.inf
        """No report without a summary is left from before this time."""
        try:
            if path != IN_MEMORY:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).touch(0o600)
            self._db = sqlite3.connect(path, _LOCK_SECONDS, check_same_thread=False)
            self._set_up()
        except (OSError, *FAULTS) as error:
            raise SetupError(
                f"The store {path} cannot be opened: {reason_of(error)}. Choose another with --store"
            ) from None

    def _set_up(self) -> None:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise SetupError(
                f"The store {self.path} was written by a newer Dubito. Upgrade, or choose another"
            )
        # SQLite does not wait for the lock here. Of processes that start together, one sets the mode for all.
        try:
            self._db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
        self._db.executescript(f"PRAGMA synchronous = NORMAL; {_SCHEMA}")
        if version < FORMAT_VERSION:
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def write(self, entries: Sequence[Entry]) -> None:
        """Save entries, and delete what has expired, in one transaction."""
        rows = [(e.report.id, e.caller, e.created, e.question, e.seen is not None, _text(e)) for e in entries]
        summaries = [(e.report.id, e.created + self._retention_seconds, _text(e.summary())) for e in entries]
        now = time.time()
        times = {"now": now, "since": now - self._retention_seconds, "swept": self._swept}
        with self._transaction():
            self._db.executemany("INSERT OR REPLACE INTO reports VALUES (?, ?, ?, ?, ?, 0, ?)", rows)
            self._db.executemany("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", summaries)
            for statement in _EXPIRE:
                self._db.execute(statement, times)
        self._swept = times["since"]

    def count(self, changes: Sequence[Change]) -> list[Counted]:
        """Apply changes in their order, to the counts as all processes have left them."""
        quotas, counts, results = {c.quota.name: c.quota for c in changes}, dict[str, int](), []
        with self._transaction():
            for name in quotas:
                counts.update(self._db.execute("SELECT name, count FROM counters WHERE name = ?", [name]))
            for change in changes:
                count = counts.get(change.quota.name, change.known) + change.amount
                taken = max(0, min(change.wanted, change.quota.limit - count))
                counts[change.quota.name] = count + taken
                results.append(Counted(taken, count + taken))
            rows = [(name, counts[name], quota.expires) for name, quota in quotas.items()]
            self._db.executemany("INSERT OR REPLACE INTO counters VALUES (?, ?, ?)", rows)
        return results

    def read(self, report_id: str, caller: str | None) -> Entry | None:
        return next(iter(self._entries(f"{_ENTRIES} AND id = :id", caller, id=report_id)), None)

    def recent(self, count: int, before: float) -> dict[str, Summary | None]:
        """The latest reports by id, newest first, each with its summary if one was stored."""
        rows = self._db.execute(_SUMMARIES, {**self._scope(None), "count": count, "before": before})
        return {report_id: text and json.decode(text, type=Summary) for report_id, text in rows}

    def review(self, caller: str | None, count: int, for_desk: bool) -> list[Entry]:
        scope, first = self._scope(caller), f"{_AWAITING} ORDER BY id LIMIT :count"
        with self._transaction():
            (awaiting,) = self._db.execute(f"SELECT count(*) FROM ({_AWAITING})", scope).fetchone()
            how = FOR_DESK if for_desk else BY_CALLER
            self._db.execute(_DRAW, {**scope, "count": max(count - awaiting, 0), "how": how})
            if not for_desk:
                given = f"UPDATE reports SET is_drawn = {BY_CALLER} WHERE id IN (SELECT id FROM ({first}))"
                self._db.execute(given, {**scope, "count": count})
        return self._entries(first, caller, count=count)

    def add_feedback(self, caller: str, feedback: Feedback) -> bool:
        row = asdict(feedback) | {"caller": caller, "text": _text(feedback)}
        self._db.execute("PRAGMA synchronous = FULL")
        try:
            with self._db:
                return self._db.execute(_LABEL, row).rowcount > 0
        finally:
            self._db.execute("PRAGMA synchronous = NORMAL")

    def feedback(self, caller: str | None = None) -> list[Feedback]:
        rows = self._db.execute(
            f"SELECT feedback FROM feedback WHERE {_THE_CALLERS} ORDER BY id", {"caller": caller}
        )
        return [json.decode(text, type=Feedback) for (text,) in rows]

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        """It locks before it reads, so that no other process writes in between."""
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def _scope(self, caller: str | None) -> dict[str, object]:
        return {"caller": caller, "since": time.time() - self._retention_seconds}

    def _entries(self, query: str, caller: str | None, **more: object) -> list[Entry]:
        rows = self._db.execute(query, self._scope(caller) | more)
        return [
            replace(json.decode(text, type=Entry), is_drawn=bool(how), is_on_desk=how == FOR_DESK)
            for _, text, how in rows
        ]


def _text(value: object) -> str:
    return json.encode(value).decode()
