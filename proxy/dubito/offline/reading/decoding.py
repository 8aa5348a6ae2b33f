"""From bytes to text, in the encodings that editors and spreadsheets write."""

import codecs
import re

from dubito.offline.reading.rows import BadInput

# UTF-32's mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
_SNIFFED_BYTES = 200


def decode(data: bytes) -> str:
    """With every line ending in a line feed."""
    for signature, kind in _CONTAINERS.items():
        if data.startswith(signature):
            raise BadInput(f"the file is {kind}. {_SAVE_AS}")
    encoding = _encoding(data)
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


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:_SNIFFED_BYTES]
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    return "utf-8"


def _as_windows_1252(data: bytes) -> str:
    """Empty if that would garble it."""
    is_partly_utf8 = not data.decode("utf-8", "ignore").isascii()
    if is_partly_utf8 or _OTHER_SCRIPT.search(data):
        return ""
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return ""
