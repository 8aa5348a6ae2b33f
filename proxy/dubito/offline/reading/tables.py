"""Rows of CSV or TSV. The header is found by its names, and that settles the delimiter too."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from dubito.offline.reading.rows import BadInput, Row, field_of, row_of, shown

_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_QUOTING = "Put the cell in double quotes, and double each quote inside it"


class NoHeader(BadInput):
    """The text is no table of this kind, though it may be one of another."""


class Header(Struct, frozen=True):
    """How the header of one kind of file is known."""

    is_made_of: Callable[[Sequence[str]], bool]
    columns: str
    """What to name them, for a message."""
    implied_by: Callable[[Sequence[str]], Sequence[str] | None] = lambda _: None
    """The header of a file that has none, from its first row."""


def _names_answers(names: Sequence[str]) -> bool:
    fields = set(map(field_of, names))
    return bool(fields & {"question", "messages"} and fields & {"answer", "gold", "correct"})


_OF_ANSWERS = Header(_names_answers, "question and gold, or question, answer and correct")


def table_rows(text: str, kind: Header = _OF_ANSWERS) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text).readlines()
    start, delimiter, implied = _find_header(lines, kind)
    body = _cells(lines, start, delimiter)
    header = implied or body.pop(0)[1]
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    for place, cells in body:
        if cells == header or not any(map(str.strip, cells)):
            continue
        if extra := next(filter(str.strip, cells[width:]), None):
            problem = f"{shown(extra)} has no column. If a cell holds {delimiter!r}, put it in double quotes"
            raise BadInput(problem, place)
        pairs = [(name, cell) for name, cell in zip(header, cells, strict=False) if cell.strip()]
        yield row_of(place, pairs, is_table=True)


def _find_header(lines: list[str], kind: Header) -> tuple[int, str, Sequence[str] | None]:
    """Whatever comes before it is a title, a comment or Excel's `sep=;`."""
    for index, line in enumerate(islice(lines, _LINES_BEFORE_HEADER)):
        for delimiter in _DELIMITERS:
            if kind.is_made_of(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])):
                return index, delimiter, None
    for delimiter in _DELIMITERS:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        if implied := kind.implied_by(next(filter(None, rows), [])):
            return 0, delimiter, implied
    number, first = next((number, line) for number, line in enumerate(lines, 1) if line.strip())
    raise NoHeader(
        f"{shown(first.strip())} is not a header, and none follows. Name the columns {kind.columns}",
        f"line {number}",
    )


def _cells(lines: list[str], start: int, delimiter: str) -> list[tuple[str, list[str]]]:
    try:
        return list(_parse(lines, start, delimiter, quote='"'))
    except BadInput:
        # Many programs write TSV without quoting, so that a quote is only a character.
        columns = {line.count("\t") for line in lines[start:] if line.strip()}
        if delimiter != "\t" or len(columns) > 1:
            raise
        return list(_parse(lines, start, delimiter, quote=None))


def _parse(
    lines: list[str], start: int, delimiter: str, quote: str | None
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        lines[start:], delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True
    )
    index = start
    try:
        for cells in reader:
            yield f"line {index + 1}", cells
            index = start + reader.line_num
    except csv.Error:
        problem = f"the quotes in {shown(lines[index].strip())} do not pair up. {_QUOTING}"
        raise BadInput(problem, f"line {index + 1}") from None
