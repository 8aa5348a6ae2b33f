"""Pair the items of two arrays by what they hold, in time that grows with their size."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence

from dubito.text.terms import terms
from dubito_plugins.evidence.fields.leaves import values

# An item is matched among this many others at most, found through its rarest values.
_MOST_CANDIDATES = 16


def match_by_content(items: Sequence[object], others: Sequence[object]) -> dict[int, int]:
    """Each item's counterpart, whatever the order: equal ones first, then the most alike."""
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
    """Items that share no word may still mean the same, so what is left is paired by position."""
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
