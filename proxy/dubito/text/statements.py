"""Read a passage as short statements, in which a value stays with its key, its column and its subject."""

import ast
import calendar
import csv
import json
import re
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct

from dubito.core.generation import Span
from dubito.text.sentences import sentences

LONGEST_STATEMENT = 450
_LONGEST_FIELDS = 200
_LONGEST_TOPIC = 80
_DEEPEST_TOPIC = 4
_LONGEST_CELL = 30

_DATA_START = re.compile(r"""(?:\[\s*+)?\{\s*+["']""")
_BRACKET = re.compile(r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\[\]{}]""")
_LINE = re.compile(r"[^\r\n]+")
_FENCE = re.compile(r"```++\w*+|~~~++\w*+")
_AMOUNTS = re.compile(r"(?:[ $€£(-]*+\d{1,3}(?:,\d{3})++(?:\.\d++)?(?![\d,])[ $€£%)]*+)++")
_TABLE_RULE = re.compile(r"[-|: ]++")
_HEADING = re.compile(r"\s*+(?:(#{1,6}) .{1,80}|\*\*[^*.]{1,60}\*\*:?|\w[^.:]{1,60}:)\s*+")
_EMPHASIS = re.compile(r"[*`]++")
_WORD_JOINT = re.compile(r"_|(?<=[a-z])(?=[A-Z][a-z]{2})")
_NAMING_KEY = re.compile(r"(?i)(?:.*[ _])?(?:name|title|id)")
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?:T|\b)")
_TIME = re.compile(r"(?<![\d:+])([01]?\d|2[0-3]):([0-5]\d|0)(?::\d\d)?Z?(?![\d:]| ?[AaPp]\.?[Mm])")

Topic = tuple[str, ...]


class PassageStatement(Struct, frozen=True, gc=False):
    """A sentence, a table's row, or a few fields of an object."""

    span: Span
    """Where it was read. For JSON, that is the whole document."""
    text: str
    topic: Topic
    """The headings or the keys above it, outermost first."""


def statements(passage: str) -> Iterator[PassageStatement]:
    start = 0
    for span, document in _documents(passage):
        yield from _text(passage, Span(start, span.start))
        for text, topic in _value(document, ()):
            yield from _bounded(span, text, topic)
        start = span.end
    yield from _text(passage, Span(start, len(passage)))


