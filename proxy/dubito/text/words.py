"""Cut a text into words and numbers, and look up each word's key and role."""

import re
from functools import cache, lru_cache
from typing import Literal

from msgspec import Struct

from dubito.text.spelling import LONGEST_WORD, fold, stem
from dubito.text.wordlists.forms import MONTHS, MONTHS_IN_DATES
from dubito.text.wordlists.languages import (
    AFFIRMATIONS,
    ENGLISH,
    FOREIGN,
    LOOKALIKES,
    OTHER_NEGATIONS,
    Language,
)

TermKind = Literal["word", "name", "number", "negation"]

# The keys of every negation and of every "yes", whatever the language.
NOT = "not"
YES = "yes"

Role = Literal["function", "word", "name", "negation", "number", "digits", "letter", "fixed_number"]

# `\w` leaves out combining marks, and would cut a Hindi word at every vowel.
_MARKS = (
    "\u00ad\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0610-\u061a\u064b-\u065f\u0670"
    "\u06d6-\u06ed\u0900-\u0963\u0981-\u0df3\u0f71-\u0fbc\u1ab0-\u1aff\u1dc0-\u1dff\u200c\u200d"
)
_DIGITS = (
    r"\d{4}-\d\d?-\d\d?(?!\d)|\d\d?-\d\d?-\d{4}(?!\d)|\d\d?:\d\d(?!\d)"
    r"|(?:\d+|(?<![\w.)])\.\d+)(?:[.,/．٫]\d+|['’\u00a0\u2009\u202f]\d{3}(?!\d))*+[¼½¾]?"
    r"(?:(?:st|nd|rd|th|er|ème|e|º|ª|['’]?s)(?!\w))?"
)
_WORD = (
    rf"(?:[A-Za-z]\.){{2,}}+(?:[A-Z](?!\w))?|[^\W\d_][\w{_MARKS}]*+(?:['’][^\W\d_]++)*+(?:\+\+|[+#♯♭](?!\w))?"
)
TOKEN = re.compile(f"[¼½¾]|{_WORD}|{_DIGITS}")

_ELISION = re.compile(r"(?:[ldjcsmnt]|qu|dell|nell|all|dall|sull|un)'(?=[aeiouhy].)")
_ROMAN = re.compile(r"(XC|XL|L?X{0,3})(IX|IV|V?I{0,3})")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_CONTRACTION = re.compile(r"'(?:s|re|ve|ll|d|m)$")


class Term(Struct, frozen=True, gc=False):
    """A content word. A date is up to three numbers: the day, the month (keyed "december") and the year."""

    key: str
    start: int
    end: int
    kind: TermKind


class Word(Struct, frozen=True, gc=False):
    """What the word lists say of a token, before its neighbours are considered."""

    key: str
    role: Role
    value: int | None = None
    """What it is worth as a number word."""
    month: int | None = None
    """Which month it is, if it stands in a date."""


def _plain(written: str) -> str:
    word = fold(written).replace(".", "").rstrip("_")
    if "'" in word:
        if word.endswith("n't"):
            return NOT
        word = _CONTRACTION.sub("", word)
        elision = _ELISION.match(word)
        word = word[elision.end() if elision else 0 :].replace("'", "")
    return word or written


@cache
def _vocabulary(language: Language) -> tuple[frozenset[str], dict[str, int]]:
    """Return negations and number words, foreign ones too: a bare "drei" or "nein" shows no language."""
    negations = frozenset().union(*(other.negations for other in FOREIGN)) - LOOKALIKES
    numbers = {w: n for other in FOREIGN for w, n in other.numbers.items() if w not in LOOKALIKES}
    negations |= OTHER_NEGATIONS | ENGLISH.negations | language.negations
    return negations - language.function_words, numbers | ENGLISH.numbers | language.numbers


def _look_up(written: str, language: Language) -> Word:
    if written[0].isdecimal() or written[0] in ".¼½¾":
        return Word(written, "digits")
    word = plain(written)
    negations, numbers = _vocabulary(language)
    month = MONTHS_IN_DATES.get(word)
    if word in negations:
        return Word(NOT, "negation", month=month)
    if word in numbers:
        return Word(word, "number", numbers[word], month)
    if word in MONTHS and (written[0].isupper() or month is None):
        return Word(word, "fixed_number")
    if written.lower() in AFFIRMATIONS:
        return Word(YES, "word")
    numeral = re.split("['’]", written)[0]
    if len(numeral) == 1 and numeral.isupper() and len(word) == 1:
        return Word(word, "letter", _roman_value(numeral) if word in "ivx" else None)
    may_be_roman = len(numeral) > 1 and (numeral.isupper() or not numeral.strip("ivx"))
    if may_be_roman and (n := _roman_value(numeral.upper())):
        return Word(str(n), "fixed_number")
    if word in language.function_words and not (word == "us" and written.isupper()):
        return Word(word, "function", month=month)
    return Word(stem(word), "word" if written.lower() == written else "name", month=month)


def _roman_value(word: str) -> int | None:
    """Read a Roman numeral up to XCIX. Beyond that, most are also abbreviations: CD, DC, MIX."""
    if not word or not _ROMAN.fullmatch(word):
        return None
    values = [_ROMAN_DIGITS[letter] for letter in word]
    return sum(-v if v < following else v for v, following in zip(values, [*values[1:], 0], strict=True))


_cached_plain = lru_cache(maxsize=16_384)(_plain)
_cached_look_up = lru_cache(maxsize=16_384)(_look_up)


def plain(written: str) -> str:
    """The folded word without possessive, contraction or elided article."""
    return _cached_plain(written) if len(written) <= LONGEST_WORD else fold(written)


def look_up(written: str, language: Language) -> Word:
    """Return the key and role of a token in `language`."""
    return (_cached_look_up if len(written) <= LONGEST_WORD else _look_up)(written, language)
