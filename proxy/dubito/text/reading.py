"""What a reply says beyond its question, in the form in which two replies are compared."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from dubito.text.claims import claim_spans, declines
from dubito.text.question import Question
from dubito.text.spelling import initials, root, sound
from dubito.text.term import NOT, YES, Term
from dubito.text.terms import terms
from dubito.text.wordlists.forms import MONTHS

_WEIGHTS = {"word": 1.0, "negation": 1.0, "name": 2.0, "number": 3.0}
_DECISIVE = 6.0
_CLAUSE_BREAK = re.compile(
    r"[,;:!?\n()—。，、；！？]|\.\s|\b(?:but|and|while|although|because|aber|mais|pero)\b"
)
_NAME_JOINT = re.compile(r"\.? ?|-| (?:of|de|da|van|von|the) ")
_STANCE_END = re.compile(r"[*_]*\s*(?:$|[,.!;:—–\-。，、])")
_YEAR = re.compile(r"(?:1\d|20)\d\ds?")


class Reading(Struct, frozen=True):
    weights: dict[str, float]
    """The keys that the reply adds to the question."""
    keys: frozenset[str]
    slots: dict[str, frozenset[str]]
    """The added keys that exclude others of their sort: years, months, numbers, names, options, yes and no."""
    names: dict[str, tuple[str, ...]]
    """For each word of a name, the whole name."""
    acronyms: frozenset[str]
    sounds: frozenset[str]
    roots: dict[str, str]
    denials: tuple[frozenset[str], ...]
    """The keys under each negation."""
    affirmed: frozenset[str]
    """The keys of the clauses that have no negation."""
    refuses: bool


def read(text: str, question: Question) -> Reading:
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
        if term.kind in ("name", "number"):
            slots.setdefault(_slot(term), set()).add(term.key)
    if stance:
        weights[stance], slots["stance"] = _DECISIVE, {stance}
    if pick is not None:
        weights[f"option {pick}"], slots["option"] = _DECISIVE, {f"option {pick}"}
    keys = frozenset(term.key for term in found).union(weights)
    names = list(_names(text, content))
    return Reading(
        weights,
        keys,
        {slot: frozenset(members) for slot, members in slots.items()},
        {key: name for name in names for key in name},
        frozenset(initials(name) for name in names if len(name) > 1),
        frozenset(map(sound, keys)),
        {root(term.key): term.key for term in content if term.kind != "number"},
        denials,
        affirmed,
        declines(text) and not claim_spans(text),
    )


def _slot(term: Term) -> str:
    if term.kind == "name":
        return "name"
    return "month" if term.key in MONTHS else "year" if _YEAR.fullmatch(term.key) else "number"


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
