"""The values that a sample gives in the place of a claim's. A small logistic model tells the same slot."""

from collections.abc import Iterator, Sequence, Set
from functools import cache
from itertools import takewhile
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims.conflicts import LIKELY_RIVAL, ConflictingValue, ValueMatch
from dubito.claims.matching import ClaimMatch, SearchableText, WithRivals
from dubito.claims.slots import REACH, Value, competes, is_jargon, is_same, values_in
from dubito.claims.statement import Statement
from dubito.claims.triage.request import Request, mentions
from dubito.core.checkpoints import lazy, with_checkpoints
from dubito.core.generation import Prompt
from dubito.core.signals import Signals
from dubito.text.question import read_question
from dubito.text.search import Sentence
from dubito.text.terms import terms
from dubito.text.words import NOT

_SEARCHED = _ALIKE = 3
_HARDLY = 0.03
_MOST_FIGURES = 256
# "About 300" and "over 250" hardly dispute each other.
_LOOSE = 0.3


class Pairing(NamedTuple):
    """A sample's value that might be a rival, and what tells whether it fills the same slot."""

    value: Value
    signals: Signals


class Sample:
    """A sample's text, with the values of its sentences."""

    def __init__(self, source: SearchableText) -> None:
        self.source = source
        self._values: dict[str, list[Value]] = {}
        self.lacks = cache(self._lacks)
        self._closest: dict[Statement, Sequence[Sentence]] = {}

    def values_of(self, sentence: Sentence) -> list[Value]:
        if sentence.text not in self._values:
            self._values[sentence.text] = values_in(sentence.text, sentence.terms)
        return self._values[sentence.text]

    def _lacks(self, value: Value) -> float:
        """Return the share of a value that is nowhere in the sample."""
        lacking = sum(not self.source.has(term) for term in value.terms)
        if value.figure and (lacking or value.figure.unit):  # "6 eggs" does not give "6 minutes".
            return float(not any(is_same(value, other) for other in self._figures))
        return lacking / len(value.terms)

    def pairings(
        self, claim: Statement, value: Value, asked: frozenset[str], earlier: Set[str]
    ) -> Iterator[Pairing]:
        """Yield the possible rivals of a claim's value. What the claim or the question has itself is none.

        `earlier` holds the keys of the claims before it. A value of theirs is most likely about one of them.
        """
        keys = asked.union(term.key for term in claim.terms)
        if claim not in self._closest:
            index = self.source.index
            is_lone = len(index.sentences) == 1
            self._closest = {claim: index.sentences if is_lone else index.search(claim.terms, _SEARCHED)}
        elsewhere = {"slot.said_elsewhere": 1 - self.lacks(value)}
        for sentence in self._closest[claim]:
            others = self.values_of(sentence)
            if value.keys <= sentence.keys or any(is_same(value, other) for other in others):
                return  # The closer sentence has the say.
            is_alike = sum(term.key in sentence.keys for term in claim.new) >= max(
                _ALIKE, 0.6 * len(claim.new)
            )
            for other in others:
                if (
                    competes(value, other)
                    and not other.keys <= keys
                    and (is_alike or not other.keys <= earlier)
                ):
                    yield Pairing(other, _likeness(claim, value, sentence, other) | elsewhere)

    @lazy
    def _figures(self) -> list[Value]:
        numeric = (s for s in self.source.index.sentences if any(term.kind == "number" for term in s.terms))
        found = [value for s in with_checkpoints(numeric) for value in self.values_of(s) if value.figure]
        return found[:_MOST_FIGURES]