def pieces(text: str, longest: int) -> Iterator[Span]:
    """Slices that cover the text, cut at spaces where it has any."""
    start = 0
    while len(text) - start > longest:
        space = text.rfind(" ", start + longest // 2, start + longest)
        end = start + longest if space < 0 else space
        yield Span(start, end)
        start = end
    yield Span(start, len(text))


def _bounded(span: Span, text: str, topic: Topic) -> Iterator[PassageStatement]:
    topic = tuple(name[:_LONGEST_TOPIC] for name in topic[-_DEEPEST_TOPIC:])
    for piece in pieces(text, LONGEST_STATEMENT):
        if words := _EMPHASIS.sub("", piece.of(text)).split():
            yield PassageStatement(span, " ".join(words), topic)


def _documents(passage: str) -> Iterator[tuple[Span, object]]:
    """JSON, or a dict as Python prints it. Each character is scanned once, so what is cut off stays text."""
    end = 0
    while opening := _DATA_START.search(passage, end):
        depth, end = 0, len(passage)
        for bracket in _BRACKET.finditer(passage, opening.start()):
            depth += (bracket[0] in "[{") - (bracket[0] in "]}")
            if depth > 50:  # Deeper than any record, and the readers below recurse.
                return
            if not depth:
                end = bracket.end()
                break
        span = Span(opening.start(), end)
        try:
            written = span.of(passage)
            python = opening[0].endswith("'")
            yield span, ast.literal_eval(written) if python else json.loads(written, strict=False)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            continue


def _value(value: object, topic: Topic) -> Iterator[tuple[str, Topic]]:
    if isinstance(value, dict):
        yield from _object(value, topic)
    elif isinstance(value, list) and len(value) == 1:
        yield from _value(value[0], topic)
    elif isinstance(value, list):
        label = topic[-1] if topic else "item"
        for number, item in enumerate(value, 1):
            yield from _value(item, (*topic[:-1], f"{label} {number}"))
    else:
        text = _scalar(value)
        yield from ((span.of(text), topic) for span in sentences(text))


def _object(fields: dict[object, object], topic: Topic) -> Iterator[tuple[str, Topic]]:
    names = (_short(value) for key, value in fields.items() if _NAMING_KEY.fullmatch(str(key)[-40:]))
    name = next(filter(None, names), None)
    named = (*topic, name) if name else topic
    run: list[str] = []
    for key, value in fields.items():
        label, short = _WORD_JOINT.sub(" ", str(key)), _short(value)
        if run and (short is None or sum(map(len, run)) + len(short) > _LONGEST_FIELDS):
            yield ", ".join(run) + ".", topic
            run, topic = [], named
        if short is None:
            yield from _value(value, (*named, label))
        else:
            run.append(f"{label}: {short}")
    if run:
        yield ", ".join(run) + ".", topic


def _short(value: object) -> str | None:
    """The value in a few words, unless it is nested or long."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        return None
    text = ", ".join(map(_scalar, items)) or "none"
    return text if len(text) <= _LONGEST_FIELDS else None


def _scalar(value: object) -> str:
    """As an answer would say it: the model has read far more prose than data."""
    if value is None:
        return "not given"
    if isinstance(value, bool):
        return "yes" if value else "no"
    # "in_transit" is two words, and "ord_77412" is one code.
    text = str(value) if any(map(str.isdigit, str(value))) else str(value).replace("_", " ")
    text = _ISO_DATE.sub(lambda day: f"{calendar.month_name[int(day[2])]} {int(day[3])}, {day[1]} ", text)
    return _TIME.sub(_clock, text).strip()


def _clock(time: re.Match[str]) -> str:
    hour, minute = int(time[1]), int(time[2])
    spoken = f"{hour - 12}:{minute:02}".removesuffix(":00")
    return f"{hour}:{minute:02}" + (f" ({spoken} pm)" if hour > 12 else "")


def _text(passage: str, part: Span) -> Iterator[PassageStatement]:
    headings: dict[int, str] = {}
    lines = _LINE.finditer(passage, part.start, part.end)
    for (separator, _), group in groupby(lines, lambda line: _shape(line[0])):
        run = list(group)
        if len(run) >= (2 if separator == "|" else 3) and separator:
            yield from _table(run, separator, tuple(headings.values()))
            continue
        for is_heading, block in groupby(run, lambda line: bool(_HEADING.fullmatch(line[0]))):
            run = list(block)
            if not is_heading:
                yield from _prose(passage, Span(run[0].start(), run[-1].end()), tuple(headings.values()))
                continue
            for line in run:
                # A heading is a statement too: it may be all that a passage says.
                title = line[0].strip("#*: \t")
                level = line[0].lstrip().count("#", 0, 6) or 7
                headings = {above: name for above, name in headings.items() if above < level}
                headings[level] = title
                yield from _bounded(Span(*line.span()), ":", tuple(headings.values()))


def _shape(line: str) -> tuple[str, int]:
    """The separator and the width of a line that looks like a table's row."""
    if "|" in line:
        return "|", 0
    if _AMOUNTS.fullmatch(line):
        return "", 0
    for separator in "\t,;":
        if separator in line and len(line) < 2000 and not line.endswith(".") and ", " not in line:
            cells = _cells(line, separator)
            if len(line) < _LONGEST_CELL * len(cells):
                return separator, len(cells)
    return "", 0


def _cells(line: str, separator: str) -> list[str]:
    cells = (
        line.strip().strip("|").split("|")
        if separator == "|"
        else next(csv.reader([line], delimiter=separator))
    )
    return [cell.strip() for cell in cells]


def _table(lines: list[re.Match[str]], separator: str, topic: Topic) -> Iterator[PassageStatement]:
    header = [name[:_LONGEST_TOPIC] for name in _cells(lines[0][0], separator)]
    for line in lines[1:]:
        if _TABLE_RULE.fullmatch(line[0]):
            continue
        cells = _cells(line[0], separator)
        names = header[: len(cells)] + [""] * (len(cells) - len(header))
        row = (
            f"{_WORD_JOINT.sub(' ', n)}: {_scalar(c)}".lstrip(": ")
            for n, c in zip(names, cells, strict=True)
            if c
        )
        yield from _bounded(Span(*line.span()), ", ".join(row) + ".", topic)


def _prose(passage: str, part: Span, topic: Topic) -> Iterator[PassageStatement]:
    # The splitter leaves fenced text out, but in a context it is evidence like any other.
    text = _FENCE.sub(lambda fence: " " * len(fence[0]), part.of(passage))
    for sentence in sentences(text):
        written = sentence.of(text)
        start = part.start + sentence.start
        for piece in pieces(written, LONGEST_STATEMENT - 1):
            words = piece.of(written)
            stop = "." if piece.end == len(written) and words[-1:].isalnum() else ""
            yield from _bounded(Span(start + piece.start, start + piece.end), words + stop, topic)
