"""Why a claim is doubtful, and which of its words the doubt is about."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.evidence import KeyWords
from dubito.core.finding import ClaimMatch
from dubito.core.generation import Span
from dubito.core.judging import Relation

_QUOTED_VALUE = 60
_QUOTED_SENTENCE = 200
# A rival in a sentence that shares less than this with the claim is about something else.
_RELATED = 0.45


class Reason(Struct, frozen=True):
    text: str
    focus: Span | None = None


def from_samples(text: str, findings: Sequence[ClaimMatch], relations: Sequence[Relation]) -> Reason | None:
    """`relations` says how each sample bears on the claim."""
    if not relations:
        return None
    count = len(findings)
    rivals = [f.rival for f in findings if f.rival and f.conflict >= _RELATED]
    missing = Counter(span for finding in findings for span in finding.missing)
    lacking = max(missing.values(), default=0)
    if rivals:
        ((focus, giving),) = Counter(rival.of for rival in rivals).most_common(1)
        ((rival, _),) = Counter(rival for rival in rivals if rival.of == focus).most_common(1)
        if 3 * giving >= count:
            verb = "gives" if giving == 1 else "give"
            example = _short(rival.text, _QUOTED_VALUE)
            return Reason(f"{_of(giving, count)} {verb} another {rival.sort}, such as {example}", focus)
    if 2 * lacking > count:
        focus = missing.most_common(1)[0][0]
        return Reason(
            f'"{_short(focus.of(text), _QUOTED_VALUE)}" is missing from {_of(lacking, count)}', focus
        )
    against = max(sum(r.contradicts for r in relations), sum(finding.conflicts for finding in findings))
    if 2 * against >= len(relations):
        return Reason(f"contradicted by {_of(against, len(relations))}")
    return Reason(f"supported by {_of(sum(relation.entails for relation in relations), len(relations))}")


def from_context(text: str, finding: ClaimMatch, is_contradicted: bool) -> Reason:
    if is_contradicted:
        focus = finding.rival.of if finding.rival else next(iter(finding.missing), None)
        return Reason(f'the context says "{_short(finding.quote, _QUOTED_SENTENCE)}"', focus)
    if finding.missing:
        focus = finding.missing[0]
        return Reason(f'the context does not mention "{_short(focus.of(text), _QUOTED_VALUE)}"', focus)
    return Reason("the context does not say this")


def from_tokens(text: str, key_words: KeyWords | None, is_only_evidence: bool) -> Reason | None:
    if key_words is None or not (is_only_evidence or key_words.nll > math.log(2)):
        return None
    weakest = key_words.weakest
    return Reason(f'the model was least sure of "{_short(weakest.of(text), _QUOTED_VALUE)}"', weakest)


def joined(reasons: Sequence[Reason | None]) -> Reason:
    """The first that names a focus gives it."""
    given = [reason for reason in reasons if reason]
    focus = next((reason.focus for reason in given if reason.focus), None)
    return Reason(
        "; ".join(reason.text for reason in given) or "its score is at or above the threshold", focus
    )


def _of(part: int, count: int) -> str:
    return f"{part} of {count} sample{'s' * (count != 1)}"


def _short(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