class RivalFinder:
    """Finds the rivals of claims' values in one request's samples, each of which is read once."""

    def __init__(self, fusion: Fusion, prompt: Prompt) -> None:
        self._fusion, self._request = fusion, Request(prompt)
        self._asked = read_question(prompt.question).given
        self._sample = cache(Sample)

    def for_text(self) -> WithRivals:
        """Return what adds the samples' rivals to each claim of one text, in turn."""
        earlier = set[str]()

        def with_rivals(
            claim: Statement, matches: tuple[ClaimMatch, ...], sources: Sequence[SearchableText]
        ) -> tuple[ClaimMatch, ...]:
            samples = list(map(self._sample, sources))
            values = checked_values(claim) if samples else []
            found = [self._column(claim, value, samples, earlier) for value in values]
            earlier.update(term.key for term in claim.terms)
            return tuple(
                _with_values(claim, match, [one[at] for one in found]) for at, match in enumerate(matches)
            )

        return with_rivals

    def _column(
        self, claim: Statement, value: Value, samples: Sequence[Sample], earlier: Set[str]
    ) -> list[ValueMatch]:
        """Return each sample's word on a value. Of two rivals, one that all samples have counts more."""
        is_loose = value.is_plain or value.is_opening or is_jargon(value.text)
        is_firm = not is_loose and not set(value.terms).isdisjoint(claim.specifics)
        is_firm = is_firm and not mentions(self._request.users, value.text.lower())
        column = []
        for sample in with_checkpoints(samples):
            plain = ValueMatch(
                claim.place(value.span), value.sort, is_firm, value.is_listed, sample.lacks(value)
            )
            rivals = (
                replace(
                    plain,
                    rival=rival.text,
                    rival_keys=rival.keys,
                    sureness=sureness,
                    repeated=1 - fmean(other.lacks(rival) for other in samples),
                )
                for rival, signals in sample.pairings(claim, value, self._asked, earlier)
                if (sureness := self._fusion.score("claim", signals, "lexical", 0) or 0.0) > _HARDLY
            )
            column.append(
                max(rivals, key=lambda one: one.sureness * (1 + 2 * one.repeated**3), default=plain)
            )
        return column


def checked_values(claim: Statement) -> list[Value]:
    """Return a claim's names and figures, without those that it only repeats from the request."""
    new = {term.key for term in claim.new}
    found = (value for value in values_in(claim.text, claim.terms) if not value.keys.isdisjoint(new))
    return [value for value in found if value.text.lower() != "one"]  # It is mostly an article or a pronoun.


def _with_values(claim: Statement, match: ClaimMatch, values: Sequence[ValueMatch]) -> ClaimMatch:
    """The slots overrule the word rules on names and figures. Negations and opposites are left to those."""
    is_kept = match.denies and not (match.conflict and any(map(_only_says_no, (claim.text, match.quote))))
    if match.rival and not any(
        match.rival.of.start <= claim.place(t).start < match.rival.of.end for t in claim.new
    ):
        is_kept = False  # It is one of the question's words, which a sample may put otherwise.
    conflict, rival = (match.conflict, match.rival) if is_kept else (0.0, None)
    for value in values:
        if value.sureness > max(conflict, LIKELY_RIVAL):
            conflict, rival = value.sureness, ConflictingValue(value.of, value.sort, value.rival)
    return replace(match, conflict=conflict, rival=rival, values=tuple(values))


def _only_says_no(sentence: str) -> bool:
    """The "no" of "No, it opened in 1912" answers the question, and denies nothing in the sentence."""
    found = terms(sentence)
    negations = [term for term in found if term.key == NOT]
    return (
        negations == list(found[:1])
        and bool(found)
        and sentence[found[0].end :].startswith((",", "，", "、"))
    )


def _likeness(claim: Statement, value: Value, sentence: Sentence, other: Value) -> Signals:
    rest, their_rest = {term.key for term in claim.terms} - value.keys, sentence.keys - other.keys
    shared = rest & their_rest
    a, b = value.figure, other.figure
    return {
        "slot.left": _run(value.before, other.before),
        "slot.right": _run(value.after, other.after),
        "slot.near": len(value.near & other.near) / (min(len(value.near), len(other.near)) + 1),
        "slot.near_anywhere": len(value.near & their_rest) / (len(value.near) + 1),
        "slot.covered": (len(shared) + 0.5) / (len(rest) + 1),
        "slot.covering": (len(shared) + 0.5) / (len(their_rest) + 1),
        "slot.dated": float(bool(a and a.kind in ("year", "date"))),
        "slot.counted": float(bool(a and a.kind not in ("year", "date"))),
        "slot.other_unit": float(bool(a and b and (bool(a.unit) != bool(b.unit) or a.noun != b.noun))),
        "slot.hedged": float(
            bool(a and b and (a.bound or b.bound) and abs(a.value - b.value) <= _LOOSE * abs(a.value))
        ),
        "slot.listed": float(value.is_listed or other.is_listed),
        "slot.plain": (value.is_plain + other.is_plain) / 2,
        "slot.opening": (value.is_opening + other.is_opening) / 2,
        "slot.overlapping": float(not a and not value.keys.isdisjoint(other.keys)),
    }


def _run(one: Sequence[str], other: Sequence[str]) -> float:
    """The share of words that are the same, from the value outwards. Two sentences' ends are alike."""
    pairs = zip((*one, "", ""), (*other, "", ""), strict=False)
    return min(1, sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)) / REACH)
