"""The calibration file, to and from bytes."""

import codecs

import msgspec
from msgspec import Struct

from dubito.calibration.calibration import FORMAT_VERSION, Calibration
from dubito.core.errors import SetupError


class _Versioned(Struct):
    format_version: int


def encode(calibration: Calibration) -> bytes:
    return msgspec.json.format(msgspec.json.encode(calibration)) + b"\n"


def decode(data: bytes, name: str) -> Calibration:
    """`name` is for messages."""
    try:
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        if msgspec.json.decode(text, type=_Versioned).format_version > FORMAT_VERSION:
            raise SetupError(f"{name} was written by a newer Dubito. Upgrade, or calibrate again")
        calibration = msgspec.json.decode(text, type=Calibration)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SetupError(f"{name} is not a file from dubito calibrate: {error}") from None
    if not calibration.cases:
        raise SetupError(f"{name} lists no cases, so it would never apply. Calibrate again")
    return calibration
