"""From logprobs, in every shape that servers send, to tokens that can be trusted or the reason why not."""

import codecs
import math
import re
import sys
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, zip_longest
from typing import Any

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from dubito.core.checkpoints import checkpoint, with_checkpoints
from dubito.core.errors import Skipped, Unavailable
from dubito.core.generation import NO_LOGPROBS, Alternative, Token
from dubito.text.align import align
from dubito.wire.objects import ANYTHING, NULL, read

PLACEHOLDERS = Skipped("degenerate", "the upstream's logprobs are placeholders, not measurements")
LOGITS = Skipped("degenerate", "the upstream's logprobs are not log probabilities; it may be sending logits")
PROCESSED = Skipped("processed", "the upstream's logprobs were reshaped by the request's sampling settings")
MISALIGNED = Skipped("misaligned", "the upstream's tokens do not spell the answer")

# Servers write -9999 or the least float for "not measured". No real token is anywhere near as unlikely.
_UNMEASURED = -1000.0
_ROUNDING = 0.05
# Fewer tokens than this may well be certain once the first is known.
_MIN_TOKENS_TO_DOUBT = 4
_OCTETS = Decoder(list[int])
# These survive every server's spelling, which may lose spaces and the halves of other characters.
_STABLE = re.compile(r"[!-~]")
_LEAST_COVERAGE = 0.9
_UTF8_AS_LATIN1 = re.compile(r"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")


class LogprobEntry(Struct, frozen=True, gc=False):
    """One token as the server reported it, not yet checked or placed in the text."""

    token: str = ""
    logprob: float | None = None
    top_logprobs: tuple[Alternative, ...] = ()
    octets: Raw = field(default=NULL, name="bytes")


class _Listed(Struct):
    content: list[LogprobEntry] | None


class _Unread(Struct):
    content: list[Raw]


_USUAL = Decoder(_Listed | list[LogprobEntry] | None)
_UNREAD, _ENTRY = Decoder(_Unread | list[Raw]), Decoder(LogprobEntry)
_AT_ONCE_BYTES = 2**20


def read_entries(data: Raw | None, text: str = "") -> list[LogprobEntry]:
    """Read logprobs. `text` is the piece of a stream that came with them, for servers that send a number."""
    if data is not None and len(data) > _AT_ONCE_BYTES and (entries := _in_pieces(data)):
        return entries
    usual = read(data, _USUAL)
    if isinstance(usual, list):
        return usual
    if usual is not None:
        return usual.content or []
    return _unusual_entries(read(data, ANYTHING), text)


def _in_pieces(data: Raw) -> list[LogprobEntry] | None:
    """Read a long list entry by entry, as one call could not be paused for other requests."""
    checkpoint()
    listed = read(data, _UNREAD)
    items = listed.content if isinstance(listed, _Unread) else listed
    entries = [read(item, _ENTRY) for item in with_checkpoints(items or ())]
    return [entry for entry in entries if entry is not None] if all(entries) else None


def trusted_tokens(entries: Sequence[LogprobEntry], text: str, filtered: bool) -> tuple[Token, ...] | Skipped:
    """Place logprobs in `text`, or say why not. `filtered` means that `top_p` or the like cut the tail."""
    if not text or all(entry.logprob is None for entry in entries):
        return NO_LOGPROBS
    pieces = [entry.token for entry in entries]
    places = align(pieces if "".join(pieces) == text or text.isascii() else spell(entries, text), text)
    if places is None:
        return MISALIGNED
    placed = [(entry, place) for entry, place in zip(entries, places, strict=True) if place]
    if flaw := _flaw([entry for entry, _ in placed], filtered):
        return flaw
    # Speculative decoding reports 0 and no alternatives for drafted tokens, among real ones.
    lists_others = any(len(entry.top_logprobs) > 1 for entry in entries)
    tokens = []
    for entry, (start, end) in with_checkpoints(placed):
        logprob, others = entry.logprob, entry.top_logprobs
        if logprob is None or (logprob == 0 and lists_others and not others):
            continue
        if logprob <= _UNMEASURED:
            # It fell outside the list, so it is at most as likely as the list's last.
            if not (others := _measured(others)):
                continue
            logprob = min(math.log(1 / (len(others) + 1)), *(other.logprob for other in others))
        tokens.append(Token(start, end, logprob if logprob <= 0 else 0.0, others))
    return tuple(tokens) or PLACEHOLDERS


