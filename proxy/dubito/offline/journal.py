"""What a run keeps in its folder: journals that let it resume, a lock, and its results."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

import msgspec

from dubito.core.errors import SetupError


class JournalEntry(Protocol):
    @property
    def key(self) -> str:
        """The first field."""


Entry = TypeVar("Entry", bound=JournalEntry)

_OPENING = b'{"key":'


class Journal(Generic[Entry]):
    """A JSONL file that is only added to. Of entries with one key the last counts, and other lines stay."""

    def __init__(self, path: Path, kind: type[Entry], *, is_paid_for: bool = True) -> None:
        """What was paid for is synced to the disk line by line."""
        self._path = path
        self._decoder = msgspec.json.Decoder(kind)
        self._is_paid_for = is_paid_for
        self._entries: dict[str, Entry] = {}

    def __enter__(self) -> Self:
        self._file = self._path.open("a+b")
        self._file.seek(0)
        line = b"\n"
        for line in self._file:
            with contextlib.suppress(msgspec.DecodeError, UnicodeError):
                entry = self._decoder.decode(line)
                self._entries[entry.key] = entry
        if not line.endswith(b"\n"):
            self._finish(line)
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def add(self, entry: Entry) -> None:
        self._file.write(msgspec.json.encode(entry) + b"\n")
        self._file.flush()
        if self._is_paid_for:
            os.fsync(self._file.fileno())
        self._entries[entry.key] = entry

    def _finish(self, last_line: bytes) -> None:
        """A crash can leave half an entry, which no reader could use. Anything else just lacks its ending."""
        try:
            msgspec.json.decode(last_line)
        except (msgspec.DecodeError, UnicodeError):
            if _OPENING.startswith(last_line[: len(_OPENING)]):
                self._file.truncate(self._file.tell() - len(last_line))
                return
        self._file.write(b"\n")


@contextlib.contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Make and lock a run's folder. Two runs in one would each pay for the same calls."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("ab") as lock:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(
                    f"Another run is using {folder}. Wait for it, or give another --out"
                ) from None
        yield


JSON_NAME, PAGE_NAME = "results.json", "results.html"


def save(results: msgspec.Struct, page: str, folder: Path) -> str:
    """Write the results and their page, and return the line that says where."""
    replace_file(folder / JSON_NAME, msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    replace_file(folder / PAGE_NAME, page.encode())
    return f"Saved {folder / PAGE_NAME} and {folder / JSON_NAME}"


def replace_file(path: Path, data: bytes) -> None:
    """Write a file all at once, so that a full disk leaves the last run's whole."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)
