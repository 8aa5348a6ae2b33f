"""Read the number or date that starts at a token, with its sign and the words that scale it."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from dubito.text.numbers import LONGEST_NUMBER, ascii_digits, date_keys, decimal_value, key_of, spelt_value
from dubito.text.term import Term
from dubito.text.tokens import Word
from dubito.text.wordlists.languages import Language

Tokens = Sequence[re.Match[str]]

# A dash after a word or a number is a hyphen or a range, and one before a space is a bullet.
_MINUS = re.compile(r"(?:(?<![\w)%.°\-–])[-–－][$€£¥]?|−[$€£¥]?|(?<![\d] )\b(?i:minus|negative) )\Z")
_SUFFIX = re.compile(r"(?:st|nd|rd|th|er|ème|e|º|ª|(['’]?s))\Z")
_SPACED_GROUP = re.compile(r" \d{3}(?:,\d+)?")
_SCALES = {"k": 10**3, "bn": 10**9, "mn": 10**6}
_MONEY_SCALES = _SCALES | {"m": 10**6, "b": 10**9}
_LONGEST_SPELT = 24


def quantity(
    text: str, tokens: Tokens, words: Sequence[Word], at: int, language: Language
) -> tuple[list[Term], int]:
    """The terms of the quantity at token `at`, and the index of the token after it."""
    start, end = tokens[at].span()
    value: Decimal | int | None = words[at].value
    if value is None:
        written = tokens[at][0]
        if suffix := _SUFFIX.search(written[-3:]):
            written = written[: -len(suffix[0])]
        while (
            language.decimal_comma and len(written.split()[0]) <= 3 and _continues(text, tokens, at, written)
        ):
            at += 1
            written, end = f"{written} {tokens[at][0]}", tokens[at].end()
        digits = ascii_digits(written).removesuffix(":00")
        value = None if suffix and suffix[1] else decimal_value(digits, language.decimal_comma)
        if value is None:
            keys = [digits + "s"] if suffix and suffix[1] else _compound_keys(digits, language)
            return [Term(key, start, end, "number") for key in keys], at + 1
    following = list(_number_words(text, tokens, words, at))
    if following:
        value, taken = spelt_value(value, [worth for worth, _ in following])
        at = following[taken - 1][1] if taken else at
    key = key_of(value)
    if value and (minus := _MINUS.search(text, max(0, start - 9), start)):
        key, start = "-" + key, minus.start()
    return [Term(key, start, tokens[at].end(), "number")], at + 1


def _continues(text: str, tokens: Tokens, at: int, written: str) -> bool:
    """Much of Europe groups thousands with spaces."""
    if at + 1 == len(tokens) or len(written) > LONGEST_NUMBER or not written[-4:].strip().isdecimal():
        return False
    return bool(_SPACED_GROUP.fullmatch(text, tokens[at].end(), tokens[at + 1].end()))


def _compound_keys(digits: str, language: Language) -> Sequence[str]:
    """A date has three keys and a list has many. A version or an address has one."""
    return date_keys(digits, language.decimal_comma) or [part for part in re.split("[,/]", digits) if part]


def _number_words(text: str, tokens: Tokens, words: Sequence[Word], at: int) -> Iterator[tuple[int, int]]:
    """The worth and the index of each number word that directly follows."""
    for n in range(at + 1, min(at + _LONGEST_SPELT, len(tokens))):
        word, gap = words[n], text[tokens[n - 1].end() : tokens[n].start()]
        if not gap and n == at + 1:
            start = tokens[at].start()
            scales = _MONEY_SCALES if text[start - 1 : start] in ("$", "€", "£") else _SCALES
            if word.key in scales:
                yield scales[word.key], n
            return
        if gap not in (" ", "-", "\u00a0"):
            return
        if word.role == "number" and word.value is not None:
            if word.key == "second" and gap == " ":  # More often a unit: "a thirty second clip".
                return
            yield word.value, n
        elif word.key != "and" or (words[n - 1].value or 0) < 100:
            return