def _flaw(entries: Sequence[LogprobEntry], filtered: bool) -> Skipped | None:
    if any(entry.logprob is not None and entry.logprob > _ROUNDING for entry in entries):
        return LOGITS
    if filtered and any(entry.top_logprobs and _is_blank(entry) for entry in entries):
        return PROCESSED
    if all(map(_is_blank, entries[1:] if len(entries) >= _MIN_TOKENS_TO_DOUBT else entries)):
        return PLACEHOLDERS
    return None


def _is_blank(entry: LogprobEntry) -> bool:
    """Whether it claims certainty, or nothing, with no measured alternative to bear that out."""
    says_nothing = not entry.logprob or entry.logprob <= _UNMEASURED
    return says_nothing and all(other.logprob == 0 for other in _measured(entry.top_logprobs))


def _measured(alternatives: tuple[Alternative, ...]) -> tuple[Alternative, ...]:
    return tuple(alternative for alternative in alternatives if alternative.logprob > _UNMEASURED)


def spell(entries: Sequence[LogprobEntry], text: str) -> list[str]:
    """Return the characters that each token completes. Only bytes can say that of a split character."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    pieces = []
    for entry in entries:
        octets = read(entry.octets, _OCTETS)
        if octets and all(0 <= octet < 256 for octet in octets):
            pieces.append(decoder.decode(bytes(octets)))
        else:
            pieces.append(entry.token)
    return _with_latin1_joined(pieces, text)


def _with_latin1_joined(pieces: list[str], text: str) -> list[str]:
    """SGLang's completions spell the bytes of a split character as Latin-1, as `text` shows."""
    joined, present = list(pieces), set(text)
    starts = list(accumulate(map(len, pieces), initial=0))
    for found in reversed(list(_UTF8_AS_LATIN1.finditer("".join(pieces)))):
        character = found[0].encode("latin-1").decode(errors="replace")
        if character in present and not present.issuperset(found[0]):
            # The token with its last byte gets the character. Going backwards keeps the offsets true.
            for at in reversed(range(*found.span())):
                index = bisect_right(starts, at) - 1
                piece, offset = joined[index], at - starts[index]
                joined[index] = piece[:offset] + character + piece[offset + 1 :]
                character = ""
    return joined


def _unusual_entries(value: Any, text: str) -> list[LogprobEntry]:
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


def _entry(token: object, logprob: object, top: object, octets: object = None) -> LogprobEntry:
    if isinstance(top, dict):
        others = list(top.items())
    else:
        others = [(item.get("token"), item.get("logprob")) for item in _list(top) if isinstance(item, dict)]
    return LogprobEntry(
        token if isinstance(token, str) else "",
        _number(logprob),
        tuple(
            Alternative(str(name), value) for name, given in others if (value := _number(given)) is not None
        ),
        Raw(str(_list(octets)).encode()),
    )


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) <= sys.float_info.max else None


def forced_tokens(entries: Sequence[LogprobEntry], text: str) -> tuple[Token, ...]:
    """Return the tokens of `text`, which `entries` end with, or raise `Unavailable`."""
    pieces = spell(entries, text)
    first = _first_of(text, pieces)
    places = align(pieces[first:], text) or ()
    placed = [(entry, place) for entry, place in zip(entries[first:], places, strict=False) if place]
    covered = sum(_size(text[start:end]) for start, end in {place for _, place in placed})
    if not placed or covered < _LEAST_COVERAGE * _size(text) or any(e.logprob is None for e, _ in placed):
        raise Unavailable("misaligned", "the upstream's prompt logprobs do not spell the given text")
    return tuple(Token(start, end, min(entry.logprob or 0.0, 0.0)) for entry, (start, end) in placed)


def _first_of(text: str, pieces: Sequence[str]) -> int:
    """Counted from the end, since the prompt may hold the same words."""
    first, left = len(pieces), len(_STABLE.findall(text))
    while first and (left > 0 or not _STABLE.search(pieces[first - 1])):
        first -= 1
        left -= len(_STABLE.findall(pieces[first]))
    return first


def _size(text: str) -> int:
    return len("".join(text.split()))


def written(text: str, tokens: Iterable[Token]) -> list[dict[str, Any]]:
    """Return tokens of a text as OpenAI lists them."""

    def entry(token: str, logprob: float) -> dict[str, Any]:
        return {"token": token, "logprob": logprob, "bytes": list(token.encode(errors="replace"))}

    return [
        entry(text[token.start : token.end], token.logprob)
        | {"top_logprobs": [entry(other.token, other.logprob) for other in token.alternatives]}
        for token in tokens
    ]
