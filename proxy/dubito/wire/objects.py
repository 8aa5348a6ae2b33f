"""JSON objects whose members stay raw, so that what Dubito does not touch passes byte for byte."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.json import Decoder

T = TypeVar("T")
Members = dict[str, Raw]

NULL = Raw(b"null")
TRUE = Raw(b"true")
# What OpenAI writes for a logprob that it did not measure.
SENTINEL = -9999.0

encode = msgspec.json.Encoder().encode

TEXT = Decoder(str)
INTEGER = Decoder(int, strict=False)
NUMBER = Decoder(float, strict=False)
FLAG = Decoder(bool, strict=False)
ANYTHING: Decoder[Any] = Decoder()
OBJECT = Decoder(Members)

_OBJECTS = Decoder(list[Members])
_ITEMS = Decoder(list[Raw])
_EMPTY = re.compile(rb'null|false|""|\[\s*\]|\{\s*\}')
_SURROGATE = re.compile("[\ud800-\udfff]")


class MalformedJson(ValueError):
    """The data is no JSON object, even for a lenient parser."""


def raw(value: object) -> Raw:
    """Encode a value as a member."""
    return Raw(encode(value))


def members(data: bytes | Raw) -> Members:
    """Split an object. What only lenient parsers take (NaN, half an emoji, a BOM) is taken too."""
    try:
        try:
            return OBJECT.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return _split(_load_leniently(data))
    except RecursionError:
        raise MalformedJson("it is nested deeper than Dubito's limit of about 900 levels") from None


def object_in(data: bytes) -> Members | None:
    """Split an object, or return None if the data is none."""
    try:
        return members(data)
    except MalformedJson:
        return None


def each_members(data: Raw | None) -> list[Members]:
    """Split each object of an array. Anything else gives none."""
    if data is None:
        return []
    try:
        return _OBJECTS.decode(data)
    except msgspec.ValidationError:
        return []
    except (msgspec.DecodeError, UnicodeError):
        items = _load_leniently(data)
        return [_split(item) for item in items] if isinstance(items, list) else []


def items(data: Raw | None) -> Sequence[Members | Raw]:
    """Split an array, and each object in it. Anything else is its only item, unless it is empty."""
    if data is None:
        return []
    try:
        return _OBJECTS.decode(data)
    except (msgspec.DecodeError, UnicodeError):
        found = (item for item in read(data, _ITEMS) or [data] if not is_empty(item))
        return [members(item) if is_object(item) else item for item in found]


def read(data: bytes | Raw | None, decoder: Decoder[T]) -> T | None:
    """Decode a value, or return None if it is absent or of another type: the upstream judges that."""
    if data is None:
        return None
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):
            return decoder.decode(mended(data))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def mended(data: bytes | Raw) -> bytes:
    """Return strict JSON with the same offsets: half of a character becomes one replacement character."""
    return _SURROGATE.sub("\ufffd", json.dumps(_load_leniently(data), ensure_ascii=False)).encode()


def has_repeated_keys(data: bytes) -> bool:
    """Whether an object in it names a member twice. Parsers differ in which of the two they keep."""
    repeats = []
    try:
        text = data.decode("utf-8-sig", "replace")
        json.loads(text, strict=False, object_pairs_hook=lambda p: repeats.append(len(dict(p)) < len(p)))
    except (ValueError, RecursionError):
        return False
    return any(repeats)


def may_be_lenient(data: bytes) -> bool:
    """Whether it may hold a number that strict parsers refuse, which `members` would mend."""
    return b"NaN" in data or b"Infinity" in data


def is_set(data: Raw | None) -> bool:
    """Whether a member is there, and is not null, false or empty."""
    return data is not None and (len(data) > 5 or bytes(data) not in (b"null", b"false", b"[]", b'""'))


def is_empty(data: Raw) -> bool:
    """Whether a member is null, false, or a string, an array or an object with nothing in it."""
    return _EMPTY.fullmatch(data) is not None


def first_set(body: Members, names: tuple[str, ...]) -> str | None:
    """Return the first of `names` that is set."""
    for name in names:
        if name in body and is_set(body[name]):
            return name
    return None


def is_object(data: Raw) -> bool:
    """Whether a member is a JSON object."""
    return memoryview(data)[0] == ord("{")


def _load_leniently(data: bytes | Raw) -> object:
    try:
        text = bytes(data).decode("utf-8-sig", "replace")
        return json.loads(text, strict=False, parse_constant=lambda c: SENTINEL if c[0] == "-" else None)
    except ValueError as error:
        raise MalformedJson(str(error)) from None


def _split(value: object) -> Members:
    if not isinstance(value, dict):
        raise MalformedJson("it is not a JSON object")
    return {_SURROGATE.sub("\ufffd", key): Raw(json.dumps(item).encode()) for key, item in value.items()}
