"""How far a sample has the same value as the answer, leaf by leaf."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from dubito.core.judging import Pair
from dubito.fields.dates import moment_in
from dubito.fields.leaves import JsonPath, values
from dubito.judge.lexical import relate_all
from dubito.text.terms import normalised, terms

# A string of this many words is prose, which may be reworded. A shorter one is a value.
_FREE_TEXT_WORDS = 4
# Content words that a rewording still shares with its original.
_SHARED_BY_REWORDING = 0.4
_NOTHING: tuple[object, ...] = (None, "", [], {})
_AMOUNT = re.compile(r"-?(?:0|[1-9]\d{0,2}(?:,\d{3}){1,4}|[1-9]\d{0,14})(?:\.\d+)?")
_OPERATOR = re.compile(r"[<>!=]=|<>|(?<= )[<>=+*](?= )")
# An item is matched among this many others at most, found through its rarest values.
_MOST_CANDIDATES = 16


def agreement(answer: object, sample: object, is_cut: bool = False) -> dict[JsonPath, float]:
    """Return the agreement, from 0 to 1, at each of the answer's leaves that has a counterpart.

    What a sample that `is_cut` lacks was yet to come.
    """
    return dict(_agreement(answer, sample, is_cut, ()))


def _agreement(
    answer: object, sample: object, is_cut: bool, path: JsonPath
) -> Iterator[tuple[JsonPath, float]]:
    if isinstance(answer, dict) and answer:
        if isinstance(sample, dict):
            # An optional key that is left out says what null says.
            for key in answer.keys() & sample.keys() if is_cut else answer:
                yield from _agreement(answer[key], sample.get(key), is_cut, (*path, key))
    elif isinstance(answer, list) and answer:
        if isinstance(sample, list):
            matches = match_by_content(answer, sample)
            if not is_cut:
                matches = with_leftovers(matches, len(answer), len(sample))
            for index, counterpart in matches.items():
                yield from _agreement(answer[index], sample[counterpart], is_cut, (*path, index))
    else:
        yield path, _sameness(answer, sample)


def is_free_text(value: str) -> bool:
    """Whether a string is prose, which may be reworded, and not a value."""
    return len(value.split(maxsplit=_FREE_TEXT_WORDS)) >= _FREE_TEXT_WORDS or (
        not value.isascii() and len(terms(value)) >= 2 * _FREE_TEXT_WORDS
    )


def _sameness(value: object, other: object) -> float:
    if isinstance(value, bool) != isinstance(other, bool):
        return 0.0
    if value == other or (value in _NOTHING and other in _NOTHING):
        return 1.0
    if not isinstance(value, str | int | float) or not isinstance(other, str | int | float):
        return 0.0
    text, other_text = str(value), str(other)
    if normalised(text) == normalised(other_text):
        return 1.0
    if isinstance(value, str) != isinstance(other, str) and all(map(_AMOUNT.fullmatch, (text, other_text))):
        return float(float(text.replace(",", "")) == float(other_text.replace(",", "")))
    if (moment := moment_in(text)) and (other_moment := moment_in(other_text)):
        return float(moment == other_moment)
    if " " not in text + other_text and (text + other_text).isascii():  # Ids, paths, labels: near is wrong.
        return 0.0
    return _likeness(text, other_text)


def _likeness(text: str, other: str) -> float:
    if _OPERATOR.findall(text) != _OPERATOR.findall(other):  # In a query, "a > 1" is not "a < 1" reworded.
        return 0.0
    there, back = relate_all([Pair("", other, text), Pair("", text, other)])
    if there.contradicts or back.contradicts:
        return 0.0
    if not (is_free_text(text) or is_free_text(other)):
        return (there.entailment + back.entailment) / 2
    keys, other_keys = ({term.key for term in terms(written)} for written in (text, other))
    shared = len(keys & other_keys) / max(1, min(len(keys), len(other_keys)))
    return min(1.0, shared / _SHARED_BY_REWORDING)


def match_by_content(items: Sequence[object], others: Sequence[object]) -> dict[int, int]:
    """Pair the items of two arrays by what they hold, in linear time: equal ones first, then alike."""
    equal: dict[str, deque[int]] = defaultdict(deque)
    for index, other in enumerate(others):
        equal[json.dumps(other, sort_keys=True)].append(index)
    matches = {
        index: twins.popleft()
        for index, item in enumerate(items)
        if (twins := equal.get(json.dumps(item, sort_keys=True)))
    }
    taken = set(matches.values())
    mine = {index: _contents(item) for index, item in enumerate(items) if index not in matches}
    theirs = {index: _contents(other) for index, other in enumerate(others) if index not in taken}
    for *_, index, other in sorted(_candidates(mine, theirs)):
        if index in mine and other in theirs:
            matches[index] = other
            del mine[index], theirs[other]
    return matches


def with_leftovers(matches: dict[int, int], items: int, others: int) -> dict[int, int]:
    """Pair the unmatched items by position, as those that share no word may still mean the same."""
    taken = set(matches.values())
    mine = (index for index in range(items) if index not in matches)
    return matches | dict(zip(mine, (index for index in range(others) if index not in taken), strict=False))


def _candidates(
    mine: Mapping[int, set[str]], theirs: Mapping[int, set[str]]
) -> Iterator[tuple[float, int, int, int]]:
    """Pairs that share something, which sort with the most alike and then the nearest first."""
    holders: dict[str, list[int]] = defaultdict(list)
    for index, content in theirs.items():
        for value in content:
            holders[value].append(index)
    for index, content in mine.items():
        rarest = sorted((len(holders[value]), value) for value in content if value in holders)
        votes = Counter(
            other for _, value in rarest[:_MOST_CANDIDATES] for other in holders[value][:_MOST_CANDIDATES]
        )
        for other in {other for other, _ in votes.most_common(_MOST_CANDIDATES)} | {index}:
            if other in theirs and (shared := len(content & theirs[other])):
                yield -shared / (len(content) + len(theirs[other]) - shared), abs(index - other), index, other


def _contents(item: object) -> set[str]:
    found = set()
    for path, value in values(item):
        key = next((step for step in reversed(path) if isinstance(step, str)), "")
        if isinstance(value, str):
            found |= {f"{key}={term.key}" for term in terms(value)}
        else:
            found.add(f"{key}={int(value) if isinstance(value, float) and value.is_integer() else value}")
    return found
