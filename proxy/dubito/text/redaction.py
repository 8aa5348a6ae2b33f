"""Take sentences out of a text, and leave the rest readable."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from dubito.core.generation import Span
from dubito.text.final_answer import merged
from dubito.text.sentences import end_of_match, sentences

_SPACES = re.compile(r"[^\S\r\n]*")
_BLANK_LINES = re.compile(r"(?:[^\S\n]*\n)*")
# Bullets, numbering, table bars and emphasis: nothing without the words that they stood around.
_MARKUP = re.compile(r"\W*+(?:\d{1,3}[.)]\W*+)?(?:[xX]\]\W*+)?")


class Redaction:
    """A text with `cuts`, which are in order and apart, taken out."""

    def __init__(self, text: str, cuts: Sequence[Span]) -> None:
        starts, ends = [0, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), len(text)]
        self.text = "".join(text[start:end] for start, end in zip(starts, ends, strict=True)).rstrip()
        self._cuts = cuts
        self._removed = list(accumulate((cut.end - cut.start for cut in cuts), initial=0))

    def place(self, offset: int) -> int:
        """Where an offset into the original text is now."""
        count = bisect_left(self._cuts, offset, key=lambda cut: cut.start)
        still_ahead = max(0, self._cuts[count - 1].end - offset) if count else 0
        return min(offset - self._removed[count] + still_ahead, len(self.text))


def redact(text: str, spans: Iterable[Span]) -> Redaction:
    """Remove each sentence that a span touches. All of it goes, since a part could say something else."""
    whole = sentences(text)
    widened = (_widened(span, whole) for span in spans)
    cuts = merged([Span(span.start, end_of_match(_SPACES, text, span.end)) for span in widened])
    return Redaction(text, merged(list(_tidied(text, cuts))))


def _widened(span: Span, whole: Sequence[Span]) -> Span:
    first = bisect_right(whole, span.start, key=lambda sentence: sentence.end)
    touched = [span, *whole[first : bisect_left(whole, span.end, key=lambda sentence: sentence.start)]]
    return Span(min(each.start for each in touched), max(each.end for each in touched))


def _tidied(text: str, cuts: Sequence[Span]) -> Iterator[Span]:
    for cut in cuts:
        line_start = text.rfind("\n", 0, cut.start) + 1
        line_end = text.find("\n", cut.end) + 1 or len(text)
        if _MARKUP.fullmatch(text, line_start, cut.start) and _MARKUP.fullmatch(text, cut.end, line_end):
            opens_paragraph = line_start == 0 or text.endswith(("\n\n", "\n\r\n"), 0, line_start)
            yield Span(
                line_start, end_of_match(_BLANK_LINES, text, line_end) if opens_paragraph else line_end
            )
        elif text[cut.end : cut.end + 1] in ("\r", "\n"):
            yield Span(line_start + len(text[line_start : cut.start].rstrip()), cut.end)
        else:
            yield cut
