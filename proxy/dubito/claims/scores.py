"""The report's claims: each with its score from all the evidence there is, and why it is doubtful."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims import reasons
from dubito.claims.doubt import Doubt, DoubtReader
from dubito.claims.matching import ClaimMatch
from dubito.claims.samples import ClaimSupport
from dubito.claims.verifier import Grounding, Verification
from dubito.core.evidence import Claims, Context, Evidence, Samples
from dubito.core.generation import Span
from dubito.core.report import Claim
from dubito.core.signals import SignalTable
from dubito.text.terms import keys_of

_STEP = "it is a step of the reasoning, and only the conclusion is checked"
_NO_EVIDENCE = "it has neither logprobs nor samples to be checked against"
_NOT_GROUNDED = "it could not be checked against the context"
_NOT_IN_SOURCES = "the request's sources do not mention it, and there are no samples to check it against"
_UNCHECKED = Verification(None, "not_found", None, None, 0.0)
_MOST_ABSENT, _UNNEEDED, _LIKELY = 0.3, 0.45, 0.5
_LONGEST_BARE, _FEW_TERMS = 4, 2


class ScoredClaims(NamedTuple):
    """An answer's claims, and those of them that decide its score: of worked reasoning, the conclusion."""

    claims: tuple[Claim, ...]
    decisive: tuple[Claim, ...]


ClaimScorer = Callable[[str, Evidence, SignalTable, Fusion, str, float, float | None], ScoredClaims]
"""The stage of a scorer that `score_claims` is, once given its first argument."""


def score_claims(
    doubts_of: DoubtReader,
    text: str,
    evidence: Evidence,
    table: SignalTable,
    fusion: Fusion,
    judge: str,
    threshold: float,
    whole: float | None,
) -> ScoredClaims:
    """Score and flag each claim. A lone one, or a conclusion, takes `whole`: the score of all the answer."""
    found, grounding = evidence.find(Claims), evidence.find(Grounding)
    spans, statements = (found.spans, found.statements) if found else ((), {})
    doubts = list(doubts_of(text, evidence, table, fusion, judge, whole))
    context = evidence.find(Context)
    is_strict = context is not None and context.is_strict
    if context is None:
        claims = [_claim(text, span, doubt, threshold) for span, doubt in zip(spans, doubts, strict=True)]
    else:
        unchecked = _UNCHECKED if is_strict else replace(_UNCHECKED, need="possible")
        verifications = grounding.items if grounding else [unchecked] * len(spans)
        parts = zip(spans, doubts, verifications, _repeated(text, evidence, verifications), strict=True)
        claims = [_joined(text, *part, is_strict, threshold) for part in parts]
    if statements:
        claims = [replace(c, statement=statements.get(Span(c.start, c.end), UNSET)) for c in claims]
    decisive = (
        claim
        for claim, doubt in zip(claims, doubts, strict=True)
        if is_strict or claim.flagged or not doubt.is_step
    )
    return ScoredClaims(tuple(claims), tuple(decisive))


def _claim(text: str, span: Span, doubt: Doubt, threshold: float) -> Claim:
    if doubt.score is None:
        return Claim(
            span.of(text), span.start, span.end, None, False, _STEP if doubt.is_step else _NO_EVIDENCE
        )
    claim = Claim(span.of(text), span.start, span.end, round(doubt.score, 4), False, None)
    return _flagged(claim, doubt.reasons()) if round(doubt.score, 4) >= threshold else claim


def _repeated(text: str, evidence: Evidence, found: Sequence[Verification]) -> list[bool | None]:
    """For each claim, whether most samples say it too. None if no sample was compared with it."""
    support, samples = evidence.find(ClaimSupport), evidence.find(Samples)
    if support is None or samples is None:
        return [None] * len(found)
    said = cache(lambda: [set(keys_of(sample.text)) for sample in samples.items])

    def has_its_point(doubted: Span | None) -> bool:
        """Samples may share all of a claim but the word or two that the context lacks."""
        keys = set(keys_of(doubted.of(text))) if doubted else set()
        return not 0 < len(keys) <= _FEW_TERMS or any(keys & theirs for theirs in said())

    return [
        2 * sum(map(repeats, matches)) >= len(matches) and has_its_point(one.span) if matches else None
        for matches, one in zip(support.items, found, strict=True)
    ]


def repeats(match: ClaimMatch) -> bool:
    """Whether a text makes the claim too."""
    return match.relation.entails or not (match.missing or match.conflicts or match.absent > _MOST_ABSENT)


def _joined(
    text: str,
    span: Span,
    doubt: Doubt,
    found: Verification,
    is_repeated: bool | None,
    is_strict: bool,
    threshold: float,
) -> Claim:
    """Join what the context says of a claim with the other evidence."""
    is_decided = found.support != "not_found" or found.need == "required"
    if found.score is not None and (is_decided or (found.need == "expected" and not is_repeated)):
        # A bare answer may stand in the sources and still be the wrong one of theirs.
        is_whole = doubt.is_whole_answer and (
            is_strict or (is_repeated is not None and _is_bare(span.of(text)))
        )
        return _grounded(text, span, replace(doubt, is_whole_answer=is_whole), found, found.score, threshold)
    claim = _claim(text, span, doubt, threshold)
    if found.score is not None:
        claim = replace(claim, support=found.support, evidence=found.quote)
    if found.need == "none" and claim.score is None and (is_strict or not doubt.is_step):
        # Advice and opinion need no support, so the lack of it only ranks them.
        return replace(claim, score=round(_UNNEEDED * (found.score or 0), 4), reason=None)
    is_left_to_samples = found.need != "required" and is_repeated is not None
    if claim.flagged or is_left_to_samples or found.need in ("optional", "none"):
        return claim
    # Samples cannot stand in for a check that was asked for, nor logprobs for one that could have been made.
    return replace(
        claim,
        score=None,
        reason=_NOT_GROUNDED if found.score is None and not found.reason else found.reason or _NOT_IN_SOURCES,
    )


def _is_bare(claim: str) -> bool:
    return len(claim.split()) <= _LONGEST_BARE


def _grounded(
    text: str, span: Span, doubt: Doubt, found: Verification, by_context: float, threshold: float
) -> Claim:
    own = doubt.score or 0.0
    if (found.support == "supported" or by_context < _LIKELY) and not doubt.is_whole_answer:
        # Samples may leave out, or word differently, what the context confirms. Only a dispute counts.
        own = doubt.dispute if doubt.score is not None else 0.0
    score = round(max(by_context, own), 4)
    claim = Claim(span.of(text), span.start, span.end, score, False, None, UNSET, found.support, found.quote)
    if score < threshold:
        return claim
    why = [reasons.from_context(text, found)]
    return _flagged(claim, why + doubt.reasons() if own >= threshold else why)


def _flagged(claim: Claim, why: Sequence[reasons.Reason | None]) -> Claim:
    reason = reasons.joined(why)
    return replace(claim, flagged=True, reason=reason.text, focus=reason.focus or UNSET)
