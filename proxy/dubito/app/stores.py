"""The store from its setting."""

import platformdirs

from dubito.config.settings import Settings
from dubito.core.errors import SetupError
from dubito.core.state import Store
from dubito.store.embedded import EmbeddedStore
from dubito.store.sqlite import StoreFile


def open_store(settings: Settings) -> Store:
    return EmbeddedStore(StoreFile(store_path(settings.store), settings.retention_hours))


def store_path(setting: str | None) -> str:
    if setting is None:
        return str(platformdirs.user_data_path("dubito", appauthor=False) / "dubito.db")
    path = setting.removeprefix("sqlite:///")
    if "://" in path:
        raise SetupError("store must be the path of an SQLite file, or :memory:")
    return path
