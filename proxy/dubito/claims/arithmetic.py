"""Recompute the arithmetic that an answer shows, and find one step that leads to a figure that it gives."""

import ast
import calendar
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import combinations, permutations
from statistics import fmean
from typing import Any, Literal

from msgspec import Struct

from dubito.text.figures import Figure
from dubito.text.wordlists.units import DAY, MONTH, YEAR

Operation = Literal["sum", "difference", "product", "ratio", "count"]

_CUES: dict[Operation, str] = {
    "sum": r"total\w*|altogether|together|combined|in all|overall|sum|plus|both|includ\w+|comes? to|add\w*"
    r"|gesamt\w*|insgesamt|with",
    "difference": r"left|remain\w*|more|less|fewer|differen\w+|increas\w+|decreas\w+|sav(?:e|es|ing|ings)"
    r"|chang\w+|minus|up|down|rose|fell|grew|grow\w*|drop\w*|declin\w+|reduc\w+|\w+er than|cheaper|later"
    r"|earlier|after|before|ago|old|aged?|last(?:s|ed)|takes?|took|long|margin|short|over|by|extra|gap|owe"
    r"|balance|another|net",
    "product": r"total\w*|altogether|times|in all|comes? to|discount\w*|off|tax|tip|sav(?:e|es|ing|ings)"
    r"|would|worth|convert\w*|equal\w*|equivalent",
    "ratio": r"each|per|apiece|average|mean|ratio|times|share|rate|margin|split|of|percent\w*|growth"
    r"|turnover",
    "count": r"how many|there (?:are|were)|total|ha(?:ve|s)|found|lists?",
}
_CUE = {operation: re.compile(rf"(?i)\b(?:{words})\b") for operation, words in _CUES.items()}
# How likely a wrong figure may be to meet a result by chance: where the words name the step, and elsewhere.
_CUED_CHANCE, _UNCUED_CHANCE = 0.1, 0.01
_MOST_OPERANDS = 24

_EQUALS = re.compile(r"[=≈]|\\approx|\bequals\b")
_SYMBOL = re.compile(r"\\?(?:times|div|cdot)\b|\bx\b|\b(?:plus|minus|divided by)\b|[^\W\d]+|\S")
_SIGNS = {"×": "*", "x": "*", "·": "*", "times": "*", "cdot": "*", "÷": "/", "div": "/", "divided by": "/"}
_SIGNS |= {"−": "-", "–": "-", "minus": "-", "plus": "+", "^": "**", "[": "(", "]": ")"}
_SIGNS |= {sign: sign for sign in "+-*/()"}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
}
_OPERATORS |= {
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_LONGEST_EXPRESSION = 60
# Its operands were rounded, and models divide less exactly than they add.
_SLACK = 0.005


class Calculation(Struct, frozen=True):
    """An expression that a claim shows, and the figure after its equals sign, if one is there."""

    operands: Sequence[Figure]
    values: Sequence[float]
    """With its operands as written, in full, and in base units."""
    result: Figure | None
    is_whole: bool
    """Nothing of the expression was left unread, so that another result is surely wrong."""
    is_exact: bool

    @property
    def holds(self) -> bool:
        if (result := self.result) is None:
            return True
        factors = (1, 100, 1 / result.scale, result.face_of(1))
        faces = [abs(value * factor) for value in self.values for factor in factors]
        slack = 0 if self.is_exact else max(_SLACK * result.face, result.step)
        return any(result.rounds(face) or abs(face - result.face) <= slack for face in faces)


def cues(text: str) -> set[Operation]:
    """Return the operations that a text's words suggest."""
    return {operation for operation, cue in _CUE.items() if cue.search(text)}


def calculations(text: str, read: Sequence[Figure]) -> Iterator[Calculation]:
    """Yield the expressions of a claim. Words beside an operand, as in "3 nights x $80", are passed over."""
    signs = list(_EQUALS.finditer(text))
    edges = [0, *(edge for sign in signs for edge in sign.span()), len(text)]
    sides = [_symbols(text, start, end, read) for start, end in zip(edges[::2], edges[1::2], strict=True)]
    for side, following in zip(sides, [*sides[1:], []], strict=True):
        expression, is_whole = _last_expression(side)
        operands = [symbol for symbol in expression if isinstance(symbol, Figure)]
        if len(operands) < 2 or not signs:
            continue
        values = [_value(expression, operator.attrgetter(form)) for form in ("face", "amount", "value")]
        # "$80 + 10%" adds a tenth of the $80.
        is_whole &= not ({"+", "-"} & set(expression) and len({f.dimension == "share" for f in operands}) > 1)
        is_exact = not {"/", "**"} & set(expression) and all(f.step == 1 and f.scale == 1 for f in operands)
        if known := [value for value in values if value is not None]:
            yield Calculation(operands, known, _result(following), is_whole, is_exact)


def _symbols(text: str, start: int, end: int, read: Sequence[Figure]) -> list[Figure | str]:
    """Figures and signs, with "" for a word and "." for anything else."""
    symbols: list[Figure | str] = []
    for figure in (*(f for f in read if start <= f.span.start < end and f.kind in ("amount", "year")), None):
        for symbol in _SYMBOL.findall(text, start, figure.span.start if figure else end):
            if symbol not in "\\$":
                symbols.append(_SIGNS.get(symbol.lstrip("\\"), "" if symbol.isalpha() else "."))
        if figure:
            written = figure.span.of(text)
            # Its span may have taken in a sign, or one of the brackets around a negative amount.
            symbols += [
                *"-" * (written[0] in "-−–"),
                *"(" * ("(" in written),
                figure,
                *")" * (")" in written),
            ]
            start = figure.span.end
    return symbols


def _last_expression(side: Sequence[Figure | str]) -> tuple[list[Figure | str], bool]:
    """The longest expression that ends a side of an equation, and whether no operator stands before it."""
    side = side[-_LONGEST_EXPRESSION:]
    while side and side[-1] == ".":
        side = side[:-1]
    for start in range(len(side)):
        expression = [symbol for symbol in side[start:] if symbol != ""]
        opens = isinstance(side[start], Figure) or side[start] in ("(", "-")
        if opens and _value(expression, lambda _: 1.5 + start, checks_only=True) is not None:  # noqa: B023
            before = [symbol for symbol in side[:start] if symbol != ""][-1:]
            is_whole = not before or before[0] == "." or isinstance(before[0], Figure)
            return expression, is_whole and not any(
                f == "" == g for f, g in zip(side[start:], side[start + 2 :], strict=False)
            )
    return [], False


def _value(
    expression: Sequence[Figure | str], number: Callable[[Figure], float], checks_only: bool = False
) -> float | None:
    def of(node: ast.AST) -> Any:
        match node:
            case ast.BinOp(left, sign, right):
                return (
                    1.0
                    if checks_only and of(left) and of(right)
                    else _OPERATORS[type(sign)](of(left), of(right))
                )
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)](of(operand))
            case ast.Constant(float(value)):
                return value
        raise SyntaxError

    if "." in expression:
        return None
    written = " ".join(s if isinstance(s, str) else repr(float(number(s))) for s in expression)
    try:
        return float(of(ast.parse(written, mode="eval").body))
    except (SyntaxError, ArithmeticError, TypeError, KeyError):
        return None


