"""The normalised match: whether an answer gives one of the gold answers."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from dubito.text.conclusion import conclusion
from dubito.text.folding import normalised
from dubito.text.labels import label_in
from dubito.text.term import NOT, YES
from dubito.text.terms import terms


def matches(answer: str, gold: Iterable[str], labels: Sequence[str] = ()) -> bool:
    """Case, accents, punctuation, articles, inflection and the spelling of numbers do not count.

    Worked reasoning is matched by its result, as the right number often turns up on the way to a wrong one.
    """
    if labels:
        return label_in(answer, labels) in {label_in(accepted, labels) for accepted in gold} - {None}
    result = conclusion(answer)
    stated = result.of(answer) if result else answer
    words, whole = _keys(stated), normalised(stated)
    return any(normalised(accepted) == whole or _gives(words, _keys(accepted)) for accepted in gold)


def _keys(text: str) -> list[str]:
    """A word that is denied, as in "not Paris" but not in "No, Paris", is another word than the plain one."""
    found = terms(text)
    denied = {
        term
        for before, term in pairwise(found)
        if before.key == NOT and text[before.end : term.start].isspace()
    }
    return [f"{NOT} {term.key}" if term in denied else term.key for term in found]


def _gives(words: Sequence[str], gold: Sequence[str]) -> bool:
    if gold in ([YES], [NOT]):  # "Yes, it is not far" does not say no.
        return words[:1] == gold
    # Room for a middle name, or for "4 July" against "July 4", but not for words from all over a passage.
    width, wanted = len(gold) + 1, set(gold)
    return any(
        word in wanted and wanted <= set(words[start : start + width]) for start, word in enumerate(words)
    )
