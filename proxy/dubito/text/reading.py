"""What a reply says beyond its question, in the form in which two replies are compared."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from dubito.text.claims import claim_spans, declines
from dubito.text.folding import fold, stem
from dubito.text.question import Question
from dubito.text.spelling import initials, root, sound
from dubito.text.term import NOT, YES, Term
from dubito.text.terms import terms
from dubito.text.wordlists.forms import ALTERNATIVES, MONTHS

_WEIGHTS = {"word": 1.0, "negation": 1.0, "name": 2.0, "number": 3.0}
_DECISIVE = 6.0
_CLAUSE_BREAK = re.compile(
    r"[,;:!?\n()—。，、；！？]|\.\s|\b(?:but|and|while|although|because|aber|mais|pero)\b"
)
_NAME_JOINT = re.compile(r"\.? ?|-| (?:of|de|da|van|von|the) ")
_STANCE_END = re.compile(r"[*_]*\s*(?:$|[,.!;:—–\-。，、])")
_YEAR = re.compile(r"(?:1\d|20)\d\ds?")

# For each word that has opposites: its group, and the keys that mean the same as it does.
_SENSES = {
    key: (group, synonyms)
    for group in ALTERNATIVES
    for synonyms in (frozenset(map(stem, alternative.split())) for alternative in group.split(","))
    for key in synonyms
}


class Reading(Struct, frozen=True):
    weights: dict[str, float]
    """The keys that the reply adds to the question."""
    keys: frozenset[str]
    slots: dict[str, frozenset[str]]
    """The added keys that exclude others of their sort, such as years, names or units of length."""
    names: dict[str, tuple[str, ...]]
    """For each word of a name, the whole name."""
    acronyms: frozenset[str]
    sounds: frozenset[str]
    compounds: dict[str, str]
    """For each of two neighbouring words, the two as one: "Spider-Man" is also written "Spiderman"."""
    roots: dict[str, str]
    denials: tuple[frozenset[str], ...]
    """The keys under each negation."""
    affirmed: frozenset[str]
    """The keys of the clauses that have no negation."""
    refuses: bool


def read(text: str, question: Question) -> Reading:
    text, refuses = _substance(text)
    found = terms(text)
    stance = _stance(text, found)
    content = found[1:] if stance else found
    added = [t for t in content if t.key not in question.given and t.key not in question.options]
    denials, affirmed = _polarity(text, content)
    pick = next(
        (question.options[t.key] for t in content if t.key in question.options and t.key in affirmed), None
    )
    if not stance and question.polar and all(term.kind == "negation" for term in added) and content:
        stance = NOT if added else YES
    if question.numbers > 1 and not stance and all(term.kind == "word" for term in added):
        added += [term for term in content if term.kind == "number" and term.key in question.given]
    if not added and not stance and pick is None:
        added = list(content)

    weights = {term.key: _WEIGHTS[term.kind] for term in added}
    slots: dict[str, set[str]] = {}
    for term in added:
        if slot := _slot(term):
            slots.setdefault(slot, set()).add(term.key)
    if stance:
        weights[stance], slots["stance"] = _DECISIVE, {stance}
    if pick is not None:
        weights[f"option {pick}"], slots["option"] = _DECISIVE, {f"option {pick}"}
    keys = frozenset(term.key for term in found).union(weights)
    keys = keys.union(*(_SENSES[key][1] for key in keys & _SENSES.keys()))
    names = list(_names(text, content))
    compounds = _compounds(text, content)
    return Reading(
        weights,
        keys,
        {slot: frozenset(members) for slot, members in slots.items()},
        {key: name for name in names for key in name},
        frozenset(initials(part) for name in names for part in (name, name[:-1]) if len(part) > 1),
        frozenset(map(sound, [*keys, *compounds.values()])),
        compounds,
        {root(term.key): term.key for term in content if term.kind != "number"},
        denials,
        affirmed,
        refuses,
    )


def _substance(text: str) -> tuple[str, bool]:
    """The text without the small talk around its claims, and whether it is a refusal."""
    claims = claim_spans(text)
    if not claims:
        return text, declines(text)
    # Code is no claim, but it is what a reply with code is about.
    return text if "```" in text else "\n".join(claim.of(text) for claim in claims), False


def _slot(term: Term) -> str | None:
    if term.kind == "number":
        return "month" if term.key in MONTHS else "year" if _YEAR.fullmatch(term.key) else "number"
    if term.key in _SENSES and (term.kind == "word" or term.start == 0):
        return _SENSES[term.key][0]
    return "name" if term.kind == "name" else None


def _compounds(text: str, found: Sequence[Term]) -> dict[str, str]:
    return {
        part.key: stem(fold(text[one.start : one.end]) + other.key)
        for one, other in pairwise(found)
        if other.start == one.end + 1 and (text[one.end] == "-" or len(found) == 2)
        for part in (one, other)
        if part.kind != "number"
    }


def _stance(text: str, found: Sequence[Term]) -> str | None:
    """The yes or no that a reply opens with."""
    if found and found[0].key in (YES, NOT) and _STANCE_END.match(text, found[0].end):
        return found[0].key
    return None


def _names(text: str, found: Sequence[Term]) -> Iterator[tuple[str, ...]]:
    name: list[Term] = []
    for term in found:
        if term.kind != "name":
            continue
        if name and (len(name) == 6 or not _NAME_JOINT.fullmatch(text, name[-1].end, term.start)):
            yield tuple(part.key for part in name)
            name = []
        name.append(term)
    yield tuple(part.key for part in name)


def _polarity(text: str, found: Sequence[Term]) -> tuple[tuple[frozenset[str], ...], frozenset[str]]:
    if all(term.kind != "negation" for term in found):
        return (), frozenset(term.key for term in found)
    denials: list[frozenset[str]] = []
    affirmed: set[str] = set()
    for clause in _clauses(text, found):
        keys = [term.key for term in clause]
        if NOT not in keys:
            affirmed.update(keys)
            continue
        # Korean, Japanese and often German negate what came before.
        at = keys.index(NOT)
        denials.append(frozenset(keys[at + 1 :] or keys[:at]) - {NOT})
    return tuple(scope for denial in denials[:32] if (scope := denial - affirmed)), frozenset(affirmed)


def _clauses(text: str, found: Sequence[Term]) -> Iterator[Sequence[Term]]:
    first = 0
    for n in range(1, len(found)):
        if _CLAUSE_BREAK.search(text, found[n - 1].end, found[n].start):
            yield found[first:n]
            first = n
    yield found[first:]
