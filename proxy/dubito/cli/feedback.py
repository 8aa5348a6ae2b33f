"""`dubito feedback`."""

import contextlib
import sys
from pathlib import Path

import msgspec

from dubito.app.stores import store_path
from dubito.cli.common import ConfigFlag, StoreFlag
from dubito.config.loading import load_settings
from dubito.config.settings import Settings
from dubito.core.errors import SetupError
from dubito.core.feedback import Feedback
from dubito.store.sqlite import StoreFile


def feedback(store: StoreFlag = None, config: ConfigFlag = None) -> None:
    """Print the labels in the store as JSONL, which dubito calibrate also reads."""
    for label in stored_feedback(load_settings({"store": store}, config)):
        sys.stdout.buffer.write(msgspec.json.encode(label) + b"\n")


def stored_feedback(settings: Settings) -> list[Feedback]:
    path = store_path(settings.store)
    if not Path(path).is_file():
        raise SetupError(f"There is no store at {path}. Name the proxy's with --store or --config")
    with contextlib.closing(StoreFile(path, settings.retention_hours)) as file:
        return file.feedback()
