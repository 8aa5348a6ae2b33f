"""Find where a sentence says what a claim says, but with another name, date or number, or the other way."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

from dubito.claims.statement import Statement, is_name
from dubito.core.generation import Span
from dubito.text.content import sort_of_number
from dubito.text.search import Sentence
from dubito.text.spelling import root, same_family, sound, stem
from dubito.text.wordlists.forms import ALTERNATIVES
from dubito.text.words import NOT, Term

ValueKind = Literal["year", "month", "number", "name", "word"]
LIKELY_RIVAL = 0.4
"""From this sureness on, a sample's value is called a rival."""

_FIRST_UNCASED_SCRIPT = "\u0590"
# What follows the first word of a sentence when that is a name, and not just any word with a capital.
_AFTER_A_SUBJECT = re.compile(
    r"\W*\Z|['’]s | (?:[A-Z]|(?:is|was|has|had|won|wrote|\w+ed|ist|war|hat|est|es|fue|è)\b)"
)
_IMPLIED_DENIAL = re.compile(
    r"(?i)\b(?:avoid|prohibit|prevent|refus|fail|lack|unable|instead|rather|den[yi]|doubt|un\w{4})"
)
_REFERS_BACK = re.compile(r"(?i)\b(?:s?he|it|they|his|her|its|their|this|that|again|also)\b")
# A sentence has room for several names, and another word may be a synonym.
_EXCLUSION: dict[ValueKind, float] = {"year": 1.0, "month": 1.0, "number": 1.0, "name": 0.9, "word": 0.8}
# For each word that has opposites, such as "rose" or "miles": its group, and its sense in the group.
_SENSES = {
    stem(word): (group, sense)
    for group in ALTERNATIVES
    for sense in group.split(",")
    for word in sense.split()
}
_NEIGHBOURS = 2
_MOST_VALUES = 16


class ConflictingValue(Struct, frozen=True, gc=False):
    """Another value in the place of one of the claim's."""

    of: Span
    """The claim's value, in the served text."""
    sort: str
    text: str


class ValueMatch(Struct, frozen=True, gc=False):
    """What one sample says on one of a claim's names and figures."""

    of: Span
    """The claim's value, in the served text."""
    sort: str
    is_firm: bool
    """It is surely a name or a figure, and not one that the request gave."""
    is_listed: bool
    lacking: float
    """The share of it that is nowhere in the sample."""
    rival: str = ""
    """The sample's value that most likely fills the same slot."""
    rival_keys: frozenset[str] = frozenset()
    sureness: float = 0.0
    """The probability that it does."""
    repeated: float = 0.0
    """The share of all samples that have the rival anywhere."""


class _Value(Struct, frozen=True):
    sort: ValueKind
    span: Span
    keys: tuple[str, ...]
    neighbours: frozenset[str]


def find_conflict(claim: Statement, found: Sequence[Sentence]) -> tuple[float, ConflictingValue | None]:
    """Return how surely the best of the sentences conflicts with the claim, and its other value, if any."""
    if not found:
        return 0.0, None
    sureness, rival = _rival(claim, found[0], _stated(claim, found))
    denial = _denial(claim, found[0])
    if rival is None:
        return denial, None
    # "Not in 1914" is no evidence against 1912, nor is 1912 against "not in 1914".
    return (0.0, None) if denial else (sureness, rival)


def _stated(claim: Statement, found: Sequence[Sentence]) -> frozenset[str]:
    """A claim may join several sentences, but "The bridge opened in 1914" is no support for the hotel."""
    best, keys = found[0], frozenset(term.key for term in claim.terms)
    if any(term.kind != "number" and term.key not in best.keys for term in claim.terms):
        return best.keys.union(*(sentence.keys for sentence in found))
    subjects = keys | best.keys
    continuing = (s for s in found if s.terms and (s.terms[0].key in subjects or _REFERS_BACK.search(s.text)))
    return best.keys.union(*(sentence.keys for sentence in continuing))