def _result(side: Sequence[Figure | str]) -> Figure | None:
    """The figure that opens a side, unless it opens another expression."""
    at = next((at for at, symbol in enumerate(side[:3]) if isinstance(symbol, Figure)), None)
    if at is None or isinstance(figure := side[at], str):
        return None
    rest = [symbol for symbol in side[at + 1 : at + 5] if symbol not in ("", ")")]
    goes_on = rest[:1] and (isinstance(rest[0], Figure) or rest[0] in ("+", "-", "*", "/", "**"))
    return None if goes_on else figure


def is_derived(
    figure: Figure,
    pools: Sequence[Sequence[Figure]],
    groups: Sequence[Sequence[Figure]],
    cued: set[Operation],
) -> bool:
    """Whether one step on the figures of a pool, or on a whole group, gives `figure`, and hardly by chance.

    Among many results one is bound to fit. So a match counts only if the others of its size, each as wide as
    the figure's precision, would cover little of that stretch. Smaller and nearer pools are tried first.
    """
    for pool in pools:
        results = list(_results(figure, list(pool)[:_MOST_OPERANDS], groups))
        for allowed, chance in ((cued, _CUED_CHANCE), (_CUES.keys(), _UNCUED_CHANCE)):
            faces = {round(face, 9) for operation, face in results if operation in allowed or not operation}
            if any(map(figure.rounds, faces)) and _chance(figure, faces, allowed is cued) <= chance:
                return True
    return False


def _chance(figure: Figure, faces: set[float], is_cued: bool) -> float:
    if figure.kind != "amount":
        return len(faces) / {"year": 60, "date": 365, "time": 100}.get(figure.kind, 1) / (1 + is_cued)
    low, high = figure.range
    others = sum(figure.face / 2 <= face <= 2 * figure.face for face in faces) - is_cued
    is_exact = any(abs(face - figure.face) < 1e-9 for face in faces)
    return others * max(high - low, figure.step * is_exact) / (1.5 * figure.face or 1)


