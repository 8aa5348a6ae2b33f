"""Read a text's figures: amounts with their units and precision, years, dates, times of day and codes."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.generation import Span
from dubito.text.terms import Term
from dubito.text.wordlists import units
from dubito.text.wordlists.forms import MONTHS
from dubito.text.wordlists.languages import ENGLISH
from dubito.text.wordlists.units import Unit

T = TypeVar("T")
FigureKind = Literal["amount", "year", "date", "time", "code"]
Bound = Literal["", "about", "above", "below"]

# Rounding may move an amount by this share at most: "4 stars" is not 4.4, and "about 200" is not 240.
_ROUNDING, _HEDGED_ROUNDING = 0.05, 0.12
_EPSILON = 1e-9
_MOST_EXACT_DIGITS = 15
# In characters. Any more digits and commas in a row are a list.
_LONGEST_NUMBER = 60

_MERIDIEM = r" ?([ap])\.?m\b\.?"
_TIME = re.compile(
    rf"(?i)(?<![\d:.,$])(2[0-4]|[01]?\d)(?:(?::|\.(?=\d\d{_MERIDIEM})|h(?=\d\d))([0-5]\d|0)(?::\d\d)?(?!\d)"
    rf"|(?= ?[ap]\.?m\b| ?(?:[-–]|to|and) ?\d\d?(?::\d\d)? ?[ap]\.?m\b| o['’]clock| Uhr\b))(?:{_MERIDIEM})?"
    r"|\b(?<!\d )(noon|midday|midnight)\b"
)
_FRACTION = re.compile(
    r"(?i)\b(?:(an?|one|two|three|four)[ -](half|third|quarter|fourth|fifth|tenth)s?|(?<!first )(?<!second )"
    r"(?<!and a )half(?= (?:of|the)\b))\b(?! an? )(?=\W*\Z|[,;]| of\b| the\b)"
)
_ODDS = re.compile(r"(?i)\b(?:one|1) in (?:every )?(two|three|four|five|six|ten|[2-9]|[1-9]0)\b(?![.,]\d)")
_AND_A_HALF = re.compile(r" and a half\b")
_NUMERATORS = {"two": 2, "three": 3, "four": 4}
_CODE = re.compile(r"([a-z]+)(\d{3,}|(?<=\bx)\d+)")  # The 13 of 9x13 is one too.
_NAME_BEFORE = re.compile(r"\b[A-Z][A-Za-z]{1,7}-\Z")
_FISCAL_YEAR = re.compile(r"fy(\d\d|\d{4})")
_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?")
_DIGITS = re.compile(r"\d(?:[\d.,'’ ]*\d)?")
_LIST = re.compile(r"\d\d?(?:,\d\d?){2,}")
_DATE_GAP = re.compile(r"\.?,? *(?:(?:of|de|del|the) )?|[-/]")
_RANGE_GAP = re.compile(r" ?(?:[-–—]|to|and|or) ?")
_CURRENCY = re.compile(r"(?i)((?:\b[a-z]{1,2})?\$|[€£¥₹₩₽]|\b(?:rs|[a-z]{3}))\.? ?[(-]?\Z")
_NEXT_WORD = re.compile(
    r"\)?\+?(?P<gap>[ \u00a0-]?)(?:(?:business|working|calendar|full|more|extra|degrees?|US) )?"
    r"(?P<word>per cent|km/h|m/s|° ?[CF]\b|[%％¢€£$₹₽℃℉円元원]|[^\W\d_][\w\u0900-\u0963]*)"
)
_PERIOD = re.compile(
    r"(?i)(?: ?(?:/|per ) ?[a-z]+)??(?:(?: ?/ ?| (?:per|(?:for )?an?|each|every) )"
    r"(sec(?:ond)?|min(?:ute)?|hour|hr|day|week|wk|month|mo|year|yr|annum)\b| (\w+ly)\b)"
)
_BOUND = re.compile(
    r"(?i)(?:\b(?P<about>about|around|approx\w*\.?|roughly|nearly|almost|some|close to|circa|estimated"
    r"|etwa|rund|environ|unos|लगभग)|(?P<sign>[~≈])"
    r"|\b(?P<below>under|below|(?:less|fewer|lower) than|up to|at most|within|no more than|before)"
    r"|\b(?P<above>over|above|(?:more|greater|higher) than|at least|exceed\w*|upwards of|after)) ?\Z"
)
_MARKS = re.compile(r"(?<![\d)\s])\*++|\*\*++|(?<=\s)\*(?=[^\s*])|\*(?=[\s.,])(?<!\s\*)|`|__|\\(?=[$%])")


class Figure(Struct, frozen=True, gc=False):
    """A number as a text means it."""

    span: Span
    """With its currency, scale and listed unit."""
    kind: FigureKind
    face: float
    """The number as written. For a time it is minutes from midnight, and for a date 100 * month + day."""
    step: float = 0.0
    """The worth of its last digit, if it may have been rounded."""
    scale: float = 1.0
    unit: Unit | None = None
    noun: str = ""
    """The key of the word after it, where that is no listed unit. For a code, its letters."""
    period: float = 0.0
    """For a rate such as "$20 a month", the period in seconds."""
    bound: Bound = ""
    year: int = 0
    """Of a date, if it gives one. The year is a figure of its own too."""
    is_spelt: bool = False
    is_ambiguous: bool = False
    """A time that may be twelve hours later."""

    @property
    def amount(self) -> float:
        """The number in its own unit."""
        return self.face * self.scale

    @property
    def value(self) -> float:
        """The number in its dimension's base unit."""
        return self.amount * self.unit.factor + self.unit.offset if self.unit else self.amount

    @property
    def dimension(self) -> str:
        return self.unit.dimension if self.unit else ""

    @property
    def digits(self) -> float:
        """About how many significant digits it has."""
        return math.log10(1 + abs(self.face) / _last_place(self.face, self.step or 1))

    @property
    def range(self) -> tuple[float, float]:
        """The faces that it may have been rounded from."""
        face, size = self.face, abs(self.face)
        if self.kind != "amount":
            return face, face + self.step
        if self.bound == "about":
            below = above = min(_last_place(face, self.step or 1), _HEDGED_ROUNDING * size)
        else:
            step = _last_place(face, self.step) if size >= 10_000 and self.unit else self.step
            below = min(step / 2, _ROUNDING * size)
            # Decimals are cut off as often as they are rounded.
            above = min(step * (0.999 if step < 1 else 0.5), _ROUNDING * size)
        return face - below - _EPSILON * size, face + above + _EPSILON * size

    def rounds(self, face: float) -> bool:
        """Whether it is a way of writing `face`, which is in its own unit and scale."""
        low, high = self.range
        return low <= face <= high or (self.kind == "time" and self.is_ambiguous and face == low + 720)

    def face_of(self, value: float) -> float:
        """Return a value of its dimension in its own unit and scale."""
        return ((value - self.unit.offset) / self.unit.factor if self.unit else value) / self.scale


