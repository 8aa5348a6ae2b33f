"""From reported logprobs to tokens that can be trusted, or to the reason why there are none."""

import math
from collections.abc import Sequence

from dubito.core.errors import Skipped
from dubito.core.generation import NO_LOGPROBS, Alternative, Token
from dubito.text.align import align
from dubito.wire.logprobs import Entry, spell

PLACEHOLDERS = Skipped("degenerate", "the upstream's logprobs are placeholders, not measurements")
LOGITS = Skipped("degenerate", "the upstream's logprobs are not log probabilities; it may be sending logits")
PROCESSED = Skipped("processed", "the upstream's logprobs were reshaped by the request's sampling settings")
MISALIGNED = Skipped("misaligned", "the upstream's tokens do not spell the answer")

# Servers write -9999 or the least float for "not measured". No real token is anywhere near as unlikely.
_UNMEASURED = -1000.0
_ROUNDING = 0.05
# Fewer tokens than this may well be certain once the first is known.
_MIN_TOKENS_TO_DOUBT = 4


def trusted_tokens(entries: Sequence[Entry], text: str, filtered: bool) -> tuple[Token, ...] | Skipped:
    """`filtered` says that the request cut the distribution's tail, with `top_p` or the like."""
    if not text or all(entry.logprob is None for entry in entries):
        return NO_LOGPROBS
    pieces = [entry.token for entry in entries]
    places = align(pieces if "".join(pieces) == text or text.isascii() else spell(entries), text)
    if places is None:
        return MISALIGNED
    placed = [(entry, place) for entry, place in zip(entries, places, strict=True) if place]
    if flaw := _flaw([entry for entry, _ in placed], filtered):
        return flaw
    # Speculative decoding reports 0 and no alternatives for drafted tokens, among real ones.
    lists_rivals = any(len(entry.top_logprobs) > 1 for entry in entries)
    tokens = []
    for entry, (start, end) in placed:
        logprob, rivals = entry.logprob, entry.top_logprobs
        if logprob is None or (logprob == 0 and lists_rivals and not rivals):
            continue
        if logprob <= _UNMEASURED:
            # It fell outside the list, so it is at most as likely as the list's last.
            if not (rivals := _measured(rivals)):
                continue
            logprob = min(math.log(1 / (len(rivals) + 1)), *(rival.logprob for rival in rivals))
        tokens.append(Token(start, end, min(logprob, 0.0), rivals))
    return tuple(tokens) or PLACEHOLDERS


def _flaw(entries: Sequence[Entry], filtered: bool) -> Skipped | None:
    if any(entry.logprob is not None and entry.logprob > _ROUNDING for entry in entries):
        return LOGITS
    blank = [_is_blank(entry) for entry in entries]
    if filtered and any(is_blank and e.top_logprobs for is_blank, e in zip(blank, entries, strict=True)):
        return PROCESSED
    if all(blank[1:]) if len(blank) >= _MIN_TOKENS_TO_DOUBT else all(blank):
        return PLACEHOLDERS
    return None


def _is_blank(entry: Entry) -> bool:
    """Whether it claims certainty, or nothing, with no measured rival to bear that out."""
    says_nothing = not entry.logprob or entry.logprob <= _UNMEASURED
    return says_nothing and all(rival.logprob == 0 for rival in _measured(entry.top_logprobs))


def _measured(alternatives: tuple[Alternative, ...]) -> tuple[Alternative, ...]:
    return tuple(alternative for alternative in alternatives if alternative.logprob > _UNMEASURED)
