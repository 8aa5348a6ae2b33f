"""Find the runs of prose in Markdown, without markers and fenced code."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

BlockKind = Literal["paragraph", "item", "heading", "row", "header_row"]

_LINE = re.compile(r"[^\r\n\u2028\u2029]+")
_PREFIX = re.compile(
    r"[\s\ufeff]*+(?:>(?:\s++|(?=[>A-Za-z])))*+"
    r"(?:(?P<heading>#{1,6}\s++(?:\d{1,3}[.)]\s++(?=\S))?)"
    r"|(?P<item>(?:(?:[-*+•◦▪‣]|\d{1,3}[.)])\s++(?=\S)|•){1,4}(?:\[[ xX]\]\s++)?))?"
)
_FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+)(.*)")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: ]++")
_RULE = re.compile(r"[-*_= ]{3,}+")
# A line this long that stops in mid-sentence was wrapped. Shorter ones are verse or bare list entries.
_WRAPPED_LINE = 40


class Block(Struct, gc=False):
    """A run of prose, by its offsets: a paragraph, list item, heading or table row."""

    start: int
    end: int
    kind: BlockKind


def blocks(text: str) -> list[Block]:
    """Return the text's blocks in order, with wrapped lines joined."""
    found: list[Block] = []
    for line in _lines_outside_fences(text):
        content = text[line.start : line.end]
        last = found[-1] if found and text[found[-1].end : line.start].count("\n") == 1 else None
        if _TABLE_RULE.fullmatch(content):
            if last:
                last.kind = "header_row"
        elif _RULE.fullmatch(content):
            continue
        elif content[0] == "|" and line.kind == "paragraph":
            inner = content.lstrip("| \t")
            start = line.end - len(inner)
            found.append(Block(start, start + len(inner.rstrip("| \t")), "row"))
        elif last and line.kind == "paragraph" and _is_wrapped(text, last, content):
            last.end = line.end
        else:
            found.append(line)
    return [block for block in found if block.start < block.end]


def _is_wrapped(text: str, last: Block, following: str) -> bool:
    if last.kind not in ("paragraph", "item") or last.end - last.start < _WRAPPED_LINE:
        return False
    ending = text[last.end - 1]
    return ending == "," or (ending.isalnum() and following[0].islower())


def _lines_outside_fences(text: str) -> Iterator[Block]:
    open_fence = ""
    for line in _LINE.finditer(text):
        prefix = _PREFIX.match(line[0])
        assert prefix  # Every part of the pattern is optional.
        content = line[0][prefix.end() :].rstrip()
        fence = _FENCE.match(content)
        if open_fence:
            if fence and fence[1].startswith(open_fence) and not fence[2]:
                open_fence = ""
        elif fence:
            open_fence = fence[1]
        elif content:
            kind: BlockKind = "heading" if prefix["heading"] else "item" if prefix["item"] else "paragraph"
            start = line.start() + prefix.end()
            yield Block(start, start + len(content), kind)


def has_fence(text: str) -> bool:
    return "```" in text or "~~~" in text