def unmarked(text: str) -> tuple[str, Sequence[int]]:
    """Return a text without Markdown's emphasis, and where each of its characters stood, and its end."""
    dropped = {at for mark in _MARKS.finditer(text) for at in range(*mark.span())}
    kept = [at for at in range(len(text)) if at not in dropped]
    return "".join(text[at] for at in kept), [*kept, len(text)]


def figures(text: str, found: Sequence[Term]) -> list[Figure]:
    """Return the figures of a text, in order. `found` holds its terms."""
    read = [*_times(text), *_fractions(text), *_odds(text)]
    taken = {at for figure in read for at in range(figure.span.start, figure.span.end)}
    found = [term for term in found if term.start not in taken]
    dates, in_dates = _dates(text, found)
    keys = {term.start: term.key for term in found if term.kind != "number"}
    amounts: list[Figure] = []
    for before, term in zip([None, *found], found, strict=False):
        if before and before.start == term.start and "/" in text[term.start : term.end]:
            continue  # The 5 of "4.5/5" only names the scale.
        is_taken = amounts and amounts[-1].span.start < term.start < amounts[-1].span.end
        if is_taken or term in in_dates or _is_in_name(text, term):
            continue
        if figure := _amount(text, term, keys) if _is_decimal(term) else _other(term):
            if amounts and _RANGE_GAP.fullmatch(text, amounts[-1].span.end, figure.span.start):
                amounts[-1], figure = _range(amounts[-1], figure)
            amounts.append(figure)
    return sorted((*read, *dates, *amounts), key=lambda figure: figure.span)


def named(word: str, table: Mapping[str, T]) -> T | None:
    """Look a unit or a scale up, in the singular or the plural."""
    word = word.lower().replace(" ", "")
    return table.get(word) or (table.get(word[:-1]) if len(word) > 2 and word[-1] == "s" else None)


def _is_in_name(text: str, term: Term) -> bool:
    """As in COVID-19, GPT-4 and "the 18th century"."""
    is_joined = text[term.start].isdecimal() and _NAME_BEFORE.search(text, max(0, term.start - 9), term.start)
    return len(term.key) < 3 and (bool(is_joined) or text[term.end + 1 : term.end + 7].lower() == "centur")


