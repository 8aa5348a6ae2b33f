"""Dates and times of day, however they are written."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dubito.core.checkpoints import with_checkpoints
from dubito.text.terms import Term, terms
from dubito.text.wordlists.forms import MONTHS

_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?"
_TIME = re.compile(rf"(?:(?P<date>\d{{4}}-\d\d-\d\d)[T ])?{_CLOCK}(?P<zone>Z|[+-]\d\d:?\d\d)?")
_TIME_IN_TEXT = re.compile(
    r"(?i)(?<![\d:.])(\d\d?)(?:[:.h](\d\d)(?::\d\d)?)? ?(?:([ap])\.?m\b|uhr\b|o'clock|h\b|[시時点])"
    r"|(?<![\d:])(\d\d?):(\d\d)"
)
_EITHER_ORDER = re.compile(r"(?<!\d)(\d\d?)([-/])(\d\d?)\2(\d{4})(?!\d)")
_RELATIVE = re.compile(
    r"(?i)\b(?:today|tonight|tomorrow|yesterday|(?:next|last|this) (?:week|month|\w{3,6}day)"
    r"|on \w{3,6}day\b(?!,? (?:the )?\d|,? \w+ \d)|in \w+ (?:day|week)s?|(?:day|week)s? ago"
    r"|heute|morgen|gestern|demain|mañana|ayer)\b|오늘|내일|어제|다음 주|今日|明日|昨日|今天|明天|昨天"
)
_LONGEST = 40


class Day(Struct, frozen=True):
    """A date, perhaps without its year."""

    year: int | None
    month: int
    day: int


class Moment(Struct, frozen=True):
    """A date, a time of day, or both."""

    day: Day | None
    time: tuple[int, int] | None = None
    second: int = 0
    zone: str | None = None


def moment_in(value: str) -> Moment | None:
    """Return the date or time that is all of `value`, if it is one."""
    if len(value) > _LONGEST:
        return None
    if clock := _TIME.fullmatch(value):
        day = next(days_in(terms(clock["date"])), None) if clock["date"] else None
        zone = clock["zone"] and clock["zone"].replace("Z", "+0000").replace(":", "")
        return Moment(day, (int(clock["hour"]), int(clock["minute"])), int(clock["second"] or 0), zone)
    found = terms(value)
    day = next(days_in(found), None)
    return Moment(day) if day and len(found) == (3 if day.year else 2) else None


def days_in(found: Sequence[Term]) -> Iterator[Day]:
    """Yield the dates among terms: each a month and the numbers beside it, in one of three orders."""
    for at, term in enumerate(with_checkpoints(found)):
        if term.key not in MONTHS:
            continue
        month = MONTHS.index(term.key) + 1
        before, after, last = (_beside(found, at, offset) for offset in (-1, 1, 2))
        if 1 <= before <= 31 and after >= 1000:
            yield Day(after, month, before)
        elif 1 <= after <= 31 and max(before, last) >= 1000:
            yield Day(last if last >= 1000 else before, month, after)
        else:
            yield from (Day(None, month, day) for day in (before, after) if 1 <= day <= 31)


def _beside(found: Sequence[Term], at: int, offset: int) -> int:
    key = found[at + offset].key if 0 <= at + offset < len(found) else ""
    return int(key) if len(key) <= 4 and key.isascii() and key.isdigit() else 0


def either_order(text: str) -> Iterator[Day]:
    """Yield both readings of a date such as 03/04/2026."""
    for one, _, other, year in _EITHER_ORDER.findall(text):
        yield from (Day(int(year), int(one), int(other)), Day(int(year), int(other), int(one)))


def has_relative_day(text: str) -> bool:
    """Whether a text has a day such as "tomorrow"."""
    return _RELATIVE.search(text) is not None


def times_in(text: str) -> Iterator[tuple[int, int]]:
    """Yield the hours and minutes in a text. Without "am" or "pm", 3:30 may be in either half of the day."""
    for hour, minute, half, bare_hour, bare_minute in _TIME_IN_TEXT.findall(text):
        hours, minutes = int(hour or bare_hour), int(minute or bare_minute or 0)
        if half:
            yield hours % 12 + (12 if half in "pP" else 0), minutes
        else:
            yield from ((hours, minutes), (hours + 12, minutes))
