"""Rewrite a prompt with other few-shot examples, or under another system prompt."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.generation import Message, Messages, last_user_turn

_OUTPUT_NAMES = "label|answer|a|output|sentiment|category|class|emotion|intent|topic|result|response|type"
_MARK = re.compile(rf"(?i)(?<![^\s|])\**({_OUTPUT_NAMES})\**:\**|(?<=\s)(=>|->|→|//)")
_CAPTION = re.compile(r"(?m)^\**([^\W\d_]{1,20})\**[:：]\**")
_TO_VALUE = r"[ \t]*+(?:\r?\n)?(?=[^\s*])"
_LINE_END = re.compile(r"[\r\n]")
_OPENER = re.compile(r"(?m)^[#* \t]*(?:[^\W\d_]{1,20}(?: #?\d+)?\**:|\d+[.)])\**")
# A line such as "Label: <label>" or "Answer: ..." shows the format, and is no example.
_PLACEHOLDER = re.compile(r"(?:[<\[{][\w |/,]{1,60}[>\]}]|[_?.…]+)\s*$", re.MULTILINE)
_LONGEST_MESSAGE = 100_000


class Demonstration(Struct, frozen=True, forbid_unknown_fields=True):
    """A few-shot example."""

    input: str
    output: str


class FewShotLayout(Struct, frozen=True):
    """A prompt's few-shot examples, and a function that writes the prompt with others in their place."""

    examples: tuple[Demonstration, ...]
    with_others: Callable[[Sequence[Demonstration]], Messages]
    is_open: bool = False
    """The request ends where one more output would begin, which leaves no doubt that they are examples."""


def layout_of(messages: Messages) -> FewShotLayout:
    """Find the few-shot examples, whether they are turns or stand inside one message."""
    inline = (_in_message(messages, at) for at in reversed(range(len(messages))))
    layouts = [_in_turns(messages), *filter(None, inline)]
    return max(layouts, key=lambda layout: (layout.is_open, bool(layout.examples)))


def without_examples(messages: Messages) -> FewShotLayout:
    """Return a layout with no examples, which puts new ones before the last user turn as turns."""
    return _in_turns(messages, takes_own=False)


def _in_turns(messages: Messages, takes_own: bool = True) -> FewShotLayout:
    last = last_user_turn(messages)
    start = end = len(messages) if last is None else last
    while start >= 2 and _is_example(*messages[start - 2 : start]):
        start -= 2
    if end - start < 4 or not takes_own:
        start = end
    examples = tuple(Demonstration(messages[at].text, messages[at + 1].text) for at in range(start, end, 2))
    # Its own turns may hold images.
    own = {example: messages[at : at + 2] for at, example in zip(range(start, end, 2), examples, strict=True)}

    def with_others(others: Sequence[Demonstration]) -> Messages:
        pairs = (own.get(o) or (Message("user", o.input), Message("assistant", o.output)) for o in others)
        return (*messages[:start], *(message for pair in pairs for message in pair), *messages[end:])

    return FewShotLayout(examples, with_others)


def _is_example(asked: Message, said: Message) -> bool:
    return (asked.role, said.role) == ("user", "assistant") and said.text.rstrip()[-1:] not in "?？"


def _in_message(messages: Messages, at: int) -> FewShotLayout | None:
    text = messages[at].text
    if messages[at].role not in ("system", "developer", "user") or len(text) > _LONGEST_MESSAGE:
        return None
    marks = max((_marks(text, pattern) for pattern in (_MARK, _CAPTION)), key=lambda found: len(found) > 1)
    if len(marks) < 2:
        return None
    opener = _opener(text, marks)
    floors = [0, *(_line_end(text, mark.end()) for mark in marks[:-1])]
    starts = [_start(text, floor, mark, opener) for floor, mark in zip(floors, marks, strict=True)]
    ends = [len(text[:start].rstrip()) for start in starts[1:]]
    is_long = any("\n" in text[mark.end() : end] for mark, end in zip(marks, ends, strict=False))
    ends.append(
        _paragraph_end(text, marks[-1].end(), opener) if is_long else _line_end(text, marks[-1].end())
    )
    heads = [_head(text, start, mark.start()) for start, mark in zip(starts, marks, strict=True)]
    inputs = [
        text[s + len(h) : m.start()].rstrip(" \t\r\n|") for s, h, m in zip(starts, heads, marks, strict=True)
    ]
    if not all(inputs):
        return None
    head, gap = heads[0], text[ends[0] : starts[1]]
    joint = text[starts[0] + len(head) + len(inputs[0]) : marks[0].end()]

    def with_others(others: Sequence[Demonstration]) -> Messages:
        written = (
            re.sub(r"\d+", str(number), head, count=1) + other.input + joint + other.output
            for number, other in enumerate(others, 1)
        )
        changed = replace(messages[at], text=text[: starts[0]] + gap.join(written) + text[ends[-1] :])
        return (*messages[:at], changed, *messages[at + 1 :])

    outputs = (text[mark.end() : end].strip() for mark, end in zip(marks, ends, strict=True))
    is_open = messages[-1].text.rstrip().endswith(text[marks[0].start() : marks[0].end()].strip())
    return FewShotLayout(tuple(map(Demonstration, inputs, outputs)), with_others, is_open)


