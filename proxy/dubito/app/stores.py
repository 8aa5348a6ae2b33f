"""The store from its setting."""

import contextlib
import math
import re
from pathlib import Path

import platformdirs

from dubito.app.settings import REDIS, Settings
from dubito.core.errors import ApiError, SetupError
from dubito.core.records import Feedback
from dubito.core.store import Store
from dubito.store.sqlite import EmbeddedStore
from dubito.store.sqlite.file import FAULTS, StoreFile, reason_of


def open_store(settings: Settings) -> Store:
    """The store that the settings name, not yet started."""
    if settings.store and settings.store.startswith(REDIS):
        from dubito.store.redis import RedisStore  # Others are spared its time and memory.

        return RedisStore(settings.store, settings.retention_hours)
    return EmbeddedStore(StoreFile(_path(settings.store), settings.retention_hours))


async def stored_feedback(settings: Settings) -> list[Feedback]:
    """All labels in the store that the settings name."""
    if not (settings.store or "").startswith(REDIS):
        return _feedback_in(_path(settings.store))
    store = open_store(settings)
    await store.start()
    try:
        return await store.feedback()
    except ApiError as error:
        raise SetupError(error.message) from None
    finally:
        await store.close()


def _feedback_in(path: str) -> list[Feedback]:
    """It only reads, since the proxy may be running, with settings of its own."""
    if not Path(path).is_file():
        raise SetupError(f"There is no store at {path}. Name the proxy's with --store or --config")
    with contextlib.closing(StoreFile(path, math.inf)) as file:
        try:
            return file.feedback()
        except FAULTS as error:
            raise SetupError(f"The store {path} cannot be read: {reason_of(error)}") from None


def _path(setting: str | None) -> str:
    if setting is None:
        return str(platformdirs.user_data_path("dubito", appauthor=False) / "dubito.db")
    path = setting.removeprefix("sqlite:///")
    if "://" in path or re.fullmatch(r"(.*@)?[\w.-]+:\d+(/\d+)?", path):
        raise SetupError("store must be the path of an SQLite file, :memory:, or a redis:// or rediss:// URL")
    return path
