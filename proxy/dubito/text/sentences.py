"""Split prose into sentences with exact offsets."""

import re
import sys
from collections.abc import Iterator

import sentencex  # type: ignore[import-untyped]

from dubito.core.checkpoints import checkpoint, with_checkpoints
from dubito.core.generation import Span
from dubito.text.markdown import Block, blocks

# The segmenter never cuts inside quotes or brackets, so one stray mark could swallow a whole text.
# Reading by windows bounds that, and bounds its time.
_WINDOW = 2000
_FOREIGN_STOPS = "。！？।؟։።"
_INNER_STOP = re.compile(rf"[.!?{_FOREIGN_STOPS}][^\w.!?{_FOREIGN_STOPS}]*+\w")
_FOREIGN_STOP = re.compile(rf"[{_FOREIGN_STOPS}]++(?:[*_]{{1,3}}(?!\w))?(?![」』”’）》)])")
_MASKED = re.compile(r"[^ -~]|[*_]")
_ASCII_QUOTES = dict.fromkeys("“”„«»", '"') | dict.fromkeys("‘’", "'")
# Ticks and crosses are kept, since they say whether what follows holds.
_LEADING_EMOJI = re.compile(r"(?:(?![✅✓-✘❌❎🚫👍👎])[☀-➿🌀-🫿][\ufe0f\u200d]*+\s*+)++(?=[\w*])")
_CODE = re.compile(r"`[^`]{1,200}`")
_GERMAN_ORDINAL = re.compile(r"\b(?:[Aa]m|[Ii]m|vom|zum|[Dd]e[mnrs]|[Dd]ie|[Dd]as|seit|bis) \d{1,2}\. \Z")


def sentences(text: str) -> list[Span]:
    """The sentences of the prose, in order and trimmed. A heading or a table row is one; code is left out."""
    return [span for block in with_checkpoints(blocks(text)) for span in sentences_of(text, block)]


def sentences_of(text: str, block: Block) -> list[Span]:
    """Return the sentences of one block of `text`."""
    if block.kind not in ("paragraph", "item") or not _INNER_STOP.search(text, block.start, block.end):
        cuts = [block.end]
    else:
        cuts = [*_cuts(text, block), block.end]
    spans = []
    for start, end in zip([block.start, *cuts], cuts, strict=False):
        piece = text[start:end]
        if trimmed := piece.strip():
            start += len(piece) - len(piece.lstrip())
            end = start + len(trimmed)
            if not trimmed.isascii() and (decoration := _LEADING_EMOJI.match(trimmed)):
                start += decoration.end()
            spans.append(Span(start, end))
    return spans


def end_of_match(pattern: re.Pattern[str], text: str, start: int, end: int = sys.maxsize) -> int:
    """Return where `pattern` ends if it matches at `start`, and otherwise `start`."""
    return found.end() if (found := pattern.match(text, start, end)) else start


def _cuts(text: str, block: Block) -> Iterator[int]:
    start = block.start
    while True:
        checkpoint()
        end = min(start + _WINDOW, block.end)
        cuts = [start + cut for cut in _window_cuts(text[start:end])]
        yield from cuts
        if end == block.end:
            return
        # The last sentence was cut short by the window, so the next window reads it again.
        start = max([*cuts[-1:], start + _WINDOW // 2])


def _stand_in(found: re.Match[str]) -> str:
    character = found[0]
    if character.isalnum():
        return "X" if character.isupper() else "x"
    return _ASCII_QUOTES.get(character, " " if character.isspace() or character in "*_" else "~")


def _window_cuts(window: str) -> Iterator[int]:
    # The segmenter sees an ASCII likeness of the same length. It panics on some multi-byte characters
    # beside a full stop, and it misses a full stop inside emphasis.
    masked = _MASKED.sub(_stand_in, window)
    if "`" in masked:
        masked = _CODE.sub(lambda code: "X" * len(code[0]), masked)
    cuts = {sentence["start_index"] for sentence in sentencex.get_sentence_boundaries("en", masked)}
    cuts.update(stop.end() for stop in _FOREIGN_STOP.finditer(window))
    last = 0
    for cut in sorted(cuts):
        # Emphasis that opens the next sentence belongs to it.
        opening = len(window[last:cut].rstrip("*_")) + last
        if window[opening - 1 : opening].isspace():
            cut = opening
        if last < cut < len(window) and not _GERMAN_ORDINAL.search(window, max(0, cut - 10), cut):
            yield cut
            last = cut
