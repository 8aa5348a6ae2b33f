"""Keys that differ but may stand for the same word."""

import re
from functools import lru_cache

from dubito.text.folding import LONGEST_WORD

_SHORTEST_VARIANT = 5
_SAME_SOUND = {"ph": "f", "ck": "k", "kh": "k", "th": "t", "ou": "o", "ae": "e", "oe": "o", "ue": "u"}
_SAME_SOUND |= {"w": "v", "z": "s", "y": "i", "c": "k", "q": "k"}
_SOUNDS = re.compile("|".join(_SAME_SOUND))
_DOUBLED = re.compile(r"(.)\1")
_VOWELS = re.compile("[aeiou]")


def sound(key: str) -> str:
    """Equal for "colour" and "color", or "Tchaikovsky" and "Tschaikowski". Not for Austria and Australia."""
    return _sound(key) if _SHORTEST_VARIANT <= len(key) <= LONGEST_WORD and key.isalpha() else key


@lru_cache(maxsize=8192)
def _sound(key: str) -> str:
    plain = _DOUBLED.sub(r"\1", _SOUNDS.sub(lambda found: _SAME_SOUND[found[0]], key.replace("sch", "ch")))
    # Only in a long word is another vowel more likely a slip than another word.
    return plain[0] + _VOWELS.sub("a", plain[1:]) if len(key) >= 8 else plain


def root(key: str) -> str:
    """Words of one family, such as "invention" and "inventor", share this much at least."""
    return key[:5]


def same_family(key: str, other: str) -> bool:
    shared = max(5, len(key) - 3, len(other) - 3)
    return key[:shared] == other[:shared]


def initials(name: tuple[str, ...]) -> str:
    return "".join(part[0] for part in name)
