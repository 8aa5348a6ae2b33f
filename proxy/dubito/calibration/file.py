"""The JSON files that fitting writes, to and from bytes."""

import codecs
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import fields

from dubito.calibration.calibration import Calibration
from dubito.core.errors import SetupError

F = TypeVar("F", bound=Struct)


class _Versioned(Struct):
    format_version: int


def encode(fitted: Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(fitted)) + b"\n"


def decode(data: bytes, name: str) -> Calibration:
    """`name` is for messages."""
    calibration = decode_fitted(data, name, Calibration, "dubito calibrate")
    if not calibration.cases:
        raise SetupError(f"{name} lists no cases, so it would never apply. Calibrate again")
    return calibration


def decode_fitted(data: bytes, name: str, kind: type[F], command: str) -> F:
    """The default of the kind's `format_version` is the newest that can be read."""
    newest = next(field.default for field in fields(kind) if field.name == "format_version")
    try:
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        if msgspec.json.decode(text, type=_Versioned).format_version > newest:
            raise SetupError(f"{name} was written by a newer Dubito. Upgrade, or run {command} again")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SetupError(f"{name} is not a file from {command}: {error}") from None