def _results(
    figure: Figure, pool: Sequence[Figure], groups: Sequence[Sequence[Figure]]
) -> Iterator[tuple[Operation | None, float]]:
    """Each result that could be `figure`, in its unit and scale. None marks a step that needs no cue."""
    yield from _reckoned(figure, pool)
    if figure.kind != "amount":
        return
    amounts = [one for one in pool if one.kind == "amount" and one.face]
    is_share = figure.dimension == "share"

    def faces(operation: Operation | None, value: float, like: Figure | None) -> Iterator[tuple[Any, float]]:
        """A result of `like`'s sort. A table's amounts may be in a scale that only its header gives."""
        is_bare = like is None or not like.unit
        yield operation, abs(value / figure.scale if is_bare else figure.face_of(value))
        if like and like.scale == 1 and (figure.scale > 1 or not figure.unit):
            yield operation, abs(like.face_of(value))

    def fits(one: Figure) -> bool:
        return one.dimension == figure.dimension or not (
            (one.unit and figure.unit) or one.dimension == "share"
        )

    alike = list(filter(fits, amounts))
    for group in (
        *groups,
        alike,
        *([f for f in alike if f.dimension == d] for d in {figure.dimension} - {""}),
    ):
        if len(group) > 1 and all(map(fits, group)):
            yield from faces("sum", sum(one.value for one in group), group[0])
            yield from faces("ratio", fmean(one.value for one in group), group[0])
        if len(group) > 1 and not figure.unit and group is not alike:
            yield "count", len(group)
    for first, second in combinations(alike, 2):
        like = first if first.unit else second
        yield from faces("sum", first.value + second.value, like)
        yield from faces("difference", first.value - second.value, like)
    for one in alike:
        if one.period and figure.period and one.period != figure.period:
            times = figure.period / one.period
            yield from faces(None, one.value * (round(times) if times > 1 else 1 / round(1 / times)), one)
    for first, second in permutations(amounts, 2):
        if first.dimension == second.dimension or not (first.unit and second.unit):
            ratio = first.value / second.value if second.value else 0.0
            if is_share:
                yield "ratio", figure.face_of(ratio)
                yield "difference", abs(figure.face_of(ratio - 1))
            elif not figure.unit and first.dimension == second.dimension:
                yield "ratio", ratio / figure.scale
        if is_share or not fits(first):
            continue
        if second.dimension == "share":
            yield from faces("product", first.value * second.value, first)
            yield from faces("sum", first.value * (1 + second.value), first)
            yield from faces("product", first.value * (1 - second.value), first)
        elif second.dimension != first.dimension or not second.unit:
            times = (
                second.value / first.period
                if first.period and second.dimension == "duration"
                else second.amount
            )
            yield from faces("product", first.value * times, first)
            yield from faces("ratio", first.value / times, first)
    if is_share:
        yield from (("difference", figure.face_of(1 - one.value)) for one in alike if one.unit)


def _reckoned(figure: Figure, pool: Sequence[Figure]) -> Iterator[tuple[Operation | None, float]]:
    """The time between two moments, or a moment that lies some time from another."""
    moments = [one for one in pool if one.kind in ("year", "time") or (one.kind == "date" and not one.step)]
    if figure.kind == "amount" and figure.dimension in ("duration", ""):
        for first, second in permutations(moments, 2):
            for seconds in _between(first, second):
                if figure.unit:
                    yield None, figure.face_of(seconds)
                elif first.kind != "time":  # An age, or a number of nights.
                    yield "difference", seconds / (YEAR if first.kind == "year" else DAY)
    lengths = [one.value for one in pool if one.dimension == "duration"]
    for moment in moments:
        for seconds in (*lengths, *(-length for length in lengths)):
            with suppress(ValueError, OverflowError):
                yield from ((None, face) for face in _after(moment, seconds, figure))


def _between(first: Figure, second: Figure) -> Iterator[float]:
    if first.kind == second.kind == "time":
        yield (second.face - first.face) % 1440 * 60
    elif first.kind == second.kind == "year" and second.face > first.face:
        yield from ((second.face - first.face - unfinished) * YEAR for unfinished in (0, 1))
    elif first.kind == second.kind == "date":
        with suppress(ValueError):
            if (days := (_day(second, first.year) - _day(first, second.year)).days) > 0:
                yield days * DAY


def _after(moment: Figure, seconds: float, wanted: Figure) -> Iterator[float]:
    if moment.kind == wanted.kind == "time" and abs(seconds) < DAY:
        yield (moment.face + seconds / 60) % 1440
    elif moment.kind == wanted.kind == "year" and abs(seconds) >= YEAR:
        yield moment.face + round(seconds / YEAR)
    elif moment.kind == "date" and wanted.kind in ("date", "year") and abs(seconds) >= DAY:
        start = _day(moment, wanted.year)
        day = start + timedelta(seconds=seconds)
        if seconds % MONTH == 0:
            year, month = divmod(start.year * 12 + start.month - 1 + round(seconds / MONTH), 12)
            day = date(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))
        if wanted.kind == "date":
            yield 100 * day.month + day.day
        elif moment.year:
            yield day.year


def _day(figure: Figure, other_year: int) -> date:
    return date(figure.year or other_year or 2001, *divmod(int(figure.face), 100))
