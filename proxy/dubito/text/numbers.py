"""Give every way of writing a number the same key: its plain decimal form."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Context, Decimal

from dubito.text.wordlists.asian import DIGITS, LARGE_UNITS, SMALL_UNITS
from dubito.text.wordlists.forms import MONTHS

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
_ROMAN = re.compile(r"(XC|XL|L?X{0,3})(IX|IV|V?I{0,3})")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_ASIAN_PIECE = re.compile(r"\d[\d,]*(?:\.\d+)?|\S")
_SEPARATORS = {"，": ",", "．": ".", "٫": ".", "٬": ",", "'": "", "’": ""}
_SEPARATORS |= {"¼": ".25", "½": ".5", "¾": ".75"}


def key_of(value: Decimal | int) -> str:
    return f"{_EXACT.normalize(value):f}" if value else "0"


def ascii_digits(written: str) -> str:
    """The digits of any script as 0 to 9, without the spaces or apostrophes that group them."""
    if written.isascii():
        return written.replace(" ", "").replace("'", "")
    return "".join(_SEPARATORS.get(c, str(unicodedata.decimal(c, c))) for c in written if not c.isspace())


def decimal_value(digits: str, decimal_comma: bool) -> Decimal | None:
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


def date_keys(digits: str, day_first: bool) -> tuple[str, str, str] | None:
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


def roman_value(word: str) -> int | None:
    """Up to XCIX. Beyond that, most numerals are also abbreviations: CD, DC, MIX."""
    if not word or not _ROMAN.fullmatch(word):
        return None
    values = [_ROMAN_DIGITS[letter] for letter in word]
    return sum(-v if v < following else v for v, following in zip(values, [*values[1:], 0], strict=True))


def spelt_value(first: Decimal | int, following: Sequence[int]) -> tuple[Decimal, int]:
    """Add up number words while they form one number. Returns it, and how many of `following` it took.

    `first` is an int when it was a word too.
    """
    last = first if isinstance(first, int) else 0
    if 13 <= last <= 20 and following and 10 <= following[0] < 100:  # A year: "nineteen twelve".
        rest, taken = spelt_value(following[0], [value for value in following[1:2] if value < 10])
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