def _marks(text: str, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    """Find the captions before the outputs, each with the space after it, and only the last on a line."""
    found = list(pattern.finditer(text))
    counts = Counter(mark[0] for mark in found)
    first = {mark[0]: mark.start() for mark in reversed(found)}
    # An input's caption is as common as its output's, or one more so, but comes first.
    common = [caption for caption, count in counts.items() if count >= max(2, max(counts.values()) - 1)]
    if len(common) < (2 if pattern is _CAPTION else 1):
        return []
    caption = re.escape(max(common, key=first.__getitem__))
    with_value = re.compile(caption + _TO_VALUE)
    by_line, line_end = {}, -1
    for mark in filter(None, (with_value.match(text, one.start()) for one in found)):
        line_end = line_end if mark.end() <= line_end else _line_end(text, mark.end())
        if not _PLACEHOLDER.match(text, mark.end()):
            by_line[line_end] = mark
    return list(by_line.values())


def _opener(text: str, marks: Sequence[re.Match[str]]) -> re.Pattern[str] | None:
    """What each example begins with, such as "Text:" or "Example 2:", if all begin alike."""
    gaps = [(_line_end(text, one.end()), other.start()) for one, other in pairwise(marks)]
    if (found := _OPENER.search(text, *gaps[0])) is None:
        return None
    pattern = re.compile("(?m)^" + re.sub(r"\d+", r"\\d+", re.escape(found[0])))
    return pattern if all(pattern.search(text, *gap) for gap in [(0, marks[0].start()), *gaps]) else None


def _start(text: str, floor: int, mark: re.Match[str], opener: re.Pattern[str] | None) -> int:
    if opener:
        return list(opener.finditer(text, floor, mark.start()))[-1].start()
    before = text[floor : mark.start()].rstrip()
    return floor + before.rfind("\n") + 1 if before else mark.start()


def _head(text: str, start: int, end: int) -> str:
    """The captions before an input, of which "Example 1:" and "Text:" would be two."""
    reached = start
    for _ in range(2):
        if found := _OPENER.match(text, reached, end):
            reached = end - len(text[found.end() : end].lstrip())
    return text[start:reached]


def _line_end(text: str, position: int) -> int:
    return found.start() if (found := _LINE_END.search(text, position)) else len(text)


def _paragraph_end(text: str, position: int, opener: re.Pattern[str] | None) -> int:
    ends = (pattern.search(text, position) for pattern in (re.compile(r"\n\s*\n"), opener) if pattern)
    return len(text[: min((found.start() for found in ends if found), default=len(text))].rstrip())


def spread(prompts: Sequence[str], turn: int) -> str:
    """Pick sample `turn`'s prompt, 0, 1/2, 1/4, 3/4, ... back from the chain's end: neighbours are alike."""
    bits = f"{turn:b}"
    return prompts[-1 - (int(bits[::-1], 2) * len(prompts) >> len(bits))]


def with_system_prompt(messages: Messages, prompt: str, usual: str) -> Messages:
    """Put `prompt` in place of `usual`. Whatever else the system message holds, such as context, stays."""
    if not messages or messages[0].role not in ("system", "developer"):
        return (Message("system", prompt), *messages)
    text = messages[0].text
    changed = text.replace(usual, prompt, 1) if usual and usual in text else f"{prompt}\n\n{text}"
    return (replace(messages[0], text=changed), *messages[1:])
