"""From a file as someone saved it to rows: its encoding, then CSV, TSV, JSON or JSONL."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.offline.rows import BadInput, FileRow, field_of, quoted, row_of
from dubito.wire.objects import SENTINEL

_CONTAINERS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "compressed",
    b"PAR1": "Parquet",
}
_SAVE_AS = "Save it as CSV or JSONL in UTF-8"
# Western text has an accent here and there. Whole words of such bytes are Korean, Chinese or Russian.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
# As pasted from a chat. The line breaks stay, so that line numbers do.
_FENCED = re.compile(r"(?s)(\s*+)```\w*(\n.*)```")


def read_text(path: Path) -> str:
    """A file's text, with every line ending in a line feed."""
    with placed_in(path):
        return _decode(path.read_bytes())


@contextlib.contextmanager
def placed_in(path: Path) -> Iterator[None]:
    """Turn bad input and read errors inside into a `SetupError` that names the file."""
    try:
        yield
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}") from None
    except BadInput as error:
        raise SetupError(f"{path}{error.place and ', '}{error.place}: {error}") from None


def _decode(data: bytes) -> str:
    """With every line ending in a line feed."""
    for signature, kind in _CONTAINERS.items():
        if data.startswith(signature):
            raise BadInput(f"the file is {kind}. {_SAVE_AS}")
    encoding = json.detect_encoding(data).removesuffix("-sig")  # Of any text: by its mark, or its NULs.
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _as_windows_1252(data) if encoding == "utf-8" else ""
        if not text:
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            problem = f"the byte 0x{data[error.start]:02x} is not {encoding.upper()}. {_SAVE_AS}"
            raise BadInput(problem, f"line {line}") from None
    text = re.sub(r"\r*\n|\r", "\n", text).rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(f"it holds a NUL byte, which is not text. Remove it. {_SAVE_AS}", f"line {line}")
    text = re.sub("(?m)^\ufeff+", "", text)  # Files that were joined have a mark each.
    fenced = _FENCED.fullmatch(text.rstrip())
    return fenced[1] + fenced[2] if fenced else text


def _as_windows_1252(data: bytes) -> str:
    """Empty if that would garble it, as when part of it is UTF-8."""
    if data.decode("utf-8", "ignore").isascii() and not _OTHER_SCRIPT.search(data):
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("cp1252")
    return ""


_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_QUOTING = "Put the cell in double quotes, and double each quote inside it"


class NoHeader(BadInput):
    """The text is no table of this kind, though it may be one of another."""


class HeaderRule(Struct, frozen=True):
    """How the header of one kind of file is known."""

    is_made_of: Callable[[Sequence[str]], bool]
    columns: str
    """What to name them, for a message."""
    implied_by: Callable[[Sequence[str]], Sequence[str] | None] = lambda _: None
    """The header of a file that has none, from its first row."""


def _names_answers(names: Sequence[str]) -> bool:
    fields = set(map(field_of, names))
    return bool(fields & {"question", "messages"} and fields & {"answer", "tool_calls", "gold", "correct"})


_OF_ANSWERS = HeaderRule(_names_answers, "question and gold, or question, answer and correct")


def rows_in(text: str, header: HeaderRule = _OF_ANSWERS) -> Iterator[FileRow]:
    """The rows of JSON, JSONL, CSV or TSV. The format is told from the content."""
    return _json_rows(text) if _is_json(text) else _table_rows(text, header)


def _table_rows(text: str, kind: HeaderRule) -> Iterator[FileRow]:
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
            problem = f"{quoted(extra)} has no column. If a cell holds {delimiter!r}, put it in double quotes"
            raise BadInput(problem, place)
        pairs = [(name, cell) for name, cell in zip(header, cells, strict=False) if cell.strip()]
        yield row_of(place, pairs, is_table=True)


