"""How far a sample has the same value as the answer, leaf by leaf."""

import re
from collections.abc import Iterator

from dubito.core.judging import Pair
from dubito.judge.lexical import relate_all
from dubito.text.terms import normalised, terms
from dubito_plugins.evidence.fields.dates import moment_in
from dubito_plugins.evidence.fields.leaves import Path
from dubito_plugins.evidence.fields.matching import match_by_content, with_leftovers

# A string of this many words is prose, which may be reworded. A shorter one is a value.
_FREE_TEXT_WORDS = 4
# Content words that a rewording still shares with its original.
_SHARED_BY_REWORDING = 0.4
_NOTHING: tuple[object, ...] = (None, "", [], {})
_AMOUNT = re.compile(r"-?(?:0|[1-9]\d{0,2}(?:,\d{3}){1,4}|[1-9]\d{0,14})(?:\.\d+)?")
_OPERATOR = re.compile(r"[<>!=]=|<>|(?<= )[<>=+*](?= )")


def agreement(answer: object, sample: object, is_cut: bool = False) -> dict[Path, float]:
    """For the answer's leaves that have a counterpart. What a sample that `is_cut` lacks was yet to come."""
    return dict(_agreement(answer, sample, is_cut, ()))


def _agreement(answer: object, sample: object, is_cut: bool, path: Path) -> Iterator[tuple[Path, float]]:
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
