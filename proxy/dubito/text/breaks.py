"""Find where a text that is still being written can be cut, so that more text changes nothing before it."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from dubito.core.checkpoints import with_checkpoints
from dubito.text.claims import is_bare_answer
from dubito.text.markdown import BlockKind, blocks
from dubito.text.redaction import introduces
from dubito.text.sentences import sentences_of

# Whatever ends a sentence, with the space or the word that shows it to be over.
_SIGN = re.compile(r"[.!?…।؟։።]\W*?\s|[\n。！？]")
_LAST_WORD = re.compile(r"\w\W*+\Z")
_FENCE = re.compile(r"(?m)^[ \t>]*+(?:```|~~~)")
_PAIRS = tuple(zip("([“«「『（", ")]”»」』）", strict=True))
# The least sign of a new sentence: after an abbreviation or a wrapped line, it continues the last one.
_NEXT_WORD = "x"
_LOOKED_BACK = 40


def may_have_break(text: str, known: int) -> bool:
    """Whether what follows the first `known` characters could give the text another break. It is quick."""
    last = _LAST_WORD.search(text, max(0, known - _LOOKED_BACK), known)
    return _SIGN.search(text, last.start() if last else max(0, known - _LOOKED_BACK)) is not None


def breaks(text: str) -> list[int]:
    """Return the ends of the sentences that are over, and stand by themselves. JSON has none."""
    if text.lstrip().startswith(("{", "[")):
        return []
    ends = [end for end in _ends(text + _NEXT_WORD) if end < len(text) and _is_apart(text, end)]
    # With nothing after it, "Sure!" would be taken for the answer.
    return ends[1:] if ends and is_bare_answer(text[: ends[0]].strip()) else ends


def _ends(text: str) -> Iterator[int]:
    fences = [found.start() for found in _FENCE.finditer(text)]
    before: BlockKind = "paragraph"
    for block in with_checkpoints(blocks(text)):
        # A table's first row may turn out to be its header, and an open fence to hold code.
        may_be_header = block.kind == "row" and before not in ("row", "header_row")
        before = block.kind
        if may_be_header or bisect_left(fences, block.start) % 2:
            continue
        ends = [span.end for span in sentences_of(text, block)]
        yield from (end for end in ends[:-1] if not _is_quoting(text[block.start : end]))
        if not introduces(text, block) and any(map(str.isalpha, text[block.start : block.end])):
            yield from ends[-1:]


def _is_apart(text: str, end: int) -> bool:
    return not text[end - 1].isascii() or not text[end].isalnum()


def _is_quoting(text: str) -> bool:
    """Whether a quotation, a bracket, code or emphasis is open. No sentence is cut off inside one."""
    is_odd = any(text.count(mark) % 2 for mark in ('"', "`", "**"))
    return is_odd or any(text.count(one) > text.count(other) for one, other in _PAIRS)
