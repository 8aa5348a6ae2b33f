"""How far a sample has the same value as the answer, leaf by leaf."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from dubito.core.judging import Pair
from dubito.judge.lexical import relate_all
from dubito.text.terms import normalised, terms
from dubito_plugins.evidence.fields.leaves import Path

# A string of this many words is prose, which may be reworded. A shorter one is a value.
_FREE_TEXT_WORDS = 4
# Content words that a rewording still shares with its original.
_SHARED_BY_REWORDING = 0.4
# An item is matched among this many others at most, found through its rarest values.
_MOST_CANDIDATES = 16


def agreement(answer: object, sample: object, path: Path = ()) -> Iterator[tuple[Path, float]]:
    """For the answer's leaves that have a counterpart in the sample."""
    if isinstance(answer, dict) and answer:
        if isinstance(sample, dict):
            for key in answer.keys() & sample.keys():
                yield from agreement(answer[key], sample[key], (*path, key))
    elif isinstance(answer, list) and answer:
        if isinstance(sample, list):
            for index, counterpart in match_by_content(answer, sample).items():
                yield from agreement(answer[index], sample[counterpart], (*path, index))
    else:
        yield path, _sameness(answer, sample)


def match_by_content(items: Sequence[object], others: Sequence[object]) -> dict[int, int]:
    """Each item's counterpart, whatever the order: the most alike first, then what is left by position."""
    holders: dict[str, list[int]] = defaultdict(list)
    contents = [_contents(other) for other in others]
    for index, content in enumerate(contents):
        for value in content:
            holders[value].append(index)
    candidates = []
    for index, item in enumerate(items):
        content = _contents(item)
        rarest = sorted((holders[value] for value in content if value in holders), key=len)[:_MOST_CANDIDATES]
        votes = Counter(other for holding in rarest for other in holding[:_MOST_CANDIDATES])
        near = {other for other, _ in votes.most_common(_MOST_CANDIDATES)} | {index}
        candidates += [
            (
                -len(content & contents[other]) / len(content | contents[other]),
                abs(index - other),
                index,
                other,
            )
            for other in near
            if other < len(others) and content & contents[other]
        ]
    matches: dict[int, int] = {}
    free = dict.fromkeys(range(len(others)))
    for *_, index, other in sorted(candidates):
        if index not in matches and other in free:
            matches[index] = other
            del free[other]
    unmatched = [index for index in range(len(items)) if index not in matches]
    return matches | dict(zip(unmatched, free, strict=False))


def is_free_text(value: str) -> bool:
    return len(value.split(maxsplit=_FREE_TEXT_WORDS)) >= _FREE_TEXT_WORDS or (
        not value.isascii() and len(terms(value)) >= 2 * _FREE_TEXT_WORDS
    )


def _contents(value: object, key: str = "") -> set[str]:
    if isinstance(value, dict):
        return {content for name, item in value.items() for content in _contents(item, name)}
    if isinstance(value, list):
        return {content for item in value for content in _contents(item, key)}
    words = [term.key for term in terms(value)] if isinstance(value, str) else [repr(value)]
    return {f"{key}={word}" for word in words}


def _sameness(value: object, other: object) -> float:
    if isinstance(value, bool) != isinstance(other, bool):
        return 0.0
    if value == other:
        return 1.0
    if not isinstance(value, str | int | float) or not isinstance(other, str | int | float):
        return 0.0
    text, other_text = str(value), str(other)
    if normalised(text) == normalised(other_text):
        return 1.0
    if " " not in text + other_text and (text + other_text).isascii():  # Ids, dates, paths: near is wrong.
        return 0.0
    there, back = relate_all([Pair("", other_text, text), Pair("", text, other_text)])
    if not (is_free_text(text) or is_free_text(other_text)):
        return (there.entailment + back.entailment) / 2
    if there.contradicts or back.contradicts:
        return 0.0
    keys, other_keys = ({term.key for term in terms(written)} for written in (text, other_text))
    shared = len(keys & other_keys) / max(1, min(len(keys), len(other_keys)))
    return min(1.0, shared / _SHARED_BY_REWORDING)
