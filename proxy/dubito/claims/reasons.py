"""Why a claim is doubtful, and which of its words the doubt is about."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from dubito.claims.matching import ClaimMatch
from dubito.claims.verifier import Verification
from dubito.core.evidence import KeyWords
from dubito.core.generation import Span
from dubito.core.judging import Relation
from dubito.text.excerpts import shortened

_QUOTED_VALUE = 60
_QUOTED_SENTENCE = 200
# A rival in a sentence that shares less than this with the claim is about something else.
_RELATED = 0.45


class Reason(Struct, frozen=True):
    """A sentence for people, and the words of the answer that it is about."""

    text: str
    focus: Span | None = None


def from_samples(text: str, matches: Sequence[ClaimMatch], relations: Sequence[Relation]) -> Reason | None:
    """Say what the samples have against a claim. `relations` says how each bears on it."""
    if not relations:
        return None
    count = len(matches)
    rivals = [f.rival for f in matches if f.rival and f.conflict >= _RELATED]
    missing = Counter(span for match in matches for span in match.missing)
    lacking = max(missing.values(), default=0)
    if rivals:
        ((focus, giving),) = Counter(rival.of for rival in rivals).most_common(1)
        ((rival, _),) = Counter(rival for rival in rivals if rival.of == focus).most_common(1)
        if 3 * giving >= count:
            verb = "gives" if giving == 1 else "give"
            example = shortened(rival.text, _QUOTED_VALUE)
            return Reason(f"{_of(giving, count)} {verb} another {rival.sort}, such as {example}", focus)
    if 2 * lacking > count:
        focus = missing.most_common(1)[0][0]
        return Reason(
            f'"{shortened(focus.of(text), _QUOTED_VALUE)}" is missing from {_of(lacking, count)}', focus
        )
    against = max(sum(r.contradicts for r in relations), sum(match.conflicts for match in matches))
    if 2 * against >= len(relations):
        return Reason(f"contradicted by {_of(against, len(relations))}")
    return Reason(f"supported by {_of(sum(relation.entails for relation in relations), len(relations))}")


def from_context(text: str, found: Verification) -> Reason | None:
    """Say what the context has against a claim."""
    if found.support == "supported":
        return None
    if found.reason:
        return Reason(found.reason, found.span)
    if found.support == "contradicted":
        return Reason(f'the context says "{shortened(found.quote or "", _QUOTED_SENTENCE)}"', found.span)
    if span := found.span:
        return Reason(f'the context does not mention "{shortened(span.of(text), _QUOTED_VALUE)}"', span)
    return Reason("the context does not say this")


def from_tokens(text: str, key_words: KeyWords | None, is_only_evidence: bool) -> Reason | None:
    """Name the word that the model was least sure of, if that tells anything."""
    if key_words is None or not (is_only_evidence or key_words.nll > math.log(2)):
        return None
    weakest = key_words.weakest
    return Reason(f'the model was least sure of "{shortened(weakest.of(text), _QUOTED_VALUE)}"', weakest)


def joined(reasons: Sequence[Reason | None]) -> Reason:
    """Join reasons into one. The first that names a focus gives it."""
    given = [reason for reason in reasons if reason]
    focus = next((reason.focus for reason in given if reason.focus), None)
    return Reason(
        "; ".join(reason.text for reason in given) or "its score is at or above the threshold", focus
    )


def _of(part: int, count: int) -> str:
    return f"{part} of {count} sample{'s' * (count != 1)}"
