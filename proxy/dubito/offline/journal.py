"""What a run keeps in its folder: journals that let it resume, a lock, and its results."""

import codecs
import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

import msgspec

from dubito.calibration.fitted import encode
from dubito.core.errors import SetupError


class JournalEntry(Protocol):
    @property
    def key(self) -> str:
        """The first field."""


Entry = TypeVar("Entry", bound=JournalEntry)

FORMAT_VERSION = 1
_OPENING = b'{"key":'

log = logging.getLogger(__name__)


class _Versioned(msgspec.Struct):
    journal_version: int = 1
    """Release 1 wrote none."""


class Journal(Generic[Entry]):
    """A JSONL file that is only added to. Of entries with one key the last counts."""

    def __init__(self, path: Path, kind: type[Entry], *, is_paid_for: bool = True) -> None:
        """What was paid for is synced to the disk line by line, and a bad line of it stops the run."""
        self._path = path
        self._decoder = msgspec.json.Decoder(kind)
        self._is_paid_for = is_paid_for
        self._entries: dict[str, Entry] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._file = stack.enter_context(self._path.open("a+b"))
            self._read()
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def add(self, entry: Entry) -> None:
        # On each line and not in a heading, since recorded answers are also an input of their own.
        self._file.write(msgspec.json.encode(entry)[:-1] + b',"journal_version":%d}\n' % FORMAT_VERSION)
        self._file.flush()
        if self._is_paid_for:
            os.fsync(self._file.fileno())
        self._entries[entry.key] = entry

    def _read(self) -> None:
        self._file.seek(0)
        line, torn, bad = b"\n", 0, list[int]()
        for number, line in enumerate(self._file, 1):
            try:
                self._take(line.removeprefix(codecs.BOM_UTF8), number)
            except (msgspec.DecodeError, UnicodeError) as error:
                if _is_torn(line, error):
                    torn = len(line)
                else:
                    bad.append(number)
        if bad:
            self._report(bad)
        if torn:
            self._file.truncate(self._file.tell() - torn)
        elif not line.endswith(b"\n"):
            self._file.write(b"\n")

    def _take(self, line: bytes, number: int) -> None:
        if not line.strip():
            return
        if msgspec.json.decode(line, type=_Versioned).journal_version > FORMAT_VERSION:
            raise SetupError(
                f"{self._path}, line {number} was written by a newer Dubito. Upgrade, or give another --out"
            )
        entry = self._decoder.decode(line)
        self._entries[entry.key] = entry

    def _report(self, bad: list[int]) -> None:
        more = f" (and {len(bad) - 1:,} more)" if bad[1:] else ""
        problem = f"{self._path}, line {bad[0]}{more} cannot be read"
        if self._is_paid_for:
            raise SetupError(f"{problem}. Mend it, or delete the line to pay for its call again")
        log.warning("%s, so its work is done again", problem)


def _is_torn(line: bytes, error: Exception) -> bool:
    """Whether it is what an interrupt leaves last: the start of an entry, or zeros after a power cut."""
    is_unfinished = not line.endswith(b"\n") and not isinstance(error, msgspec.ValidationError)
    return is_unfinished and _OPENING.startswith(line.rstrip(b"\0")[: len(_OPENING)])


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
    replace_file(folder / JSON_NAME, encode(results))
    replace_file(folder / PAGE_NAME, page.encode())
    return f"Saved {folder / PAGE_NAME} and {folder / JSON_NAME}"


def replace_file(path: Path, data: bytes) -> None:
    """Write a file all at once, so that a full disk leaves the last run's whole."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(data)
    partial.replace(path)
