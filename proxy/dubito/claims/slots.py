"""A sentence's names and figures, each in its slot.

A slot is a value's place in its statement, as in "born in ___". It is known by the words around it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from dubito.claims.lookup import agrees
from dubito.claims.statement import is_name, may_be_german
from dubito.core.generation import Span
from dubito.text.figures import Figure, figures
from dubito.text.language import is_english_word
from dubito.text.spelling import sound
from dubito.text.terms import Term

REACH = 3
"""How many words on each side make a slot."""
_MOST_VALUES = 24
_NEARBY = 60
_TOKEN = re.compile(r"\w+|[,:;()%]")
_NAME_JOINT = re.compile(r"\.? ?|[-'’]|['’]s | (?:of|de|da|van|von|the|of the|a) ")
_IN_A_LIST = re.compile(r"[\s*\"”“']*(?:,? (?:and|or|&)|,|/)[\s*\"”“']*(?:the )?")
_IN_A_RANGE = re.compile(r" ?(?:[-–—]|to) ?")
_EXAMPLES = re.compile(r"(?i)\b(?:such as|like|including|includes?|e\.g\.|for (?:example|instance))\b")
_OF_A_PLACE = re.compile(r"(\w{4,}?)(?:i?an|ese|ish)")
_JARGON = re.compile(r"[A-Z]{2,4}s?|[a-z]\w*|\d")
_STEM_LETTERS = 5


class Value(Struct, frozen=True, gc=False):
    """A name or a figure, with the words around it."""

    text: str
    span: Span
    """In its sentence."""
    terms: tuple[Term, ...]
    keys: frozenset[str]
    figure: Figure | None
    before: tuple[str, ...]
    """The nearest words and marks, function words too, from the value outwards."""
    after: tuple[str, ...]
    near: frozenset[str]
    """The keys of the nearest terms."""
    is_listed: bool
    """It is one of several, or an example, so that another may be as true."""
    is_plain: bool
    """It may be mere wording: common words with capitals, or a small number in letters."""
    is_opening: bool
    """It is one word, which may owe its capital to the start of the sentence."""
    up_to: Figure | None
    """The other end, if it opens a range."""

    @property
    def is_adjective(self) -> bool:
        """Whether it looks like "Mexican" or "Swedish"."""
        return _OF_A_PLACE.fullmatch(self.text) is not None

    @property
    def sort(self) -> str:
        """What a reason calls it."""
        kind = self.figure.kind if self.figure else "name"
        return "number" if kind in ("amount", "code") else kind


def values_in(text: str, found: Sequence[Term]) -> list[Value]:
    """Return the names and figures of a sentence with these terms."""
    read = figures(text, found)[:_MOST_VALUES] if any(term.kind == "number" for term in found) else []
    free = [term for term in found if not any(f.span.start <= term.start < f.span.end for f in read)]
    parts: list[tuple[Span, Figure | None]] = [(span, None) for span in _names(text, free)]
    parts = sorted([*parts, *((figure.span, figure) for figure in read)], key=lambda part: part[0])
    listed, up_to = set[Span](), dict[Span, Figure]()
    for (span, figure), (following, other) in pairwise(parts[:_MOST_VALUES]):
        if (figure and figure.kind) == (other and other.kind):
            if _IN_A_LIST.fullmatch(text, span.end, following.start):
                listed |= {span, following}
            elif other and _IN_A_RANGE.fullmatch(text, span.end, following.start):
                up_to[span] = other
    values, is_german = [], bool(parts) and may_be_german(text)
    for span, figure in parts[:_MOST_VALUES]:
        if not (inside := [at for at, term in enumerate(found) if span.start <= term.start < span.end]):
            continue
        first, end = inside[0], inside[-1] + 1
        own, start = tuple(found[first:end]), max(0, span.start - _NEARBY)
        values.append(
            Value(
                text=span.of(text),
                span=span,
                terms=own,
                keys=frozenset(term.key for term in own),
                figure=figure,
                before=_words(text[start : span.start])[::-1][:REACH],
                after=_words(text[span.end : span.end + _NEARBY])[:REACH],
                near=frozenset(t.key for t in (*found[max(0, first - REACH) : first], *found[end:][:REACH])),
                is_listed=span in listed or bool(_EXAMPLES.search(text, start + _NEARBY // 2, span.start)),
                is_plain=figure.is_spelt
                if figure
                else (is_german and len(own) == 1) or all(_is_common(text[t.start : t.end]) for t in own),
                is_opening=not figure and len(own) == 1 and not is_name(text, own[0]),
                up_to=up_to.get(span),
            )
        )
    return values


def is_jargon(name: str) -> bool:
    """Whether it is an abbreviation such as CPU, an identifier or a lone digit, and so mostly wording."""
    return _JARGON.fullmatch(name) is not None


def is_same(one: Value, other: Value) -> bool:
    """Whether two values are one, but for rounding, units, spelling or a part of a name."""
    a, b = one.figure, other.figure
    if a and b:
        is_within = other.up_to and competes(one, other) and b.value < a.value < other.up_to.value
        return agrees(a, b) or agrees(b, a) or bool(is_within and not one.up_to and a.kind == "amount")
    if a or b:
        return False
    if _is_adjective_of(one.text, other.text) or _is_adjective_of(other.text, one.text):
        return True
    ours, theirs = ({sound(key) for key in value.keys} for value in (one, other))
    initials = {"".join(t.key[0] for t in value.terms) for value in (one, other) if len(value.terms) > 1}
    return ours <= theirs or theirs <= ours or not initials.isdisjoint(one.keys ^ other.keys)


def competes(one: Value, other: Value) -> bool:
    """Whether two values are of one sort, so that either could stand in the other's slot."""
    a, b = one.figure, other.figure
    if a is None or b is None:
        return a is b
    return a.kind == b.kind and (a.dimension == b.dimension or not (a.unit and b.unit))


def _names(text: str, found: Sequence[Term]) -> Iterator[Span]:
    """Each run of capitalised words, with the numbers that are part of one, as in COVID-19."""
    run: Span | None = None
    for term in found:
        if term.kind not in ("name", "number"):
            continue
        if run and _NAME_JOINT.fullmatch(text, run.end, term.start):
            run = Span(run.start, term.end)
            continue
        if run:
            yield run
        run = Span(term.start, term.end)
    if run:
        yield run


def _is_adjective_of(adjective: str, place: str) -> bool:
    """As Mexican is of Mexico."""
    found = _OF_A_PLACE.fullmatch(adjective)
    return bool(found and place.startswith(found[1]) and len(place) <= len(found[1]) + 2)


def _is_common(word: str) -> bool:
    return len(word) == 1 or is_english_word(word)


def _words(text: str) -> tuple[str, ...]:
    return tuple(word[:_STEM_LETTERS] for word in _TOKEN.findall(text.lower()))
