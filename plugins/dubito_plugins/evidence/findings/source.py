"""A text that claims are looked up in."""

from collections.abc import Sequence
from itertools import pairwise

from dubito.core.finding import ClaimMatch
from dubito.core.judging import Pair, Relation
from dubito.judge.lexical import relate_all
from dubito.text.search import Sentence, SentenceIndex
from dubito.text.spelling import initials, root, same_family, sound
from dubito.text.structure import names_in
from dubito.text.terms import Term
from dubito_plugins.evidence.findings.conflicts import find_conflict
from dubito_plugins.evidence.findings.statement import Statement

Lookup = tuple[Statement, "Source", Sequence[Sentence]]
"""A claim, a source, and the source's sentences that bear on the claim, best first."""

_TOGETHER = 5


class Source:
    def __init__(self, text: str) -> None:
        self.index = SentenceIndex(text)
        self._sounds = frozenset(map(sound, self.index.keys))
        self._families = {root(key): key for key in self.index.keys}
        self._acronyms = frozenset(
            initials(name)
            for sentence in self.index.sentences
            for name in names_in(sentence.text, sentence.terms)
        )

    def reply_to(self, claim: Statement) -> Sequence[Sentence]:
        """The sentence that bears most on the claim. A lone one does, even with no word in common."""
        sentences = self.index.sentences
        return sentences if len(sentences) == 1 else self.index.search(claim.terms, 1)

    def has(self, term: Term) -> bool:
        """In any spelling or form, but a number only exactly."""
        key = term.key
        if key in self.index.keys or term.kind == "number":
            return key in self.index.keys
        if term.kind == "name" and len(key) > 1 and key in self._acronyms:
            return True
        return sound(key) in self._sounds or same_family(key, self._families.get(root(key), ""))


def compare(question: str, lookups: Sequence[Lookup]) -> list[ClaimMatch]:
    pairs = [Pair(question, found[0].text if found else "", claim.hypothesis) for claim, _, found in lookups]
    return [_finding(*lookup, relation) for lookup, relation in zip(lookups, relate_all(pairs), strict=True)]


def _finding(claim: Statement, source: Source, found: Sequence[Sentence], by_words: Relation) -> ClaimMatch:
    conflict, rival = find_conflict(claim, found)
    lacking = {term for term in claim.new if not source.has(term)}
    numbers = [term for term in claim.specifics if term.kind == "number"]
    return ClaimMatch(
        quote=found[0].text if found else "",
        pair=Pair("", _premise(claim, found), claim.hypothesis) if found and not claim.is_bare else None,
        by_words=by_words,
        conflict=conflict,
        rival=rival,
        missing=tuple(claim.place(term) for term in claim.specifics if term in lacking),
        # One new word in three is rewording, and four in twelve are news.
        absent=len(lacking) / (len(claim.new) + 2),
        scattered=_scattered(claim, found),
        lacks_number=not lacking.isdisjoint(numbers),
        stray_numbers=sum(not found or term.key not in found[0].keys for term in numbers),
    )


def _premise(claim: Statement, found: Sequence[Sentence]) -> str:
    """A model's time goes by length, so a further sentence must bring a name, a number or two other terms."""
    needed: list[Sentence] = []
    lacking = set(claim.terms)
    for sentence in found:
        brought = {term for term in lacking if term.key in sentence.keys}
        if not needed or len(brought) > 1 or not brought.isdisjoint(claim.specifics):
            needed.append(sentence)
            lacking -= brought
    return " ".join(sentence.text for sentence in sorted(needed, key=lambda sentence: sentence.span))


def _scattered(claim: Statement, found: Sequence[Sentence]) -> float:
    keys = [term.key for term in claim.terms]
    apart = set(pairwise(keys))
    count = len(apart)
    for sentence in found:
        theirs = [term.key for term in sentence.terms]
        for at, key in enumerate(theirs):
            if key in keys:
                apart -= {(key, near) for near in theirs[max(0, at - _TOGETHER) : at + _TOGETHER + 1]}
    return len(apart) / (count + 1)