def _is_decimal(term: Term) -> bool:
    is_short = len(term.key.rstrip("0")) <= _MOST_EXACT_DIGITS and len(term.key) < 2 * _MOST_EXACT_DIGITS
    return term.kind == "number" and is_short and bool(_DECIMAL.fullmatch(term.key))


def _last_place(face: float, step: float) -> float:
    """The worth of the last digit that is not zero."""
    while step and face and abs(face) >= 10 * step and round(face / step) % 10 == 0:
        step *= 10
    return step


def _times(text: str) -> Iterator[Figure]:
    found = list(_TIME.finditer(text))
    for time, following in zip(found, [*found[1:], None], strict=False):
        span = Span(time.start(), time.end() - (time[0].endswith(".") and time[0].count(".") == 1))
        if time[5]:
            yield Figure(span, "time", 0 if time[5].lower() == "midnight" else 720)
            continue
        hour, half = int(time[1]), (time[4] or "").lower()
        is_range = following and _RANGE_GAP.fullmatch(text, time.end(), following.start())
        if half and hour <= 12:
            hour = hour % 12 + 12 * (half == "p")
        is_open = not half and 0 < hour < 12 and (time[1][0] != "0" or bool(is_range and not time[3]))
        yield Figure(span, "time", hour % 24 * 60 + int(time[3] or 0), is_ambiguous=is_open)


def _fractions(text: str) -> Iterator[Figure]:
    for found in _FRACTION.finditer(text):
        share = _NUMERATORS.get((found[1] or "").lower(), 1) / units.FRACTIONS[(found[2] or "half").lower()]
        bound = _bound(text, found.start())
        yield Figure(
            Span(*found.span()), "amount", share, 0.05, unit=units.FRACTION, bound=bound, is_spelt=True
        )


def _odds(text: str) -> Iterator[Figure]:
    for found in _ODDS.finditer(text):
        share = 1 / (ENGLISH.numbers.get(found[1].lower()) or int(found[1]))
        yield Figure(Span(*found.span()), "amount", share, 0.05, unit=units.FRACTION, bound="about")


def _dates(text: str, found: Sequence[Term]) -> tuple[list[Figure], set[Term]]:
    """Each month with the day beside it, and their terms. A month with no day stands for all its days."""

    def number(at: int, beside: int, low: int, high: int) -> int:
        if not 0 <= at < len(found) or not found[at].key.isdecimal() or len(found[at].key) > 4:
            return 0
        first, second = found[min(at, beside)], found[max(at, beside)]
        is_beside = first.start == second.start or _DATE_GAP.fullmatch(text, first.end, second.start)
        return int(found[at].key) if is_beside and low <= int(found[at].key) <= high else 0

    dates: list[Figure] = []
    used: set[Term] = set()
    for at, term in enumerate(found):
        if term.kind != "number" or term.key not in MONTHS:
            continue
        is_free = at and found[at - 1] not in used and "," not in text[found[at - 1].end : term.start]
        before = number(at - 1, at, 1, 31) if is_free else 0
        after = 0 if before else number(at + 1, at, 1, 31)
        first, last = at - bool(before), at + bool(after)
        year = number(last + 1, last, 1000, 2999)
        face, span = (
            100 * (MONTHS.index(term.key) + 1) + before + after,
            Span(found[first].start, found[last].end),
        )
        step, bound = 0 if before or after else 99, _bound(text, span.start)
        dates.append(Figure(span, "date", face, step, bound=bound, year=year))
        used.update(found[first : last + 1])
        if year:
            dates.append(Figure(Span(found[last + 1].start, found[last + 1].end), "year", year))
            used.add(found[last + 1])
    return dates, used


def _other(term: Term) -> Figure | None:
    """A decade, a fiscal year, or a code such as UA482 or 2.4.1."""
    span, key = Span(term.start, term.end), term.key
    if not key.removesuffix("s")[-1:].isdecimal():
        return None
    if fiscal := _FISCAL_YEAR.fullmatch(key):
        return Figure(span, "year", int(fiscal[1]) + 2000 * (len(fiscal[1]) == 2))
    if key[-1] == "s":
        is_decade = len(key) == 5 and key[:4].isdecimal()
        return Figure(span, "year", int(key[:4]), 99 if key[2:] == "00s" else 9) if is_decade else None
    if (code := _CODE.fullmatch(key)) and len(code[2]) <= _MOST_EXACT_DIGITS:
        return Figure(span, "code", int(code[2]), noun=code[1])
    return Figure(span, "code", 0, noun=key) if sum(map(str.isdecimal, key)) >= 3 else None


