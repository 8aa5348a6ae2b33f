"""Reduce the spellings of a word to one key, and tell when two keys may still be the same word."""

import re
import unicodedata
from functools import lru_cache

from dubito.text.wordlists.forms import BASE_FORMS, RUSSIAN_ENDINGS

# Unicode normalisation is quadratic in a run of combining marks, so it is only ever given short pieces.
LONGEST_WORD = 64

# Marks that writers leave out: European accents, Hebrew and Arabic vowels. Indic vowel signs are letters.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0670\u00ad\u200c\u200d]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'"})
_SHORT_SYLLABLE = re.compile(r"[^aeiou]*[aeiou][^aeiouwxy]")
_VERB = re.compile(r"(.*[aeiouy].*)(?:(?<!e)ed|ing)")

_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("’−", "'-")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|`)(?=[^\s*`])([^*`]{1,500})(?<=\S)\1(?![\w*])")
# "A" may be an option, a key or a vitamin, so only "a" in lower case is taken for an article.
_ARTICLE = re.compile(r"(?:[Tt]he|THE|[Aa]n|a) (?=[^\W\d_]{2})(?!(?:and|or|not|plus|minus|times)\b)")

_SHORTEST_VARIANT = 5
_SAME_SOUND = {"ph": "f", "ck": "k", "kh": "k", "th": "t", "ou": "o", "ae": "e", "oe": "o", "ue": "u"}
_SAME_SOUND |= {"w": "v", "z": "s", "y": "i", "c": "k", "q": "k"}
_SOUNDS = re.compile("|".join(_SAME_SOUND))
_DOUBLED = re.compile(r"(.)\1")
_VOWELS = re.compile("[aeiou]")


def fold(word: str) -> str:
    """The word without case, accents or width."""
    if word.isascii() or len(word) > LONGEST_WORD:
        return word.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def stem(word: str) -> str:
    """A folded word without its inflection. One rule for all languages, so that no key rests on a guess."""
    word = BASE_FORMS.get(word, word)
    if not 3 < len(word) <= LONGEST_WORD:
        return word
    if "а" <= word[0] <= "я":
        return next(
            (word[:-n] for n in (3, 2, 1) if word[-n:] in RUSSIAN_ENDINGS and len(word) > n + 2), word
        )
    if word[-1] == "s" and word[-2] not in "siu":
        word = word[:-1]
    if len(word) > 4 and (verb := _VERB.fullmatch(word)):
        word = verb[1]
        if _SHORT_SYLLABLE.fullmatch(word):
            return word + "e"
        if len(word) > 3 and word[-1] == word[-2] and word[-1] not in "lsfz":
            return word[:-1]
    if word[-1] == "e" and len(word) > 3 and not _SHORT_SYLLABLE.fullmatch(word[:-1]):
        word = word[:-1]
    return word[:-1] + "i" if word[-1] == "y" and len(word) > 3 else word


def normalised(text: str) -> str:
    """Return a cautious key for a whole text: texts with the same key surely mean the same."""
    if not text.isascii():
        pieces = (text[start : start + 1024] for start in range(0, len(text), 1024))
        text = "".join(unicodedata.normalize("NFC", piece) for piece in pieces).translate(_HALF_WIDTH)
    text = " ".join(text.split())
    if "*" in text or "`" in text:
        text = _EMPHASIS.sub(r"\2", text)
    core = text.lstrip("\"'“‘«„「『¿¡ ").rstrip("\"'”“»」』.,;:!?。… ")
    if core[-1:].isdigit() and core + "!" in text:
        core += "!"  # A factorial, perhaps.
    elif core[-1:].isdigit() and text.endswith(core + text[-1]) and text[-1] in "'\"" and text[0] != text[-1]:
        core += text[-1]  # Feet or inches.
    elif core[:1] == core[-1:] == "_" and not core.startswith("__"):
        core = core[1:-1]
    if article := _ARTICLE.match(core):
        core = core[article.end() :]
    return (core or text).lower()


def sound(key: str) -> str:
    """Return a phonetic key: one for "colour" and "color", but two for "Austria" and "Australia"."""
    return _sound(key) if _SHORTEST_VARIANT <= len(key) <= LONGEST_WORD and key.isalpha() else key


@lru_cache(maxsize=8192)
def _sound(key: str) -> str:
    plain = _DOUBLED.sub(r"\1", _SOUNDS.sub(lambda found: _SAME_SOUND[found[0]], key.replace("sch", "ch")))
    # Only in a long word is another vowel more likely a slip than another word.
    return plain[0] + _VOWELS.sub("a", plain[1:]) if len(key) >= 8 else plain


def root(key: str) -> str:
    """Return the prefix that words of one family, such as "invention" and "inventor", share at least."""
    return key[:5]


def same_family(key: str, other: str) -> bool:
    """Whether two keys share five letters or more, and differ only in their last three."""
    shared = max(5, len(key) - 3, len(other) - 3)
    return key[:shared] == other[:shared]


def initials(name: tuple[str, ...]) -> str:
    """Return the acronym of a name's words."""
    return "".join(part[0] for part in name)
