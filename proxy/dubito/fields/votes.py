"""What each sample says of a call and of its values. Silence is not contradiction."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from dubito.core.generation import Generation, Prompt, ToolCall
from dubito.fields.comparison import match_by_content, with_leftovers
from dubito.fields.conversation import asks_for
from dubito.fields.leaves import JsonPath, values
from dubito.fields.roles import only_looks, words_of

_ASKS = re.compile(r"(?i)[?？؟]|\bplease\b|\blet me\b|\bi(?:'ll| will)? need\b")
# A sample that makes only some of the calls most likely makes the rest in its next turn.
_ONE_AT_A_TIME = 0.25


class Absent(Enum):
    """How a sample comes to have no value in a place."""

    KEY = auto()
    """It has the object, and leaves the key out."""
    ITEM = auto()
    """It has the list, and leaves the item out."""
    UNSAID = auto()
    """It takes another step."""


def counterparts(answer: object, sample: object, is_cut: bool) -> dict[JsonPath, object]:
    """Return what a sample has at each of the answer's leaves. If it `is_cut`, the rest was yet to come."""
    found = _counterparts(answer, sample, is_cut, ())
    return {path: other for path, other in found if not (is_cut and isinstance(other, Absent))}


def _counterparts(
    answer: object, sample: object, is_cut: bool, path: JsonPath
) -> Iterator[tuple[JsonPath, object]]:
    if isinstance(answer, dict) and answer and isinstance(sample, dict):
        for key, inner in answer.items():
            yield from _counterparts(inner, sample.get(key, Absent.KEY), is_cut, (*path, key))
    elif isinstance(answer, list) and answer and isinstance(sample, list):
        matches = match_by_content(answer, sample)
        matches = matches if is_cut else with_leftovers(matches, len(answer), len(sample))
        for index, inner in enumerate(answer):
            other = sample[matches[index]] if index in matches else Absent.ITEM
            yield from _counterparts(inner, other, is_cut, (*path, index))
    elif isinstance(answer, dict | list) and answer:
        # Another shape, such as a list for an object, has no value in the same place.
        other = sample if sample is None or isinstance(sample, Absent) else Absent.UNSAID
        yield from ((inner, other) for inner, _ in values(answer, path))
    else:
        yield path, sample


def has_more_items(answer: object, sample: object) -> bool:
    """Whether a sample has a longer list than the answer has in the same place."""
    if isinstance(answer, dict) and isinstance(sample, dict):
        return any(has_more_items(inner, sample.get(key)) for key, inner in answer.items())
    return isinstance(answer, list) and isinstance(sample, list) and len(sample) > len(answer)


def departure(answer: Generation, sample: Generation) -> float:
    """How far a sample's choice of tools departs from the answer's, from 0 to 1."""
    mine, theirs = calls_by_tool(answer), calls_by_tool(sample)
    return 0 if mine == theirs else _ONE_AT_A_TIME if theirs and theirs < mine else 1


def calls_by_tool(generation: Generation) -> Counter[str]:
    """Count the calls to each tool."""
    return Counter(call.name for call in generation.tool_calls)


def opposes(
    sample: Generation, call: ToolCall, calls: Sequence[ToolCall], prompt: Prompt, is_backed: bool
) -> bool:
    """Whether a sample that lacks a call does something in its place, and not just something else first.

    `calls` are all of the answer's, and the call `is_backed` if any sample makes it.
    """
    instead = {other.name for other in sample.tool_calls} - {own.name for own in calls}
    if not sample.tool_calls:
        return not (is_backed or only_looks(call.name) or _ASKS.search(sample.text))
    acts = not all(map(only_looks, instead))
    if not instead or (only_looks(call.name) if acts else is_backed):
        return False
    own_words = set(words_of(call.name)).difference(*map(words_of, instead))
    return not asks_for(prompt, (word for word in own_words if not only_looks(word)))
