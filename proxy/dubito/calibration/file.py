"""The JSON files that fitting writes, to and from bytes."""

import json
from typing import TypeVar

import msgspec
from msgspec import Struct

from dubito.calibration.calibration import NEWEST_FORMAT, Calibration
from dubito.core.errors import SetupError

F = TypeVar("F", bound=Struct)


class _FileHeader(Struct):
    format_version: int


def encode(fitted: Struct) -> bytes:
    """A fitted file's bytes."""
    return msgspec.json.format(msgspec.json.encode(fitted)) + b"\n"


def decode(data: bytes, name: str) -> Calibration:
    """Read a calibration. `name` is for messages."""
    calibration = decode_fitted(data, name, Calibration, "dubito calibrate", NEWEST_FORMAT)
    if not calibration.cases:
        raise SetupError(f"{name} lists no cases, so it would never apply. Calibrate again")
    return calibration


def decode_fitted(data: bytes, name: str, kind: type[F], command: str, newest: int = 1) -> F:
    """Read a file that `command` wrote, in a format up to `newest`."""
    try:
        text = data.decode(json.detect_encoding(data))
        if msgspec.json.decode(text, type=_FileHeader).format_version > newest:
            raise SetupError(f"{name} was written by a newer Dubito. Upgrade, or run {command} again")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SetupError(f"{name} is not a file from {command}: {error}") from None
