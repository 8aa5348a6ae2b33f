"""The report's claims: each with its score from all the evidence there is, and why it is doubtful."""

from collections.abc import Iterator, Sequence

from msgspec import UNSET, Struct
from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.core.evidence import Agreement, Claims, ClaimTokens, ComparedTexts, Context, KeyWords
from dubito.core.finding import ClaimMatch
from dubito.core.generation import Span
from dubito.core.grounding import Grounding
from dubito.core.judging import Relation
from dubito.core.report import Claim
from dubito.core.support import ClaimSupport
from dubito.scoring import reasons
from dubito.scoring.claim_scores import by_context, by_samples, disputed
from dubito.scoring.claim_signals import sample_signals, token_signals
from dubito.scoring.gather import Evidence

STEP = "it is a step of the reasoning, and only the conclusion is checked"
_NO_EVIDENCE = "it has neither logprobs nor samples to be checked against"
_NOT_GROUNDED = "it could not be checked against the context"


class _Doubt(Struct, frozen=True):
    """What the model's own tokens and samples say of a claim."""

    score: float | None
    key_words: KeyWords | None = None
    findings: Sequence[ClaimMatch] = ()
    agreement: Sequence[Relation] | None = None
    """How each sample bears on the answer, if the claim stands for all of it."""
    why_unscored: str = _NO_EVIDENCE


def score_claims(
    text: str, evidence: Evidence, fusion: Fusion, judge: str, threshold: float, whole: float | None
) -> tuple[Claim, ...]:
    """`whole` is the score of the answer as a whole, which a lone claim or a conclusion takes for its own."""
    claims, grounding = evidence.find(Claims), evidence.find(Grounding)
    spans = claims.spans if claims else ()
    doubts = zip(spans, _doubts(text, spans, evidence, fusion, judge, whole), strict=True)
    if grounding:
        scored = tuple(
            _grounded(text, span, doubt, finding, fusion, judge, threshold)
            for (span, doubt), finding in zip(doubts, grounding.items, strict=True)
        )
    else:
        scored = tuple(_claim(text, span, doubt, threshold) for span, doubt in doubts)
        if evidence.find(Context):  # Samples that agree cannot stand in for the check that was asked for.
            scored = tuple(c if c.flagged else replace(c, score=None, reason=_NOT_GROUNDED) for c in scored)
    if claims and (stated := claims.statements):
        return tuple(replace(c, statement=stated.get(Span(c.start, c.end), UNSET)) for c in scored)
    return scored


def _doubts(
    text: str, spans: Sequence[Span], evidence: Evidence, fusion: Fusion, judge: str, whole: float | None
) -> Iterator[_Doubt]:
    tokens, support = evidence.find(ClaimTokens), evidence.find(ClaimSupport)
    key_words = tokens.items if tokens else (None,) * len(spans)
    findings = support.items if support else ((),) * len(spans)
    gists = evidence.find(ComparedTexts)
    if len(spans) == 1 or (gists and gists.conclusion):
        end = gists.conclusion.end if gists and gists.conclusion else len(text)
        holder = max((at for at, span in enumerate(spans) if span.start < end), default=0)
        agreement = evidence.find(Agreement)
        own = _Doubt(whole, key_words[holder], findings[holder], agreement.on_answer if agreement else ())
        yield from (own if at == holder else _Doubt(None, why_unscored=STEP) for at in range(len(spans)))
        return
    for span, words, found, signals in zip(spans, key_words, findings, sample_signals(findings), strict=True):
        yield _Doubt(
            by_samples(signals, token_signals(text, span, words), found, fusion, judge), words, found
        )


def _claim(text: str, span: Span, doubt: _Doubt, threshold: float) -> Claim:
    if doubt.score is None:
        return Claim(span.of(text), span.start, span.end, None, False, doubt.why_unscored)
    claim = Claim(span.of(text), span.start, span.end, round(doubt.score, 4), False, None)
    return _flagged(claim, _own_reasons(text, doubt)) if round(doubt.score, 4) >= threshold else claim


def _grounded(
    text: str, span: Span, doubt: _Doubt, finding: ClaimMatch, fusion: Fusion, judge: str, threshold: float
) -> Claim:
    grounded, support = by_context(finding, fusion, judge)
    own = doubt.score or 0.0
    if support == "supported" and doubt.agreement is None:
        # Samples may leave out, or word differently, what the context confirms. Only a dispute counts.
        own = min(own, disputed(doubt.findings))
    score = round(max(grounded, own), 4)
    claim = Claim(
        span.of(text), span.start, span.end, score, False, None, UNSET, support, finding.quote or None
    )
    if score < threshold:
        return claim
    why = [None if support == "supported" else reasons.from_context(text, finding, support == "contradicted")]
    return _flagged(claim, why + _own_reasons(text, doubt) if own >= threshold else why)


def _own_reasons(text: str, doubt: _Doubt) -> list[reasons.Reason | None]:
    relations = [f.relation for f in doubt.findings] if doubt.agreement is None else doubt.agreement
    return [
        reasons.from_samples(text, doubt.findings, relations),
        reasons.from_tokens(text, doubt.key_words, is_only_evidence=not relations),
    ]


def _flagged(claim: Claim, why: Sequence[reasons.Reason | None]) -> Claim:
    reason = reasons.joined(why)
    return replace(claim, flagged=True, reason=reason.text, focus=reason.focus or UNSET)
