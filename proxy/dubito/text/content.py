"""What a reply says beyond its question, with the little grammar that comparing bags of terms needs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from dubito.text.claims import claim_spans, declines
from dubito.text.markdown import has_fence
from dubito.text.question import ParsedQuestion
from dubito.text.spelling import fold, initials, root, sound, stem
from dubito.text.terms import terms
from dubito.text.wordlists.forms import ALTERNATIVES, MONTHS
from dubito.text.words import NOT, YES, Term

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

_CLAUSE_BREAK = re.compile(
    r"[,;:!?\n()—。，、；！？]|\.\s|\b(?:but|and|while|although|because|aber|mais|pero)\b"
)
_NAME_JOINT = re.compile(r"\.? ?|-| (?:of|de|da|van|von|the) ")
_STANCE_END = re.compile(r"[*_]*\s*(?:$|[,.!;:—–\-。，、])")
_OPERATOR = re.compile(r"(?<=[\w)\]])( ?)([-+*/^<>]|[<>=!]=)\1(?=[\w(])")
# These bound the cost of comparing two texts.
_LONGEST_NAME = 6
_MOST_DENIALS = 32


class Content(Struct, frozen=True):
    """A reply's terms, in the form in which the lexical judge compares two replies."""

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


def read_content(text: str, question: ParsedQuestion) -> Content:
    """Return what `text` says as a reply to `question`."""
    text, refuses = _substance(text)
    found = terms(text)
    stance = _stance_of(text, found)
    content = found[1:] if stance else found
    denials, affirmed = _polarity_of(text, content)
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
    if operators := _operators_in(text):
        weights |= dict.fromkeys(operators, _WEIGHTS["word"])
        slots["operator"] = operators
    if stance:
        weights[stance], slots["stance"] = _DECISIVE, {stance}
    if pick is not None:
        weights[f"option {pick}"], slots["option"] = _DECISIVE, {f"option {pick}"}
    keys = frozenset(term.key for term in found).union(weights)
    keys = keys.union(*(_SENSES[key][1] for key in keys & _SENSES.keys()))
    names = list(names_in(text, content))
    compounds = _compounds_in(text, content)
    return Content(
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
        _actions_in(text, content),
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
    """Tell months and years from other numbers, since a value conflicts only with one of its sort."""
    return "month" if term.key in MONTHS else "year" if _YEAR.fullmatch(term.key) else "number"


def opposites_of(key: str) -> frozenset[str]:
    """Return the keys that exclude this one, as "larger" does "smaller"."""
    return _opposites(key) if key in _SENSES else frozenset()


@cache
def _opposites(key: str) -> frozenset[str]:
    group, synonyms = _SENSES[key]
    return frozenset(other for other, (its, _) in _SENSES.items() if its == group) - synonyms


def _slot(term: Term) -> str | None:
    if term.kind == "number":
        return sort_of_number(term)
    if term.key in _SENSES and (term.kind == "word" or term.start == 0):
        return _SENSES[term.key][0]
    return "name" if term.kind == "name" else None


def _operators_in(text: str) -> set[str]:
    """Return the operators of code and formulas, where "a + b" is not "a - b". Prose has none."""
    return {operator for _, operator in _OPERATOR.findall(text)} if "=" in text or "`" in text else set()


def _actions_in(text: str, found: Sequence[Term]) -> frozenset[tuple[str, str, str]]:
    """Who does what to whom, where one word stands between two names: "Spain beat Italy"."""
    return frozenset(
        (one.key, verb.key, other.key)
        for one, verb, other in zip(found, found[1:], found[2:], strict=False)
        if one.kind == other.kind == "name" and verb.kind == "word" and one.key != other.key
        if text[one.end : verb.start] == text[verb.end : other.start] == " "
    )


def _compounds_in(text: str, found: Sequence[Term]) -> dict[str, str]:
    return {
        part.key: stem(fold(text[one.start : one.end]) + other.key)
        for one, other in pairwise(found)
        if other.start == one.end + 1 and (text[one.end] == "-" or len(found) == 2)
        for part in (one, other)
        if part.kind != "number"
    }


def _stance_of(text: str, found: Sequence[Term]) -> str | None:
    """The yes or no that a reply opens with."""
    if found and found[0].key in (YES, NOT) and _STANCE_END.match(text, found[0].end):
        return found[0].key
    return None


def names_in(text: str, found: Sequence[Term]) -> Iterator[tuple[str, ...]]:
    """Yield the keys of each name, such as ("vincent", "gogh")."""
    name: list[Term] = []
    for term in found:
        if term.kind != "name":
            continue
        if name and (len(name) == _LONGEST_NAME or not _NAME_JOINT.fullmatch(text, name[-1].end, term.start)):
            yield tuple(part.key for part in name)
            name = []
        name.append(term)
    yield tuple(part.key for part in name)


def _polarity_of(text: str, found: Sequence[Term]) -> tuple[tuple[frozenset[str], ...], frozenset[str]]:
    """The keys under each negation, and the keys of the clauses that have none."""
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
    scopes = tuple(scope for denial in denials[:_MOST_DENIALS] if (scope := denial - affirmed))
    return scopes, frozenset(affirmed)


def _clauses(text: str, found: Sequence[Term]) -> Iterator[Sequence[Term]]:
    first = 0
    for n in range(1, len(found)):
        if _CLAUSE_BREAK.search(text, found[n - 1].end, found[n].start):
            yield found[first:n]
            first = n
    yield found[first:]
