"""Look a claim up in a text, by its words. Samples and the context are searched in the same way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from dubito.claims.conflicts import ConflictingValue, ValueMatch, find_conflict
from dubito.claims.statement import Statement
from dubito.core.checkpoints import checkpoint, with_checkpoints
from dubito.core.generation import Span
from dubito.core.judging import Pair, Relation
from dubito.judge.lexical import relate_all
from dubito.text.content import names_in
from dubito.text.search import Sentence, SentenceIndex
from dubito.text.spelling import initials, root, same_family, sound
from dubito.text.terms import Term

Lookup = tuple[Statement, "SearchableText", Sequence[Sentence]]
"""A claim, a source, and the source's sentences that bear on the claim, best first."""

_TOGETHER = 5
# From here on, the two sentences share enough to be about the same thing.
_CLEAR_CONFLICT = 0.65
# The NLI model's verdicts on further samples added nothing to detection.
_CLOSEST = 3
# Words can be misread, so no rule is ever certain.
SUREST = 0.95


class ClaimMatch(Struct, frozen=True, gc=False):
    """What one text, a sample or the context, says on one claim."""

    quote: str
    """The sentence that bears most on the claim: empty if none does."""
    pair: Pair | None
    """What a model could be asked about it, if anything."""
    by_words: Relation
    """How the quote bears on the claim, by the lexical judge."""
    conflict: float
    """How surely the quote says the same but for another value or a negation, from 0 to 1."""
    rival: ConflictingValue | None
    missing: tuple[Span, ...]
    """The claim's names and numbers that are nowhere in the text, placed in the served text."""
    absent: float
    """The share of the claim's terms that are nowhere in the text, taken lower for a short claim."""
    scattered: float
    """The share of its neighbouring terms that do not stand together in the sentences that were found."""
    by_model: Relation | None = None
    """Set for all of a claim's findings, or for none. Where the model was not asked, it is `by_words`."""
    lacks_number: bool = False
    """One of `missing` is a number or a date."""
    stray_numbers: int = 0
    """How many of the claim's numbers are not in the quote. Elsewhere they may be about something else."""
    values: tuple[ValueMatch, ...] = ()
    """Under scorer 2, what a sample says on each of the claim's names and figures."""

    @property
    def conflicts(self) -> bool:
        return self.conflict >= _CLEAR_CONFLICT

    @property
    def denies(self) -> bool:
        """Whether its conflict, if any, is over something else than a name or a figure."""
        return self.rival is None or self.rival.sort == "word"

    @property
    def is_denied_by_model(self) -> bool:
        """NLI models also say "contradiction" of sentences that have nothing to do with each other."""
        return self.by_model is not None and self.by_model.contradicts and self.scattered < 0.5

    @property
    def relation(self) -> Relation:
        return self.by_model or self.by_words


ClaimMatches = tuple[tuple[ClaimMatch, ...], ...]
"""For each claim of a text, what each other text that got that far says on it."""
WithRivals = Callable[[Statement, tuple[ClaimMatch, ...], Sequence["SearchableText"]], tuple[ClaimMatch, ...]]
"""Settles which values the samples give in the place of a claim's. It is called for each in turn."""


class SearchableText:
    """A text that claims are looked up in, indexed by sentence."""

    def __init__(self, text: str, spans: Iterable[Span] | None = None) -> None:
        self.index = SentenceIndex(text, spans)
        self._sounds = frozenset(map(sound, with_checkpoints(self.index.keys)))
        self._families = {root(key): key for key in with_checkpoints(self.index.keys)}
        self._acronyms = frozenset(
            initials(name)
            for sentence in with_checkpoints(self.index.sentences)
            for name in names_in(sentence.text, sentence.terms)
        )

    def reply_to(self, claim: Statement) -> Sequence[Sentence]:
        """Return the sentence that bears most on the claim. A lone one does, even with no word in common."""
        sentences = self.index.sentences
        return sentences if len(sentences) == 1 else self.index.search(claim.terms, 1)

    def has(self, term: Term) -> bool:
        """Whether the text has the term, in any spelling or form, but a number only exactly."""
        key = term.key
        if key in self.index.keys or term.kind == "number":
            return key in self.index.keys
        if term.kind == "name" and len(key) > 1 and key in self._acronyms:
            return True
        return sound(key) in self._sounds or same_family(key, self._families.get(root(key), ""))


def compare(question: str, lookups: Sequence[Lookup]) -> list[ClaimMatch]:
    """Match each claim to the sentences that were found for it."""
    pairs = [Pair(question, found[0].text if found else "", claim.hypothesis) for claim, _, found in lookups]
    return [_match(*lookup, relation) for lookup, relation in zip(lookups, relate_all(pairs), strict=True)]


def columns(matches: Sequence[ClaimMatch]) -> Iterator[Sequence[ValueMatch]]:
    """Yield what all samples say on each of a claim's values."""
    return zip(*(match.values for match in matches), strict=True)


def closest(matches: Sequence[ClaimMatch]) -> list[ClaimMatch]:
    """Return the few matches whose words come nearest to stating the claim, or to disputing it."""
    return sorted(matches, key=lambda f: -max(f.by_words.entailment, f.conflict))[:_CLOSEST]


def disputed(matches: Sequence[ClaimMatch]) -> float:
    """Return the share of matches that clearly say otherwise, which is the least that a claim scores.

    Labelled answers have too few errors that plain for a fit to give them their weight.
    """
    return SUREST * sum(m.conflict for m in matches if m.conflicts) / len(matches) if matches else 0.0


def _match(
    claim: Statement, source: SearchableText, found: Sequence[Sentence], by_words: Relation
) -> ClaimMatch:
    checkpoint()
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
