"""Why a claim is doubtful, and which of its words the doubt is about."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from dubito.claims.conflicts import LIKELY_RIVAL, ValueMatch
from dubito.claims.dissent import most_disputed
from dubito.claims.matching import ClaimMatch, columns
from dubito.claims.verifier import Verification
from dubito.core.evidence import Backing, KeyWords, TokenDoubt
from dubito.core.generation import Span
from dubito.core.judging import Relation
from dubito.text.excerpts import shortened

_QUOTED_VALUE = 60
_QUOTED_ANSWER = 120
_QUOTED_SENTENCE = 200
# A rival in a sentence that shares less than this with the claim is about something else.
_RELATED = 0.45


class Reason(Struct, frozen=True):
    """A sentence for people, and the words of the answer that it is about."""

    text: str
    focus: Span | None = None


def against_claim(text: str, matches: Sequence[ClaimMatch], is_disputed: bool) -> list[Reason | None]:
    """Say how the samples dispute a claim, or else what they lack of it."""
    return [(_dispute(matches) if is_disputed else None) or _lack(text, matches) or _silence(matches)]


def against_answer(
    text: str, disputing: Sequence[ClaimMatch], backing: Backing | None, token: TokenDoubt | None
) -> list[Reason | None]:
    """Say what the samples and the tokens have against a direct answer."""
    by_samples = _dispute(disputing) or (_other_answer(backing) if backing else None)
    is_telling = token is not None and (token.nll > math.log(2) or not backing)
    return [by_samples, *(against_tokens(text, token) if token and is_telling else ())]


def against_tokens(text: str, token: TokenDoubt) -> list[Reason | None]:
    """Name the word that the model was least sure of, and what it weighed against that."""
    if token.weakest is None:
        return []
    rival = f', and weighed "{shortened(token.rival, _QUOTED_VALUE)}"' if token.rival else ""
    word = shortened(token.weakest.of(text), _QUOTED_VALUE)
    return [Reason(f'the model was least sure of "{word}"{rival}', token.weakest)]


def _dispute(matches: Sequence[ClaimMatch]) -> Reason | None:
    count, column = len(matches), most_disputed(matches)
    denying = [match for match in matches if match.denies and match.conflicts]
    if 2 * len(denying) > count:
        plainest = max(denying, key=lambda match: match.conflict)
        quote, rival = shortened(plainest.quote, _QUOTED_SENTENCE), plainest.rival
        return Reason(
            f'contradicted by {_of(len(denying), count)}, as in "{quote}"', rival.of if rival else None
        )
    surest = max(column, key=lambda value: value.sureness * value.repeated, default=None)
    if surest is None or not surest.rival:
        return None
    giving = sum(value.sureness > LIKELY_RIVAL or value.rival_keys == surest.rival_keys for value in column)
    example = shortened(surest.rival, _QUOTED_VALUE)
    return Reason(f"{_give(giving, count)} another {surest.sort}, such as {example}", surest.of)


def _other_answer(backing: Backing) -> Reason:
    pairs = zip(backing.samples, backing.degrees, strict=True)
    if not (others := Counter(said for said, degree in pairs if degree < 0.5)):
        return Reason("the samples back it only in part")
    example = shortened(others.most_common(1)[0][0], _QUOTED_ANSWER)
    return Reason(f'{_give(others.total(), len(backing.degrees))} another answer, such as "{example}"')


def _lack(text: str, matches: Sequence[ClaimMatch]) -> Reason | None:
    firm = (column for column in columns(matches) if column[0].is_firm)
    lacking = [[value for value in column if value.lacking >= 0.5] for column in firm]
    # Of two that are as rare, a figure tells more than a name, and either more than an example.
    most = max(lacking, key=lambda found: (len(found), *_weight(found)), default=[])
    if 2 * len(most) <= len(matches):
        return None
    value = shortened(most[0].of.of(text), _QUOTED_VALUE)
    return Reason(f'"{value}" is missing from {_of(len(most), len(matches))}', most[0].of)


def _weight(found: Sequence[ValueMatch]) -> tuple[bool, bool]:
    return any(not value.is_listed for value in found), any(value.sort != "name" for value in found)


def _silence(matches: Sequence[ClaimMatch]) -> Reason:
    silent = sum(not match.relation.entails for match in matches)
    return Reason(f"{_of(silent, len(matches))} {'does' if silent == 1 else 'do'} not say this")


def from_samples(text: str, matches: Sequence[ClaimMatch], relations: Sequence[Relation]) -> Reason | None:
    """Say what the samples have against a claim, as scorer 1 does. `relations` says how each bears on it."""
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
            example = shortened(rival.text, _QUOTED_VALUE)
            return Reason(f"{_give(giving, count)} another {rival.sort}, such as {example}", focus)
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


def _give(part: int, count: int) -> str:
    return f"{_of(part, count)} {'gives' if part == 1 else 'give'}"


def _of(part: int, count: int) -> str:
    return f"{part} of {count} sample{'s' * (count != 1)}"