def _rival(
    claim: Statement, quote: Sentence, stated: Container[str]
) -> tuple[float, ConflictingValue | None]:
    """How sure the surest rival is, and which. A value whose key is in `stated` has none."""
    own = list(islice(_values(claim.text, claim.terms, stated), _MOST_VALUES))
    theirs = list(_values(quote.text, quote.terms, {term.key for term in claim.terms})) if own else []
    surest, rival = 0.0, None
    new = {term.key for term in claim.new}
    gives_a_number = any(term.kind == "number" for term in claim.new)
    for value in own:
        # In "A $30 order costs $5", the amount that the user asked about is no claim.
        if value.sort == "number" and gives_a_number and new.isdisjoint(value.keys):
            continue
        # Every sentence on the subject has the question's words, so they count only if there are no others.
        rest, whole = (
            [t.key for t in found if t.key not in value.keys] for found in (claim.new, claim.terms)
        )
        rest = rest or whole
        rivals = [
            other
            for other in theirs
            if _compete(value, other)
            and (other.neighbours & value.neighbours or not rest or _is_all_of(other, quote))
        ]
        sureness = _EXCLUSION[value.sort] * (sum(key in quote.keys for key in rest) + 1) / (len(rest) + 1)
        if rivals and sureness > surest and not any(_are_one_name(value, other) for other in rivals):
            nearest = max(rivals, key=lambda other: len(other.neighbours & value.neighbours))
            surest, rival = (
                sureness,
                ConflictingValue(claim.place(value.span), value.sort, nearest.span.of(quote.text)),
            )
    return surest, rival


def _denial(claim: Statement, quote: Sentence) -> float:
    """How surely one of the two denies what the other says in the same words."""
    keys = frozenset(term.key for term in claim.terms)
    if (NOT in keys) == (NOT in quote.keys):
        return 0.0
    denying, affirming = (claim, quote) if NOT in keys else (quote, claim)
    # "Can be refunded" is denied by "is not refundable".
    forms = {root(key): key for key in quote.keys}
    shared = {key for key in keys if key in quote.keys or same_family(key, forms.get(root(key), ""))}
    denied = _denied(denying.text, denying.terms)
    if not any(key in denied or (NOT not in keys and forms.get(root(key)) in denied) for key in shared):
        return 0.0
    return 0.0 if _IMPLIED_DENIAL.search(affirming.text) else len(shared) / len(keys - {NOT})


def _denied(text: str, found: Sequence[Term]) -> set[str]:
    """The term after each negation, or the one before it where a language negates at the end."""
    keys = [term.key for term in found]
    denied = {
        keys[at + 1 if at + 1 < len(keys) else at - 1]
        for at, term in enumerate(found)
        if term.key == NOT and text[term.start : term.end].lower() != "without"
    }
    # One that comes twice is affirmed as well.
    return {key for key in denied if keys.count(key) == 1}


def _values(text: str, found: Sequence[Term], known: Container[str]) -> Iterator[_Value]:
    """Each run of unknown terms of one sort, such as the words of a name, with the known terms around it."""
    sorts = [None if term.key in known else _sort(text, term) for term in found]
    first = 0
    for end, sort in enumerate(sorts, start=1):
        if end < len(found) and sorts[end] == sort and found[end].start <= found[end - 1].end + 1:
            continue
        if sort:
            around = (*found[max(0, first - _NEIGHBOURS) : first], *found[end : end + _NEIGHBOURS])
            yield _Value(
                sort,
                Span(found[first].start, found[end - 1].end),
                tuple(term.key for term in found[first:end]),
                frozenset(term.key for term in around if term.key in known),
            )
        first = end


def _sort(text: str, term: Term) -> ValueKind | None:
    if term.kind == "number":
        return sort_of_number(term)
    if term.kind == "name":
        return "name" if is_name(text, term) or _AFTER_A_SUBJECT.match(text, term.end) else None
    # Without capitals, any word may be a name.
    is_uncased = term.kind == "word" and text[term.start] >= _FIRST_UNCASED_SCRIPT
    return "word" if is_uncased or term.key in _SENSES else None


def _is_all_of(value: _Value, quote: Sentence) -> bool:
    return len(value.keys) == len(quote.terms)


def _compete(one: _Value, other: _Value) -> bool:
    senses = _SENSES.get(one.keys[0]), _SENSES.get(other.keys[0])
    if one.sort == other.sort == "word" and senses[0] and senses[1]:
        return senses[0][0] == senses[1][0] and senses[0] != senses[1]
    return one.sort == other.sort and (one.sort != "word" or not any(senses))


def _are_one_name(one: _Value, other: _Value) -> bool:
    """Spelt in two ways, cut short or given by its initials."""
    if one.sort != "name":
        return False
    short, long = sorted(("".join(one.keys), "".join(other.keys)), key=len)
    initials = {"".join(key[0] for key in value.keys) for value in (one, other)}
    is_cut = long.startswith(short) and (len(short) <= 4 or len(long) - len(short) <= 2)
    return is_cut or sound(short) == sound(long) or short in initials
