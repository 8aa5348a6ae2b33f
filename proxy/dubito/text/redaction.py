"""Take sentences out of a text, and leave the rest readable.

What is left of a text's start is the start of what is left of the whole, as long as that start does not end
with a sentence that `introduces` others. So a stream can be redacted as it comes.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

from dubito.core.checkpoints import with_checkpoints
from dubito.core.generation import Span
from dubito.text.final_answer import merged
from dubito.text.markdown import Block, blocks, code_spans
from dubito.text.sentences import end_of_match, sentences_of

_SPACES = re.compile(r"[^\S\r\n]*")
_BLANK_LINES = re.compile(r"(?:[^\S\n]*\n)*")
# Bullets, numbering, table bars and emphasis: nothing without the words that they stood around.
_MARKUP = re.compile(r"\W*+(?:\d{1,3}[.)]\W*+)?(?:[xX]\]\W*+)?")
_TABLE_RULE = re.compile(r"(?:[-|: ]*+\r?(?:\n|\Z))?")
_NUMBERED = re.compile(r"([ \t>]*+(?:#{1,6} +)?(?:\*\*)?)(\d{1,3})[.)]\s")
_BOLD_TITLE = re.compile(r"\*\*[^*]+(?<![.!。！])\*\*:?")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})[^\s*][^*\n]*+(?<!\s)\1")
_BELOW_HEADINGS = 7
_GAP = "…"


class Edit(NamedTuple):
    """A span of a text, and what takes its place."""

    span: Span
    text: str = ""


class Redaction:
    """A text after `edits`, which are in order and apart. `removed` are the sentences that it has lost."""

    def __init__(self, text: str, edits: Sequence[Edit], removed: Sequence[Span]) -> None:
        starts = [0, *(edit.span.end for edit in edits)]
        pieces = (
            text[start : edit.span.start] + edit.text for start, edit in zip(starts, edits, strict=False)
        )
        self.text = ("".join(pieces) + text[starts[-1] :]).rstrip() if edits else text
        self._edits, self._removed = edits, removed
        losses = (edit.span.end - edit.span.start - len(edit.text) for edit in edits)
        self._lost = list(accumulate(losses, initial=0))

    def place(self, offset: int) -> int:
        """Return where an offset into the original text is now."""
        count = bisect_right(self._edits, offset, key=lambda edit: edit.span.end)
        if count < len(self._edits):
            offset = min(offset, self._edits[count].span.start)
        return min(offset - self._lost[count], len(self.text))

    def keeps(self, span: Span) -> bool:
        """Whether all of a span's words are still there."""
        return not _touches(self._removed, span)


class _Line:
    """A block of the text, with its place in the outline."""

    def __init__(self, text: str, block: Block) -> None:
        self.kind = block.kind
        self.start = text.rfind("\n", 0, block.start) + 1
        self.sentences = sentences_of(text, block)
        self.indent = end_of_match(_SPACES, text, self.start) - self.start
        is_title = _BOLD_TITLE.fullmatch(text, block.start, block.end) is not None
        self.level = text.count("#", self.start, block.start) if block.kind == "heading" else 0
        self.level = _BELOW_HEADINGS if is_title and block.kind == "paragraph" else self.level
        self.leads_in = text[block.start : block.end].rstrip("*_").endswith((":", "："))
        self.introduces = bool(self.level) or self.leads_in or is_title or block.kind == "header_row"
        self.is_gone = False

    def holds(self, other: "_Line") -> bool:
        """Whether a line that follows, with none between that it does not hold, stands under this one."""
        if self.level:
            return not 0 < other.level <= self.level
        if self.kind == "header_row":
            return other.kind == "row"
        if self.kind == "item":
            return other.indent > self.indent
        return self.leads_in and other.kind in ("item", "header_row", "row", "code")


def introduces(text: str, block: Block) -> bool:
    """Whether a block ends with words that are nothing without what follows, as a heading is."""
    return _Line(text, block).introduces


def redact(text: str, spans: Iterable[Span], marker: str = "", claims: Sequence[Span] = ()) -> Redaction:
    """Remove each sentence that a span touches. All of it goes, since a part could say something else.

    A `marker` takes its place. Without one, lists are numbered anew, and what introduced only it goes too,
    unless that is among the `claims`.
    """
    found = [*blocks(text), *(Block(code.start, code.end, "code") for code in code_spans(text))]
    lines = [_Line(text, block) for block in with_checkpoints(sorted(found, key=lambda block: block.start))]
    doubted = merged([span for span in spans if span.start < span.end])
    removed = [span for line in lines for span in line.sentences if _touches(doubted, span)]
    removed, stand_ins = _mended(text, lines, removed, marker, merged(claims))
    cuts = merged([Span(span.start, end_of_match(_SPACES, text, span.end)) for span in removed])
    emphases = [Span(*found.span()) for found in _EMPHASIS.finditer(text)] if cuts else []
    kept = {cut: edit for cut in cuts if (edit := _keeping(text, cut, emphases, marker))}
    edits = list(kept.values())
    if not marker:
        edits += map(Edit, merged(list(_tidied(text, [cut for cut in cuts if cut not in kept], lines))))
        edits += (edit for edit in _renumbered(text, lines) if not _touches(cuts, edit.span))
    gone = sorted([*removed, *(edit.span for edit in stand_ins)])
    return Redaction(text, sorted([*edits, *stand_ins]), gone)