def _amount(text: str, term: Term, keys: Mapping[int, str]) -> Figure:
    start, end, written = term.start, term.end, text[term.start : term.end]
    sign = _CURRENCY.search(text, max(0, start - 6), start + (written[1:2] in ("$", "€", "£")) * 2)
    if unit := units.CURRENCIES.get(sign[1].lower()) if sign and sign[1] != "won" else None:
        start = min(start, sign.start() if sign else start)
    face, step, scale = _face(written, abs(float(term.key)))
    if half := _AND_A_HALF.match(text, end):
        face, step, end = face + 0.5, 0.1, half.end()
    if (word := _NEXT_WORD.match(text, end)) and (more := _scale(text, word, bool(unit))):
        scale, end = scale * more, word.end()
        word = _NEXT_WORD.match(text, end)
    is_bare_year = (
        scale == 1 and not unit and len(written) == 4 and written.isdecimal() and 1000 < face < 2200
    )
    following = named(word["word"], units.UNITS) if word else None
    if word and following and not (is_bare_year and following.dimension == "duration"):
        # "$20 CAD" narrows its sign, but in "$20 $30" the second sign is the next amount's.
        is_next_sign = text[word.end() : word.end() + 2].strip()[:1].isdecimal() and word["word"] in "$€£₹"
        if not is_next_sign and word["word"] != "won" and (not unit or word["word"].isupper()):
            unit, end = following, word.end()
    if is_bare_year and not unit:
        return Figure(Span(start, end), "year", face, bound=_bound(text, start))
    if unit and unit.dimension == "temperature" and term.key[0] == "-":
        face = -face  # Elsewhere a sign is as often a word, or brackets: "fell by 5%", "(370)".
    noun = keys.get(word.start("word"), "") if word and not unit and word["word"].islower() else ""
    bound = "above" if text[end : end + 1] == "+" and not text[end + 1 : end + 2].isdecimal() else ""
    return Figure(
        Span(start, end),
        "amount",
        face,
        step,
        scale,
        unit,
        noun,
        _period(text, word.end() if word and noun else end),
        "above" if bound else _bound(text, start),
        is_spelt=not _DIGITS.search(written),
    )


def _face(written: str, amount: float) -> tuple[float, float, float]:
    """Take an amount apart into its number as written, that number's last place, and its scale."""
    digits = _DIGITS.search(written)
    if "/" in written or _LIST.fullmatch(written) or len(written) > _LONGEST_NUMBER:
        return amount, 1 if amount.is_integer() else 0.01, 1
    whole = float(re.sub(r"\D", "", digits[0])) if digits else 0
    if not digits or not whole or not amount:
        scale = max((s for s in (1e6, 1e9, 1e12) if amount >= s and amount % s == 0), default=1.0)
        return amount / scale, 1, scale
    place = amount / whole
    if digits.end() == len(written) or not written[digits.end() :].strip()[:1].isalpha() or place <= 1:
        return amount, min(1, 10.0 ** round(math.log10(place))), 1
    scale = 1000.0 ** math.ceil(round(math.log10(place)) / 3)
    return round(amount / scale, 9), min(1, place / scale), scale


def _scale(text: str, word: re.Match[str], is_money: bool) -> float | None:
    written = word["word"]
    # "5M" and "5m people" are millions, and "5m tall" is metres.
    is_count = written.isupper() or bool(
        re.match(r" (?:people|[a-z]+s)\b", text[word.end() : word.end() + 20])
    )
    is_scale = is_money or (not word["gap"] and is_count and len(written) == 1)
    return named(written, units.SCALES) or (units.LETTER_SCALES.get(written.lower()) if is_scale else None)


def _period(text: str, end: int) -> float:
    if not (found := _PERIOD.match(text, end)):
        return 0.0
    unit = named(found[1] or "", units.UNITS)
    return unit.factor if unit and unit.dimension == "duration" else units.PERIODS.get(found[2] or "", 0.0)


def _bound(text: str, start: int) -> Bound:
    found = _BOUND.search(text, max(0, start - 16), start)
    return "" if not found else "above" if found["above"] else "below" if found["below"] else "about"


def _range(first: Figure, second: Figure) -> tuple[Figure, Figure]:
    """In "$5 to 10 million", each end lends the other what it lacks."""
    is_short_year = second.span.start - first.span.end == 1 and second.span.end - second.span.start == 2
    if first.kind == "year" and is_short_year and second.face > first.face % 100:  # 2018-19
        return first, Figure(second.span, "year", first.face // 100 * 100 + second.face)
    if first.kind != "amount" or second.kind != "amount" or (first.unit and second.unit):
        return first, second
    scale = second.scale if first.scale == 1 and first.face <= second.face else first.scale
    unit = first.unit or second.unit
    lent = replace(first, scale=scale, unit=unit, noun=second.noun, period=second.period)
    return lent, second if second.noun else replace(second, unit=unit)
