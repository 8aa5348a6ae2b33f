"""Read logprobs in every shape that servers send them."""

import codecs
import sys
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from dubito.core.generation import Alternative
from dubito.wire.objects import ANYTHING, NULL, read


class Entry(Struct, frozen=True, gc=False):
    """One token as the server reported it, not yet checked or placed in the text."""

    token: str = ""
    logprob: float | None = None
    top_logprobs: tuple[Alternative, ...] = ()
    octets: Raw = field(default=NULL, name="bytes")


class _Listed(Struct):
    content: list[Entry] | None


_USUAL = Decoder(_Listed | list[Entry] | None)
_OCTETS = Decoder(list[int])


def read_entries(data: Raw | None, text: str = "") -> list[Entry]:
    """`text` is the piece of a stream that `data` came with, for servers that send a bare number."""
    usual = read(data, _USUAL)
    if isinstance(usual, list):
        return usual
    if usual is not None:
        return usual.content or []
    return _unusual_entries(read(data, ANYTHING), text)


def spell(entries: Sequence[Entry]) -> list[str]:
    """The characters that each token completes. Only bytes can say that of a split character."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = []
    for entry in entries:
        octets = read(entry.octets, _OCTETS)
        if octets and all(0 <= octet < 256 for octet in octets):
            pieces.append(decoder.decode(bytes(octets)))
        else:
            pieces.append(entry.token)
    return pieces


def _unusual_entries(value: Any, text: str) -> list[Entry]:
    if isinstance(value, dict) and isinstance(value.get("tokens"), list):
        columns = (_list(value.get(name)) for name in ("tokens", "token_logprobs", "top_logprobs"))
        return [_entry(token, logprob, top) for token, logprob, top in zip_longest(*columns)]
    if isinstance(value, dict | list):
        items = _list(value.get("content") if isinstance(value, dict) else value)
        return [
            _entry(item.get("token"), item.get("logprob"), item.get("top_logprobs"), item.get("bytes"))
            for item in items
            if isinstance(item, dict)
        ]
    return [] if _number(value) is None else [_entry(text, value, None)]


def _entry(token: object, logprob: object, top: object, octets: object = None) -> Entry:
    if isinstance(top, dict):
        rivals = list(top.items())
    else:
        rivals = [(item.get("token"), item.get("logprob")) for item in _list(top) if isinstance(item, dict)]
    return Entry(
        token if isinstance(token, str) else "",
        _number(logprob),
        tuple(
            Alternative(str(name), value) for name, given in rivals if (value := _number(given)) is not None
        ),
        Raw(str(_list(octets)).encode()),
    )


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) <= sys.float_info.max else None
