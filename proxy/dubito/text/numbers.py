"""Read numbers and dates, and give every way of writing one the same key: its plain decimal form."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Context, Decimal

from dubito.text.wordlists.asian import DIGITS, LARGE_UNITS, SMALL_UNITS
from dubito.text.wordlists.forms import MONTHS
from dubito.text.wordlists.languages import Language
from dubito.text.words import Term, Word

# Longer digit strings are identifiers, and are compared as they stand.
LONGEST_NUMBER = 40
_EXACT = Context(prec=200)
_ROUNDED = Context(prec=6)

_GROUPED = {
    ",": re.compile(r"[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?"),
    ".": re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?"),
}
_PLAIN = re.compile(r"\d*[.,]?\d+")
_DATE = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)|(\d\d?)([-/.])(\d\d?)\6(\d{4})")
_FRACTION = re.compile(r"(\d{1,3})/([1-9]\d{0,2})")
_ASIAN_PIECE = re.compile(r"\d[\d,]*(?:\.\d+)?|\S")
_SEPARATORS = {"，": ",", "．": ".", "٫": ".", "٬": ",", "'": "", "’": ""}
_SEPARATORS |= {"¼": ".25", "½": ".5", "¾": ".75"}

Tokens = Sequence[re.Match[str]]

# A dash after a word or a number is a hyphen or a range, and one before a space is a bullet.
_MINUS = re.compile(r"(?:(?<![\w)%.°\-–])[-–－][$€£¥]?|−[$€£¥]?|(?<![\d] )\b(?i:minus|negative) )\Z")
_SUFFIX = re.compile(r"(?:st|nd|rd|th|er|ème|e|º|ª|(['’]?s))\Z")
_SPACED_GROUP = re.compile(r" \d{3}(?:,\d+)?")
_SCALES = {"k": 10**3, "bn": 10**9, "mn": 10**6}
_MONEY_SCALES = _SCALES | {"m": 10**6, "b": 10**9}
_LONGEST_SPELT = 24


def key_of(value: Decimal | int) -> str:
    """Return the value as a plain decimal, with no exponent or trailing zeros."""
    return f"{_EXACT.normalize(value):f}" if value else "0"


def _ascii_digits(written: str) -> str:
    """The digits of any script as 0 to 9, without the spaces or apostrophes that group them."""
    if written.isascii():
        return written.replace(" ", "").replace("'", "")
    return "".join(_SEPARATORS.get(c, str(unicodedata.decimal(c, c))) for c in written if not c.isspace())


def _decimal_value(digits: str, decimal_comma: bool) -> Decimal | None:
    """Read "1,000.5", "1.000,5" or "3/4". Only forms like "1.000" depend on the language."""
    if len(digits) > LONGEST_NUMBER:
        return None
    if fraction := _FRACTION.fullmatch(digits):
        return _ROUNDED.divide(int(fraction[1]), int(fraction[2]))
    plain = _PLAIN.fullmatch(digits)
    for separator in ("." if decimal_comma else ",") if plain else ",.":
        if _GROUPED[separator].fullmatch(digits):
            return Decimal(digits.replace(separator, "").replace(",", "."))
    return Decimal(digits.replace(",", ".")) if plain else None


def _date_keys(digits: str, day_first: bool) -> tuple[str, str, str] | None:
    """The day, month and year of a date written in digits."""
    date = _DATE.fullmatch(digits)
    if not date:
        return None
    if date[1]:
        year, month, day = int(date[1]), int(date[3]), int(date[4])
    else:
        day, month, year = int(date[5]), int(date[7]), int(date[8])
        if month > 12 or (day <= 12 and not day_first and date[6] != "."):
            day, month = month, day
    return (str(day), MONTHS[month - 1], str(year)) if 1 <= month <= 12 and 1 <= day <= 31 else None


def _spelt_value(first: Decimal | int, following: Sequence[int]) -> tuple[Decimal, int]:
    """Add up number words while they form one number. Returns it, and how many of `following` it took.

    `first` is an int when it was a word too.
    """
    last = first if isinstance(first, int) else 0
    if 13 <= last <= 20 and following and 10 <= following[0] < 100:  # A year: "nineteen twelve".
        rest, taken = _spelt_value(following[0], [value for value in following[1:2] if value < 10])
        return last * 100 + rest, taken + 1
    total, group, taken = Decimal(0), Decimal(first), 0
    for value in following:
        if value == 100 and 0 < group < 100:
            group = _EXACT.multiply(group, value)
        elif value >= 1000 and group and (not total or value < total):
            total, group = _EXACT.fma(group, value, total), Decimal(0)
        elif 0 < value < 100 and (last >= 100 or (value < 10 and last in range(20, 100, 10))):
            group = _EXACT.add(group, value)
        else:
            break
        last, taken = value, taken + 1
    return _EXACT.add(total, group), taken


def asian_value(written: str) -> Decimal | None:
    """Read 3만, 1억 2천만, 三万五千 or 一九一二."""
    if len(written) > LONGEST_NUMBER:
        return None
    total = group = current = Decimal(0)
    for piece in _ASIAN_PIECE.findall(written):
        if piece in DIGITS:
            current = _EXACT.fma(current, 10, DIGITS[piece])
        elif piece in SMALL_UNITS:
            group, current = _EXACT.fma(current or 1, SMALL_UNITS[piece], group), Decimal(0)
        elif piece in LARGE_UNITS:
            amount, unit = _EXACT.add(group, current), LARGE_UNITS[piece]
            if 0 < total < unit:  # 三万亿: the second unit multiplies the first.
                amount, total = _EXACT.add(total, amount), Decimal(0)
            total, group, current = _EXACT.fma(amount or 1, unit, total), Decimal(0), Decimal(0)
        elif piece[0].isdecimal():
            current = Decimal(piece.replace(",", ""))
    return _EXACT.add(_EXACT.add(total, group), current)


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
        digits = _ascii_digits(written).removesuffix(":00")
        value = None if suffix and suffix[1] else _decimal_value(digits, language.decimal_comma)
        if value is None:
            keys = [digits + "s"] if suffix and suffix[1] else _compound_keys(digits, language)
            return [Term(key, start, end, "number") for key in keys], at + 1
    following = list(_number_words(text, tokens, words, at))
    if following:
        value, taken = _spelt_value(value, [worth for worth, _ in following])
        at = following[taken - 1][1] if taken else at
    key = key_of(value)
    if value and (minus := _MINUS.search(text, max(0, start - 9), start)):
        key, start = "-" + key, minus.start()
    return [Term(key, start, tokens[at].end(), "number")], at + 1


def _continues(text: str, tokens: Tokens, at: int, written: str) -> bool:
    """Whether the next token is this number's next three digits. Much of Europe groups them with spaces."""
    if at + 1 == len(tokens) or len(written) > LONGEST_NUMBER or not written[-4:].strip().isdecimal():
        return False
    return bool(_SPACED_GROUP.fullmatch(text, tokens[at].end(), tokens[at + 1].end()))


def _compound_keys(digits: str, language: Language) -> Sequence[str]:
    """Return three keys for a date, one for each item of a list, and one for a version or an address."""
    return _date_keys(digits, language.decimal_comma) or [part for part in re.split("[,/]", digits) if part]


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
