"""Split a sentence into atomic facts as a model proposes, and check that the proposal keeps them all."""

import re
from collections.abc import Sequence, Set

from msgspec import Struct

from dubito.core.generation import Span
from dubito.text.sentences import end_of_match
from dubito.text.terms import terms
from dubito.text.words import NOT

_CLOSING = re.compile(r"[,;:.!?)\]*_\"'”’，、；：。）」]*")
_SPACE = re.compile(r"\s*")
# A subject alone, such as "The hotel", would be found anywhere.
_LEAST_TERMS = 2


class Atom(Struct, frozen=True):
    """One fact: its span, and what the span says as a sentence that stands alone."""

    span: Span
    statement: str


def atoms_of(
    text: str, sentence: Span, proposed: Sequence[tuple[str, str]], known: Set[str]
) -> list[Atom] | None:
    """Atoms that cover all of the sentence, or None if the proposal would lose or change any of it.

    `proposed` holds a quote and its statement for each. `known` holds the keys that a statement may use.
    """
    spans = _cut(text, sentence, [quote for quote, _ in proposed])
    if spans is None:
        return None
    found = terms(sentence.of(text))
    own = [
        [t for t in found if span.start <= sentence.start + t.start and sentence.start + t.end <= span.end]
        for span in spans
    ]
    if not all(own) or sum(map(len, own)) < len(found):  # A cut went through a word or a number.
        return None
    # A negation from another sentence would turn this one round.
    allowed = {*(known - {NOT}), *(term.key for term in found)}
    atoms = []
    for span, kept, (_, statement) in zip(spans, own, proposed, strict=True):
        stated = terms(statement)
        is_whole = {term.key for term in kept} <= {term.key for term in stated}
        invents = any(term.kind != "word" and term.key not in allowed for term in stated)
        if not is_whole or invents or len(stated) < _LEAST_TERMS:
            return None
        atoms.append(Atom(span, " ".join(statement.split())))
    return atoms


def _cut(text: str, sentence: Span, quotes: Sequence[str]) -> list[Span] | None:
    """Return a span for each quote. Words between two go with the second, and the rest with the last."""
    spans, start = [], sentence.start
    for quote in map(str.strip, quotes):
        if not quote or (at := text.find(quote, start, sentence.end)) < 0:
            return None
        end = end_of_match(_CLOSING, text, at + len(quote), sentence.end)
        spans.append(Span(start, end))
        start = end_of_match(_SPACE, text, end, sentence.end)
    return [*spans[:-1], Span(spans[-1].start, sentence.end)] if spans else None
