"""Tell a model's final answer from the reasoning, commentary and citation markers in the same text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from msgspec.structs import replace

from dubito.core.generation import Generation, Span, Token, Unchecked
from dubito.text.json_data import json_in

_OPENING = (
    r"<(?:think|thinking|thought|reasoning|seed:think)>|\[THINK\]|◁think▷|<\|channel>thought"
    r"|<\|(?:begin_of_thought|START_THINKING)\|>|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
)
_CLOSING = re.compile(
    r"</(?:think|thinking|thought|reasoning|seed:think)>|\[/THINK\]|◁/think▷|<channel\|>"
    r"|<\|(?:end_of_thought|END_THINKING)\|>|<\|channel\|>final(?: ?<\|constrain\|> ?\w+)?<\|message\|>",
    re.IGNORECASE,
)

_AT_START = re.compile(rf"(?i)\s*+(?:{_OPENING})")
# Harmony's channels, from a server that drops special tokens.
_STRIPPED_HARMONY = re.compile(r"(?s)\s*+analysis(?:\S.*?(?P<final>assistantfinal)|[A-Z].*)")
# A tag that prose only mentions follows a quotation mark, a word and a space, an indent or emphasis.
_MENTIONED = re.compile(r"(?:[`'\"“‘(]|[\w,:] |\n(?: {2,4}|\t)|\s[*_]{1,3})\Z")
_SPACE = re.compile(r"\s*")
# Neither has room for words: OpenAI's citations, and a chat format's tokens around the final answer.
_CITATION = re.compile(
    r"[^\S\n]?(?:\ue200[a-z_]++(?:\ue202[\w#:.-]*+)*+(?:\ue201|\Z)"
    r"|【\d++(?::\d++)?†(?:[\w.-]{0,80}|[\w .()-]{1,80}\.[a-z]{2,4})】)"
)
_WRAPPER = re.compile(
    r"</?answer>|<\|(?:return|end|(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>|<turn\|>"
)


class FinalAnswer:
    """A generation without its asides, and the way back from its offsets to those of the served text."""

    def __init__(self, served: Generation) -> None:
        reasoning = list(_reasoning(served.text, served.truncated))
        self.served = served
        self.unchecked = (*served.unchecked, *(Unchecked("reasoning", s.start, s.end) for s in reasoning))
        """The parts that are not read, placed in the served text."""
        markers = (_CITATION, _WRAPPER) if reasoning else () if served.text.isascii() else (_CITATION,)
        self.cuts = merged(
            [
                *(part.span for part in self.unchecked if part.span),
                *(Span(*found.span()) for marker in markers for found in marker.finditer(served.text)),
            ]
        )
        self._removed = list(accumulate((cut.end - cut.start for cut in self.cuts), initial=0))
        self._seams = [cut.start - removed for cut, removed in zip(self.cuts, self._removed, strict=False)]
        self.generation = self._without_cuts() if self.cuts else served

    def in_served(self, span: Span) -> Span:
        """Return where a span of the final answer stands in the served text."""
        return Span(
            span.start + self._removed[bisect_right(self._seams, span.start)],
            span.end + self._removed[bisect_left(self._seams, span.end)],
        )

    def in_final(self, offset: int) -> int:
        """Return where an offset into the served text stands in the final answer."""
        count = bisect_left(self.cuts, offset, key=lambda cut: cut.start)
        still_ahead = max(0, self.cuts[count - 1].end - offset) if count else 0
        return offset - self._removed[count] + still_ahead

    def _without_cuts(self) -> Generation:
        served, cuts = self.served, self.cuts
        starts, ends = [0, *(cut.end for cut in cuts)], [*(cut.start for cut in cuts), len(served.text)]
        return replace(
            served,
            text="".join(served.text[start:end] for start, end in zip(starts, ends, strict=True)),
            tokens=tuple(self._kept(served.tokens)) if isinstance(served.tokens, tuple) else served.tokens,
            unchecked=tuple(dict.fromkeys(Unchecked(part.reason) for part in self.unchecked)),
        )

    def _kept(self, tokens: Sequence[Token]) -> Iterator[Token]:
        for token in tokens:
            if (start := self.in_final(token.start)) < (end := self.in_final(token.end)):
                yield Token(start, end, token.logprob, token.alternatives)


def final_answer(generation: Generation) -> Generation:
    """Return a generation without its reasoning, commentary and citation markers."""
    return FinalAnswer(generation).generation


def final_text(text: str) -> str:
    """Return the final answer in a text."""
    return final_answer(Generation(text)).text


def merged(spans: Sequence[Span]) -> list[Span]:
    """Return the spans in order, with those that touch joined."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.start <= joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return joined


def _reasoning(text: str, is_truncated: bool) -> Iterator[Span]:
    """Each block ends at its first closing tag, so that as much as possible is checked."""
    # An answer that was not cut off may just begin with a name such as analysisResult.
    if (harmony := _STRIPPED_HARMONY.match(text)) and (harmony["final"] or is_truncated):
        yield Span(0, harmony.end())
        return
    closing, start = _CLOSING.search(text), 0
    is_open = bool(closing and _ends_implied_reasoning(text, closing))
    # Once the answer has begun, a tag may be one that the app shows, so what it holds is checked.
    while is_open or _AT_START.match(text, start):
        end, is_open = _after(text, _CLOSING.search(text, start)), False
        yield Span(start, end)
        start = end


def _ends_implied_reasoning(text: str, closing: re.Match[str]) -> bool:
    """Some chat templates write the opening tag into the prompt, so that the answer has only its end."""
    before = text[: closing.start()]
    is_shown = (
        _MENTIONED.search(before[-5:]) or before.count("```") % 2 or before.lstrip().startswith(('{"', "{\n"))
    )
    return not is_shown and not re.search(f"(?i){_OPENING}", before) and json_in(text) is None


def _after(text: str, closing: re.Match[str] | None) -> int:
    """Reasoning that never closes was cut off, and is all that there is."""
    space = _SPACE.match(text, closing.end()) if closing else None
    return space.end() if space else len(text)
