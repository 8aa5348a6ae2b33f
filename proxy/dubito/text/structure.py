"""The little grammar that a bag of terms needs: which terms belong together, and which are denied."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dubito.text.folding import fold, stem
from dubito.text.term import NOT, YES, Term

_CLAUSE_BREAK = re.compile(
    r"[,;:!?\n()—。，、；！？]|\.\s|\b(?:but|and|while|although|because|aber|mais|pero)\b"
)
_NAME_JOINT = re.compile(r"\.? ?|-| (?:of|de|da|van|von|the) ")
_STANCE_END = re.compile(r"[*_]*\s*(?:$|[,.!;:—–\-。，、])")
_OPERATOR = re.compile(r"(?<=[\w)\]])( ?)([-+*/^<>]|[<>=!]=)\1(?=[\w(])")
# These bound the cost of comparing two texts.
_LONGEST_NAME = 6
_MOST_DENIALS = 32


def operators_in(text: str) -> set[str]:
    """In code and formulas, "a + b" is not "a - b". In prose the same signs are punctuation."""
    return {operator for _, operator in _OPERATOR.findall(text)} if "=" in text or "`" in text else set()


def actions_in(text: str, found: Sequence[Term]) -> frozenset[tuple[str, str, str]]:
    """Who does what to whom, where one word stands between two names: "Spain beat Italy"."""
    return frozenset(
        (one.key, verb.key, other.key)
        for one, verb, other in zip(found, found[1:], found[2:], strict=False)
        if one.kind == other.kind == "name" and verb.kind == "word" and one.key != other.key
        if text[one.end : verb.start] == text[verb.end : other.start] == " "
    )


def compounds_in(text: str, found: Sequence[Term]) -> dict[str, str]:
    return {
        part.key: stem(fold(text[one.start : one.end]) + other.key)
        for one, other in pairwise(found)
        if other.start == one.end + 1 and (text[one.end] == "-" or len(found) == 2)
        for part in (one, other)
        if part.kind != "number"
    }


def stance_of(text: str, found: Sequence[Term]) -> str | None:
    """The yes or no that a reply opens with."""
    if found and found[0].key in (YES, NOT) and _STANCE_END.match(text, found[0].end):
        return found[0].key
    return None


def names_in(text: str, found: Sequence[Term]) -> Iterator[tuple[str, ...]]:
    name: list[Term] = []
    for term in found:
        if term.kind != "name":
            continue
        if name and (len(name) == _LONGEST_NAME or not _NAME_JOINT.fullmatch(text, name[-1].end, term.start)):
            yield tuple(part.key for part in name)
            name = []
        name.append(term)
    yield tuple(part.key for part in name)


def polarity_of(text: str, found: Sequence[Term]) -> tuple[tuple[frozenset[str], ...], frozenset[str]]:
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
    return tuple(scope for denial in denials[:_MOST_DENIALS] if (scope := denial - affirmed)), frozenset(
        affirmed
    )


def _clauses(text: str, found: Sequence[Term]) -> Iterator[Sequence[Term]]:
    first = 0
    for n in range(1, len(found)):
        if _CLAUSE_BREAK.search(text, found[n - 1].end, found[n].start):
            yield found[first:n]
            first = n
    yield found[first:]
