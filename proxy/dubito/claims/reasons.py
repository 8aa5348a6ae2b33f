"""Why a claim is doubtful, and which of its words the doubt is about."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from dubito.claims.conflicts import LIKELY_RIVAL, ValueMatch
from dubito.claims.dissent import most_disputed
from dubito.claims.matching import ClaimMatch, columns
from dubito.claims.verifier import Verification
from dubito.core.evidence import Backing, TokenDoubt
from dubito.core.generation import Span
from dubito.text.excerpts import shortened

QUOTED_VALUE = 60
QUOTED_ANSWER = 120
QUOTED_SENTENCE = 200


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
    rival = f', and weighed "{shortened(token.rival, QUOTED_VALUE)}"' if token.rival else ""
    word = shortened(token.weakest.of(text), QUOTED_VALUE)
    return [Reason(f'the model was least sure of "{word}"{rival}', token.weakest)]


def _dispute(matches: Sequence[ClaimMatch]) -> Reason | None:
    count, column = len(matches), most_disputed(matches)
    denying = [match for match in matches if match.denies and match.conflicts]
    if 2 * len(denying) > count:
        plainest = max(denying, key=lambda match: match.conflict)
        quote, rival = shortened(plainest.quote, QUOTED_SENTENCE), plainest.rival
        return Reason(
            f'contradicted by {of_samples(len(denying), count)}, as in "{quote}"', rival.of if rival else None
        )
    surest = max(column, key=lambda value: value.sureness * value.repeated, default=None)
    if surest is None or not surest.rival:
        return None
    giving = sum(value.sureness > LIKELY_RIVAL or value.rival_keys == surest.rival_keys for value in column)
    example = shortened(surest.rival, QUOTED_VALUE)
    return Reason(f"{samples_give(giving, count)} another {surest.sort}, such as {example}", surest.of)


def _other_answer(backing: Backing) -> Reason:
    pairs = zip(backing.samples, backing.degrees, strict=True)
    if not (others := Counter(said for said, degree in pairs if degree < 0.5)):
        return Reason("the samples back it only in part")
    example = shortened(others.most_common(1)[0][0], QUOTED_ANSWER)
    return Reason(f'{samples_give(others.total(), len(backing.degrees))} another answer, such as "{example}"')


def _lack(text: str, matches: Sequence[ClaimMatch]) -> Reason | None:
    firm = (column for column in columns(matches) if column[0].is_firm)
    lacking = [[value for value in column if value.lacking >= 0.5] for column in firm]
    # Of two that are as rare, a figure tells more than a name, and either more than an example.
    most = max(lacking, key=lambda found: (len(found), *_weight(found)), default=[])
    if 2 * len(most) <= len(matches):
        return None
    value = shortened(most[0].of.of(text), QUOTED_VALUE)
    return Reason(f'"{value}" is missing from {of_samples(len(most), len(matches))}', most[0].of)


def _weight(found: Sequence[ValueMatch]) -> tuple[bool, bool]:
    return any(not value.is_listed for value in found), any(value.sort != "name" for value in found)


def _silence(matches: Sequence[ClaimMatch]) -> Reason:
    silent = sum(not match.relation.entails for match in matches)
    return Reason(f"{of_samples(silent, len(matches))} {'does' if silent == 1 else 'do'} not say this")


def from_context(text: str, found: Verification) -> Reason | None:
    """Say what the context has against a claim."""
    if found.support == "supported":
        return None
    if found.reason:
        return Reason(found.reason, found.span)
    if found.support == "contradicted":
        return Reason(f'the context says "{shortened(found.quote or "", QUOTED_SENTENCE)}"', found.span)
    if span := found.span:
        return Reason(f'the context does not mention "{shortened(span.of(text), QUOTED_VALUE)}"', span)
    return Reason("the context does not say this")


def joined(reasons: Sequence[Reason | None]) -> Reason:
    """Join reasons into one. The first that names a focus gives it."""
    given = [reason for reason in reasons if reason]
    focus = next((reason.focus for reason in given if reason.focus), None)
    return Reason(
        "; ".join(reason.text for reason in given) or "its score is at or above the threshold", focus
    )


def samples_give(part: int, count: int) -> str:
    """Return "2 of 3 samples give"."""
    return f"{of_samples(part, count)} {'gives' if part == 1 else 'give'}"


def of_samples(part: int, count: int) -> str:
    """Return "2 of 3 samples"."""
    return f"{part} of {count} sample{'s' * (count != 1)}"