def _find_header(lines: list[str], kind: HeaderRule) -> tuple[int, str, Sequence[str] | None]:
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
        f"{quoted(first.strip())} is not a header, and none follows. Name the columns {kind.columns}",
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
        problem = f"the quotes in {quoted(lines[index].strip())} do not pair up. {_QUOTING}"
        raise BadInput(problem, f"line {index + 1}") from None


_BETWEEN_VALUES = re.compile(r"(?:[\s,\x1e]|(?://|#).*)*")


def _is_json(text: str) -> bool:
    return re.compile(r"[{]|\[\s*+(?:[\]{\[\"/]|\Z)").match(text, _next_value(text, 0)) is not None


def _json_rows(text: str) -> Iterator[FileRow]:
    for place, value in _values(text):
        items = _wrapped(value)
        if items is None:
            yield _row(place, value)
            continue
        for number, item in enumerate(items, 1):
            yield from _squad_rows(f"{place}, item {number}", item) or [_row(f"{place}, item {number}", item)]


def _values(text: str) -> Iterator[tuple[str, Any]]:
    """An array is opened here and not by the decoder, so that each item has a line number."""
    # Python writes -Infinity for a logprob and pandas NaN for an empty cell.
    decoder = json.JSONDecoder(
        strict=False, object_pairs_hook=_object, parse_constant=lambda c: SENTINEL if c[0] == "-" else None
    )
    position, counted, line, item = 0, 0, 1, 0
    is_in_array = False
    while (position := _next_value(text, position)) < len(text):
        if text[position] == ("]" if is_in_array else "["):
            position, is_in_array = position + 1, not is_in_array
            continue
        breaks, counted = text.count("\n", counted, position), position
        line, item = line + breaks, 1 if breaks else item + 1
        place = f"line {line}" if item == 1 else f"line {line}, item {item}"
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise _not_json(text, position, error, place) from None
        except BadInput as error:
            raise BadInput(str(error), place) from None
        except (RecursionError, ValueError):
            raise BadInput("it is nested too deeply, or holds an endless number. Remove it", place) from None
        yield place, value
    if is_in_array:
        raise BadInput("the array has no closing ']'. Is the file cut short?", f"line {line}")


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets the second of two equal keys win silently."""
    found = dict(pairs)
    if len(found) < len(pairs):
        for name, value in pairs:
            if found[name] != value:
                raise BadInput(f"{quoted(name)} is given twice. Remove one")
    return found


def _not_json(text: str, start: int, error: json.JSONDecodeError, place: str) -> BadInput:
    near = text[max(start, error.pos - 15) : error.pos + 15]
    problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
    return BadInput(f"the JSON is broken near {quoted(near)} ({problem}). Mend or remove the row", place)


def _wrapped(value: Any) -> list[Any] | None:
    """The rows of an object such as {"version": 1, "data": [...]}."""
    if not isinstance(value, dict) or any(field_of(name) in ("question", "messages") for name in value):
        return None
    lists = [item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)]
    return lists[0] if len(lists) == 1 and "answer" not in map(field_of, value) else None


def _squad_rows(place: str, article: Any) -> list[FileRow]:
    """The questions of an article in SQuAD's layout, but for those that its passages do not answer."""
    if not isinstance(article, dict) or "paragraphs" not in article:
        return []
    try:
        found = [
            {
                "id": asked.get("id"),
                "question": asked["question"],
                "context": passage["context"],
                "gold": gold,
            }
            for passage in article["paragraphs"]
            for asked in passage["qas"]
            if (gold := [answer["text"] for answer in asked["answers"]])
        ]
    except (LookupError, TypeError, AttributeError):
        raise BadInput(
            "its paragraphs each need a context, and qas with question and answers", place
        ) from None
    return [_row(f"{place}, question {number}", row) for number, row in enumerate(found, 1)]


def _row(place: str, value: Any) -> FileRow:
    if not isinstance(value, dict):
        raise BadInput(f'{quoted(value)} is not an object. Write {{"question": ..., "gold": ...}}', place)
    return row_of(place, list(value.items()))
