"""What a reply says beyond its question, in the form in which two replies are compared."""

import re
from collections import Counter
from typing import Literal

from msgspec import Struct

from dubito.text.claims import claim_spans, declines
from dubito.text.folding import stem
from dubito.text.markdown import has_fence
from dubito.text.question import Question
from dubito.text.spelling import initials, root, sound
from dubito.text.structure import actions_in, compounds_in, names_in, operators_in, polarity_of, stance_of
from dubito.text.term import NOT, YES, Term
from dubito.text.terms import terms
from dubito.text.wordlists.forms import ALTERNATIVES, MONTHS

_WEIGHTS = {"word": 1.0, "negation": 1.0, "name": 2.0, "number": 3.0}
_DECISIVE = 6.0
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
    actions: frozenset[tuple[str, str, str]]
    refuses: bool
    repeated: frozenset[str]
    """The numbers that it says more than once."""
    echo: str | None
    """The question's own number, if that is the result: "The GCD of 12 and 6 is 6"."""


def read(text: str, question: Question) -> Reading:
    text, refuses = _substance(text)
    found = terms(text)
    stance = stance_of(text, found)
    content = found[1:] if stance else found
    denials, affirmed = polarity_of(text, content)
    pick = next(
        (question.options[t.key] for t in content if t.key in question.options and t.key in affirmed), None
    )
    added = [t for t in content if t.key not in question.given and t.key not in question.options]
    if not stance and question.polar and content and all(term.kind == "negation" for term in added):
        stance = NOT if added else YES  # It restates the question.
    numbers = Counter(term.key for term in content if term.kind == "number")
    repeated = frozenset(key for key, times in numbers.items() if times > 1)
    is_echo = repeated and not stance and all(t.kind == "word" for t in added) and content[-1].key in repeated
    if question.numbers > 1 and not stance and all(term.kind == "word" for term in added):
        # The answer may be one of the question's own numbers.
        added += [term for term in content if term.kind == "number" and term.key in question.given]
    if not added and not stance and pick is None:
        added = list(content)

    weights = {term.key: _WEIGHTS[term.kind] for term in added}
    slots: dict[str, set[str]] = {}
    for term in added:
        if term.key in affirmed and (slot := _slot(term)):
            slots.setdefault(slot, set()).add(term.key)
    if operators := operators_in(text):
        weights |= dict.fromkeys(operators, _WEIGHTS["word"])
        slots["operator"] = operators
    if stance:
        weights[stance], slots["stance"] = _DECISIVE, {stance}
    if pick is not None:
        weights[f"option {pick}"], slots["option"] = _DECISIVE, {f"option {pick}"}
    keys = frozenset(term.key for term in found).union(weights)
    keys = keys.union(*(_SENSES[key][1] for key in keys & _SENSES.keys()))
    names = list(names_in(text, content))
    compounds = compounds_in(text, content)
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
        actions_in(text, content),
        refuses,
        repeated,
        content[-1].key if is_echo else None,
    )


def _substance(text: str) -> tuple[str, bool]:
    """The text without the small talk around its claims, and whether it is a refusal."""
    claims = claim_spans(text)
    if not claims:
        return text, declines(text)
    # Code is no claim, but it is what a reply with code is about.
    return text if has_fence(text) else "\n".join(claim.of(text) for claim in claims), False


def sort_of_number(term: Term) -> Literal["month", "year", "number"]:
    return "month" if term.key in MONTHS else "year" if _YEAR.fullmatch(term.key) else "number"


def _slot(term: Term) -> str | None:
    if term.kind == "number":
        return sort_of_number(term)
    if term.key in _SENSES and (term.kind == "word" or term.start == 0):
        return _SENSES[term.key][0]
    return "name" if term.kind == "name" else None