def _touches(spans: Sequence[Span], span: Span) -> bool:
    at = bisect_right(spans, span.start, key=lambda other: other.end)
    return at < len(spans) and spans[at].start < span.end


def _keeping(text: str, cut: Span, emphases: Sequence[Span], marker: str) -> Edit | None:
    """Return the edit for a cut that leaves something: the marker, or one end of an emphasis."""

    def stars_across(offset: int) -> str:
        at = bisect_right(emphases, offset, key=lambda one: one.end)
        inside = emphases[at].of(text) if at < len(emphases) and emphases[at].start < offset else ""
        return inside[: len(inside) - len(inside.lstrip("*"))]

    end, closing, opening = (
        cut.start + len(cut.of(text).rstrip()),
        stars_across(cut.start),
        stars_across(cut.end),
    )
    if closing == opening:
        return Edit(Span(cut.start, end), marker) if marker else None
    if not marker and not closing:
        return Edit(cut, opening)
    # Stars close only right after a word, and open only right before one.
    start = cut.start if marker else len(text[: cut.start].rstrip())
    if closing and opening:
        return Edit(Span(start, cut.end), f"{marker}{closing} {opening}")
    return Edit(Span(start, end), opening + marker + closing)


def _mended(
    text: str, lines: Sequence[_Line], doubted: Sequence[Span], marker: str, claims: Sequence[Span]
) -> tuple[list[Span], list[Edit]]:
    """Return the sentences to remove, and stand-ins for those that the lines under them depend on."""
    removed, stand_ins = set(doubted), []
    for at, line in with_checkpoints(reversed(list(enumerate(lines)))):
        if not line.sentences:
            continue
        under = list(takewhile(line.holds, map(lines.__getitem__, range(at + 1, len(lines)))))
        is_emptied = bool(under) and all(other.is_gone for other in under)
        if is_emptied and line.introduces and not _touches(claims, line.sentences[-1]):
            removed.update(line.sentences if line.level else line.sentences[-1:])
        line.is_gone = removed.issuperset(line.sentences)
        if line.is_gone and (marker or (under and not is_emptied and line.kind in ("item", "header_row"))):
            whole, line.is_gone = Span(line.sentences[0].start, line.sentences[-1].end), False
            cells = whole.of(text).count("|") + 1 if line.kind == "header_row" else 1
            stand_ins.append(Edit(whole, " | ".join([marker or _GAP] * cells)))
            removed.difference_update(line.sentences)
    return sorted(removed), stand_ins


def _tidied(text: str, cuts: Sequence[Span], lines: Sequence[_Line]) -> Iterator[Span]:
    headers = {line.start for line in lines if line.kind == "header_row"}
    gone_from = gone_to = -1
    for cut in cuts:
        line_start = text.rfind("\n", 0, cut.start) + 1
        line_end = text.find("\n", cut.end) + 1 or len(text)
        if _MARKUP.fullmatch(text, line_start, cut.start) and _MARKUP.fullmatch(text, cut.end, line_end):
            line_end = end_of_match(_TABLE_RULE, text, line_end) if line_start in headers else line_end
            gone_from = gone_from if line_start == gone_to else line_start
            opens_paragraph = gone_from == 0 or text.endswith(("\n\n", "\n\r\n"), 0, gone_from)
            gone_to = end_of_match(_BLANK_LINES, text, line_end) if opens_paragraph else line_end
            yield Span(line_start, gone_to)
        elif text[cut.end : cut.end + 1] in ("\r", "\n"):
            yield Span(line_start + len(text[line_start : cut.start].rstrip()), cut.end)
        else:
            yield cut


def _renumbered(text: str, lines: Sequence[_Line]) -> Iterator[Edit]:
    """Close the gaps in numbered lists. A list is known by the markup before its numbers."""
    lists: dict[str, tuple[int, int]] = {}
    for line in lines:
        if line.kind == "code" or not (found := _NUMBERED.match(text, line.start)):
            continue
        number, (last, lost) = int(found[2]), lists.get(found[1], (0, 0))
        lost = lost if number > last else 0
        lists[found[1]] = number, lost + line.is_gone
        if lost and not line.is_gone:
            yield Edit(Span(*found.span(2)), str(number - lost))
