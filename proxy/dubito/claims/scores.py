"""The report's claims: each with its score from all the evidence there is, and why it is doubtful."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims import reasons
from dubito.claims.doubt import Doubt, DoubtReader
from dubito.claims.verifier import Grounding, Verification
from dubito.core.evidence import Claims, Context, Evidence
from dubito.core.generation import Span
from dubito.core.report import Claim
from dubito.core.signals import SignalTable

_STEP = "it is a step of the reasoning, and only the conclusion is checked"
_NO_EVIDENCE = "it has neither logprobs nor samples to be checked against"
_NOT_GROUNDED = "it could not be checked against the context"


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
    if grounding:
        parts = zip(spans, doubts, grounding.items, strict=True)
        claims = [
            _grounded(text, span, doubt, verification, threshold) for span, doubt, verification in parts
        ]
    else:
        claims = [_claim(text, span, doubt, threshold) for span, doubt in zip(spans, doubts, strict=True)]
    has_context = evidence.find(Context) is not None
    if has_context and not grounding:  # Samples that agree cannot stand in for the check that was asked for.
        claims = [c if c.flagged else replace(c, score=None, reason=_NOT_GROUNDED) for c in claims]
    if statements:
        claims = [replace(c, statement=statements.get(Span(c.start, c.end), UNSET)) for c in claims]
    decisive = (
        claim for claim, doubt in zip(claims, doubts, strict=True) if has_context or not doubt.is_step
    )
    return ScoredClaims(tuple(claims), tuple(decisive))


def _claim(text: str, span: Span, doubt: Doubt, threshold: float) -> Claim:
    if doubt.score is None:
        return Claim(
            span.of(text), span.start, span.end, None, False, _STEP if doubt.is_step else _NO_EVIDENCE
        )
    claim = Claim(span.of(text), span.start, span.end, round(doubt.score, 4), False, None)
    return _flagged(claim, doubt.reasons()) if round(doubt.score, 4) >= threshold else claim


def _grounded(text: str, span: Span, doubt: Doubt, found: Verification, threshold: float) -> Claim:
    own = doubt.score or 0.0
    if found.score is None:  # Samples can flag it, but cannot stand in for the check that was asked for.
        claim = _claim(text, span, doubt, threshold)
        return claim if claim.flagged else replace(claim, score=None, reason=found.reason or _NOT_GROUNDED)
    if found.support == "supported" and not doubt.is_whole_answer:
        # Samples may leave out, or word differently, what the context confirms. Only a dispute counts.
        own = doubt.dispute if doubt.score is not None else 0.0
    score = round(max(found.score, own), 4)
    claim = Claim(span.of(text), span.start, span.end, score, False, None, UNSET, found.support, found.quote)
    if score < threshold:
        return claim
    why = [reasons.from_context(text, found)]
    return _flagged(claim, why + doubt.reasons() if own >= threshold else why)


def _flagged(claim: Claim, why: Sequence[reasons.Reason | None]) -> Claim:
    reason = reasons.joined(why)
    return replace(claim, flagged=True, reason=reason.text, focus=reason.focus or UNSET)
