"""How far two short answers give the same facts, whatever their wording and whatever detail they add."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, product

from msgspec import Struct

from dubito.core.checkpoints import checkpoint
from dubito.core.evidence import ComparedTexts, Overlaps
from dubito.judge.lexical import content_of, credit, negated
from dubito.text.content import Content
from dubito.text.terms import Term, terms

# A sentence has this many words beside its names and numbers, or else two plain content words.
_SENTENCE_WORDS = 4
_FEW_WORDS = 3
_AGREED = 0.75
# Longer texts are compared claim by claim.
_LONGEST = 600
# A plain word that the other text lacks is mostly rewording.
_REWORDED = 0.2
# A value that other texts insist on outweighs as much common ground again.
_RIVAL = 2.0
# The shares of common ground below which two sentences are unrelated, and from which they say the same.
_UNRELATED, _SAME = 0.3, 0.7
_ROUNDING = 0.01
_ONE_OF = ("stance", "option", "operator")


class _Sentence(Struct, frozen=True):
    content: Content
    sorts: dict[str, str]
    """For each key that states a fact, its sort, such as a year or a name."""
    places: dict[str, set[str]]
    """For each key, where it stands, as "played by _" and "_ in 1990"."""


def same_facts(question: str, compared: ComparedTexts, overlaps: Overlaps) -> tuple[tuple[float, ...], ...]:
    """Return how far each pair of the texts gives the same answer, from 0 to 1. Row 0 is the answer.

    Bare answers are compared by all their words, and sentences by their facts. The better direction counts:
    to say the same and more is not to disagree.
    """
    texts, rows = (compared.answer, *compared.samples), overlaps.rows
    read = {text: None if compared.are_exact else _sentence(question, text) for text in set(texts)}
    said = Counter(key for text in texts if (one := read[text]) for key in one.content.keys)
    shares = {key: min(1, (times - 1) / max(2, len(texts) - 2)) for key, times in said.items()}

    @cache
    def by_facts(one: str, other: str) -> float:
        first, second = read[one], read[other]
        if not (first and second) or one == other:
            return 0.0
        checkpoint()
        pair = _Pair(first, second, shares)
        return 0.0 if pair.conflicts(one == compared.answer) else pair.common_ground()

    def cell(a: int, b: int) -> float:
        return max(rows[a][b].entailment, rows[b][a].entailment, by_facts(texts[min(a, b)], texts[max(a, b)]))

    return tuple(tuple(cell(a, b) for b in range(len(texts))) for a in range(len(texts)))


def _sentence(question: str, text: str) -> _Sentence | None:
    """Read a text, unless it is a bare name, date or phrase, all of which is its point."""
    found = terms(text) if len(text) <= _LONGEST else ()
    plain = sum(term.kind == "word" for term in found)
    if not found or (plain < 2 and len(text.split()) - len(found) + plain < _SENTENCE_WORDS):
        return None
    content = content_of(question, text)
    if content.refuses or content.echo:
        return None
    places: dict[str, set[str]] = {}
    phrases = _phrases(text, found)
    for before, after in pairwise(phrases):
        for term in after:
            places.setdefault(term.key, set()).add(text[before[-1].start : after[0].start].lower() + "_")
        for term in before:
            places.setdefault(term.key, set()).add("_" + text[before[-1].end : after[0].end].lower())
    return _Sentence(content, {key: sort for sort, keys in content.slots.items() for key in keys}, places)


def _phrases(text: str, found: Sequence[Term]) -> list[list[Term]]:
    """Group the terms, so that the words of one name, or the parts of one date, stand together."""
    phrases: list[list[Term]] = []
    for term in found:
        last = phrases[-1][-1] if phrases else None
        joints = (" ", "-", ". ", ", ") if term.kind == "number" else (" ", "-", ". ")
        if last and last.kind == term.kind != "word" and text[last.end : term.start] in joints:
            phrases[-1].append(term)
        else:
            phrases.append([term])
    return phrases


class _Pair:
    """Two sentences, and what each has that the other lacks."""

    def __init__(self, one: _Sentence, other: _Sentence, shares: dict[str, float]) -> None:
        """`shares` says for each key how many of the remaining texts have it too."""
        self._one, self._other, self._shares = one, other, shares
        self._ours, self._theirs = _lacking(one, other), _lacking(other, one)

    def conflicts(self, is_answer: bool) -> bool:
        """Whether one denies the other, or has another value in the same place. `one` may be the answer."""
        one, other, shares = self._one, self._other, self._shares
        for key, rival in product(self._ours, self._theirs):
            if (sort := one.sorts.get(key)) != other.sorts.get(rival):
                continue
            # Another plain word is a synonym, unless the samples agree on it and none has the answer's.
            is_fact = sort or (is_answer and not shares[key] and shares[rival] >= _AGREED)
            if sort in _ONE_OF or (is_fact and one.places.get(key, set()) & other.places.get(rival, set())):
                return True
        return _is_denied(one.content, other.content)

    def common_ground(self) -> float:
        """Weigh what they share against what each has instead of the other's. Added detail is free."""
        sides = (self._one, self._ours), (self._other, self._theirs)
        shares_a_fact = bool(self._one.sorts.keys() - self._ours.keys())
        if not shares_a_fact and min(len(side.content.weights) for side, _ in sides) <= _FEW_WORDS:
            return 0.0  # "White wine" is no rewording of "red wine".
        shared = min(sum(side.content.weights.values()) - sum(own.values()) for side, own in sides)
        apart = _REWORDED * min(len(self._ours), len(self._theirs))
        for sort in {*self._one.sorts.values()}:
            values = [
                {key: w for key, w in own.items() if side.sorts.get(key) == sort} for side, own in sides
            ]
            # A value that other texts give too is more likely the point than a detail.
            insisted = max((self._shares[key] for own in values for key in own), default=0)
            apart += _RIVAL * insisted * min(sum(own.values()) for own in values)
        ground = shared / (shared + apart) if shared else 0.0
        return min(1.0, max(0.0, (ground - _UNRELATED) / (_SAME - _UNRELATED)))


def _lacking(one: _Sentence, other: _Sentence) -> dict[str, float]:
    """The keys that `one` adds to the question and `other` has in no form, with their weights."""
    own, theirs = one.content, other.content
    return {
        key: weight
        for key, weight in own.weights.items()
        if key not in theirs.keys
        and credit(key, own, theirs) < 0.5
        and not (
            one.sorts.get(key) == "number" and any(_rounds(key, n) for n in theirs.slots.get("number", ()))
        )
    }


def _rounds(one: str, other: str) -> bool:
    """Whether one number is the other with fewer digits, as 300,000 is 299,792."""
    digits = {len(key.replace(".", "").strip("0")) for key in (one, other)}
    try:
        return len(digits) == 2 and math.isclose(float(one), float(other), rel_tol=_ROUNDING)
    except ValueError:
        return False


def _is_denied(one: Content, other: Content) -> bool:
    """Whether one negates the other, or has who did what to whom the other way round."""
    is_reversed = any(action[::-1] in other.actions for action in one.actions - other.actions)
    return is_reversed or bool((one.denials or other.denials) and negated(one, other))
