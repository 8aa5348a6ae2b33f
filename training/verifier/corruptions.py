"""Make a supported claim wrong by one small edit. The labels hold by construction, with some noise."""

import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from training.verifier.example import Label, Labelled

from dubito.core.generation import Span
from dubito.text.terms import terms
from dubito.workers.verifier.encoding import ClaimText

Edit = tuple[Span, str]

# Any word of a group may replace another, so each occurs in right and in wrong claims.
_RIVALS = """
    increase decrease, increased decreased, increases decreases, increasing decreasing, rose fell,
    higher lower, highest lowest, high low, more less, most least, before after, above below, first last,
    maximum minimum, won lost, win lose, positive negative, accepted rejected, approved denied,
    confirmed denied, guilty innocent, open closed, always never, with without, inside outside, hot cold,
    larger smaller, largest smallest, large small, longer shorter, older younger, faster slower,
    early late, earlier later, legal illegal, safe unsafe, available unavailable, possible impossible,
    successful unsuccessful, likely unlikely, common rare, public private, praised criticized,
    supports opposes, supported opposed, include exclude, includes excludes, including excluding,
    add remove, added removed, required optional, friendly rude, excellent poor, best worst, good bad,
    better worse, indoor outdoor, clockwise counterclockwise, top bottom, upper lower, arrested released,
    killed injured, bought sold, agreed refused, improve worsen, reduce increase, prevent cause,
    north south east west, northern southern eastern western, morning evening, breakfast dinner,
    seconds minutes hours days weeks months years, minute hour day week month year, daily weekly monthly,
    million billion thousand, miles kilometers feet, inches centimeters feet, grams ounces pounds,
    teaspoon tablespoon cup, teaspoons tablespoons cups, Fahrenheit Celsius, dollars euros,
    mother father sister brother, son daughter, husband wife, men women, man woman,
    Monday Tuesday Wednesday Thursday Friday Saturday Sunday,
    January February March April June July August September October November December,
    two three four five six seven eight nine ten, second third fourth fifth
"""
_GROUPS = [group.split() for group in _RIVALS.split(",")]
_AUXILIARY = re.compile(r"\b(is|are|was|were|will|should|has been|have been|can)\b(?! not|n't|'t)")
_NEGATION = re.compile(
    r"(?<=\bis|\bdo) not\b|(?<=\bare|\bwas|\bhas|\bhad) not\b|(?<=\bwere|\bwill|\bhave) not\b|(?<=\bcan)not\b"
)
_NUMBER = re.compile(r"(?<![\w.,:])\d+(?:[.,]\d+)*(?![\w:])")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*")
_ABOUT_THE_SOURCE = re.compile(r"(?i)passage|article|summary|overview|provided|information|\bdata\b")


def corrupted(right: Labelled, passages: list[str], random: Random) -> Labelled | None:
    text, context = right.claim.text, " ".join(passages)
    known = {term.key for term in terms(context)}
    own = [term.key in known for term in terms(text)]
    # The opposite of a remark, or of a loose paraphrase, need not be wrong.
    if _ABOUT_THE_SOURCE.search(text) or sum(own) < max(4, 0.6 * len(own)):
        return None
    kinds = [
        list(_swaps(_NUMBER, text, context, random)),
        list(_swaps(_NAME, text, context, random)),
        list(_rivals(text, context, random)),
        [(Span(*found.span()), "") for found in _NEGATION.finditer(text)],
        list(_denials(text)) if random.random() < 0.4 else [],
    ]
    if not (kinds := [edits for edits in kinds if edits]):
        return None
    span, new = random.choice(random.choice(kinds))
    wrong = text[: span.start] + new + text[span.end :]
    marked = Span(span.start, span.start + len(new)) if new else Span(span.start - 2, span.start + 4)
    return replace(
        right, claim=ClaimText(wrong, right.claim.before), label=Label.CONTRADICTED, spans=(marked,)
    )


def _swaps(kind: re.Pattern[str], text: str, context: str, random: Random) -> Iterator[Edit]:
    """Another subject's number or name, so that overlap with the context gives nothing away."""
    theirs = sorted(set(kind.findall(context)))
    for found in kind.finditer(text):
        others = [other for other in theirs if not any(word in text for word in other.split())]
        if found[0][0].isdigit():
            others = [other for other in others if abs(len(other) - len(found[0])) <= 1]
        if found[0] in theirs and others:
            yield Span(*found.span()), random.choice(others)


def _rivals(text: str, context: str, random: Random) -> Iterator[Edit]:
    for found in re.finditer(r"[A-Za-z]+", text):
        others = [word for group in _GROUPS if found[0] in group for word in group if word not in text]
        if others and found[0] in context:
            yield Span(*found.span()), random.choice(others)


def _denials(text: str) -> Iterator[Edit]:
    if found := _AUXILIARY.search(text):
        verb, *rest = found[0].split()
        yield Span(*found.span()), "cannot" if verb == "can" else " ".join([verb, "not", *rest])
