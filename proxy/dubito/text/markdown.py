"""Find the runs of prose in Markdown, without their markers, and the code between them."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from msgspec import Struct

from dubito.core.checkpoints import with_checkpoints
from dubito.core.generation import Span

BlockKind = Literal["paragraph", "item", "heading", "row", "header_row", "code"]

_BOLD = re.compile(r"\*\*++(?=\S)([^*\n]{1,80})\*\*++")
_NUMBERED = re.compile(r"(?i)step \d|\d+[.)] ")
_LINE_START = re.compile(r"(?m)^[-*#.) \d]*\Z")
_LINE = re.compile(r"[^\r\n\u2028\u2029]+")
_PREFIX = re.compile(
    r"[\s\ufeff]*+(?:>(?:\s++|(?=[>A-Za-z])))*+"
    r"(?:(?P<heading>#{1,6}\s++(?:\d{1,3}[.)]\s++(?=\S))?)"
    r"|(?P<item>(?:(?:[-*+•◦▪‣]|\d{1,3}[.)])\s++(?=\S)|•){1,4}(?:\[[ xX]\]\s++)?))?"
)
_FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE_SIGNS = re.compile(r"[={}<>\\]|;(?! \w)|\w[(\[_]|\A(?:\$ |//)")
_SENTENCE = re.compile(r"[^\Wa-z_]\S*+(?: \S++){2,}+(?<=[.!?])|[^\x00-\x7f].{4,}[。！？]")
_OF_PROSE = ("text", "txt", "plain", "plaintext", "markdown", "md")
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
    above = 0  # Where the line before starts. To count breaks from further back would take quadratic time.
    for line in _lines(text):
        is_next = found and found[-1].end >= above and text.count("\n", found[-1].end, line.start) == 1
        last, above = found[-1] if is_next else None, line.start
        if line.kind == "code":
            continue
        content = text[line.start : line.end]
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


def code_spans(text: str) -> list[Span]:
    """Return each run of code lines, without its fences."""
    runs = groupby(_lines(text) if has_fence(text) else (), key=lambda line: line.kind == "code")
    return [Span(run[0].start, run[-1].end) for run in (list(run) for is_code, run in runs if is_code)]


def _lines(text: str) -> Iterator[Block]:
    """Each line's content. A fence may be stray or never closed, so it alone does not make a line code."""
    opening, fenced = None, list[tuple[int, Block]]()
    for line in with_checkpoints(_LINE.finditer(text)):
        prefix = _PREFIX.match(line[0])
        assert prefix  # Every part of the pattern is optional.
        content, start = line[0][prefix.end() :].rstrip(), line.start() + prefix.end()
        kind: BlockKind = "heading" if prefix["heading"] else "item" if prefix["item"] else "paragraph"
        fence = _FENCE.match(content)
        if fence and not opening and _SENTENCE.fullmatch(said := fence[2].lstrip()):  # It names no language.
            yield Block(start + len(content) - len(said), start + len(content), kind)
            fence = _FENCE.match(fence[1])
        if opening and fence and fence[1].startswith(opening[1]) and not fence[2]:
            yield from _within(opening, fenced, text, is_closed=True)
            opening, fenced = None, []
        elif fence and not opening:
            opening = fence
        elif content and opening:
            fenced.append((line.start(), Block(start, start + len(content), kind)))
        elif content:
            yield Block(start, start + len(content), kind)
    if opening:
        yield from _within(opening, fenced, text, is_closed=False)


def _within(
    opening: re.Match[str], lines: list[tuple[int, Block]], text: str, is_closed: bool
) -> Iterator[Block]:
    """`lines` are those after the fence, each with where it starts before its indent and markers."""
    language = opening[2].strip().lower()
    # A row of tildes is more often a rule than a fence.
    holds_prose = language in _OF_PROSE or (not language and (not is_closed or opening[1][0] == "~"))
    may_hold_sentences = not (language and is_closed)
    for start, line in with_checkpoints(lines):
        content = text[line.start : line.end]
        is_code = _CODE_SIGNS.search(content) or text[start : line.start].isspace()
        is_sentence = may_hold_sentences and line.kind != "heading" and _SENTENCE.fullmatch(content)
        yield line if not is_code and (holds_prose or is_sentence) else Block(start, line.end, "code")


def has_fence(text: str) -> bool:
    """Whether the text may hold fenced code."""
    return "```" in text or "~~~" in text


def bold_spans(text: str) -> list[Span]:
    """Return the short stretches that a text stresses in bold. A title, as in "**Step 1:**", is none."""
    return [Span(*found.span(1)) for found in _BOLD.finditer(text) if not _is_title(text, found)]


def _is_title(text: str, bold: re.Match[str]) -> bool:
    has_colon = ":" in bold[1] or text.startswith((":", "："), bold.end())
    opens_line = _LINE_START.search(text, max(0, bold.start() - 8), bold.start()) is not None
    is_label = (has_colon and bold[1][0].isalpha()) or _NUMBERED.match(bold[1]) is not None
    return bold[1].endswith((":", "：")) or (is_label and opens_line)
