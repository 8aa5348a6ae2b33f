"""The report's claims: each with its score from all the evidence there is, and why it is doubtful."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec import UNSET, Struct
from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims import reasons
from dubito.claims.matching import ClaimMatch, disputed
from dubito.claims.samples import ClaimSupport
from dubito.claims.signals import KEY_DOUBT
from dubito.claims.triage import FactualSteps
from dubito.claims.verifier import Grounding, Verification
from dubito.core.checkpoints import checkpoint
from dubito.core.evidence import Agreement, ClaimKeyWords, Claims, ComparedTexts, Context, Evidence, KeyWords
from dubito.core.generation import Span
from dubito.core.judging import Relation
from dubito.core.report import Claim
from dubito.core.signals import Signals, SignalTable

_STEP = "it is a step of the reasoning, and only the conclusion is checked"
_NO_EVIDENCE = "it has neither logprobs nor samples to be checked against"
_NOT_GROUNDED = "it could not be checked against the context"


class ScoredClaims(NamedTuple):
    """An answer's claims, and those of them that decide its score: of worked reasoning, the conclusion."""

    claims: tuple[Claim, ...]
    decisive: tuple[Claim, ...]


ClaimScorer = Callable[[str, Evidence, SignalTable, Fusion, str, float, float | None], ScoredClaims]
"""The stage of a scorer that `score_claims` is."""


class _Doubt(Struct, frozen=True):
    """What the model's own tokens and samples say of a claim."""

    score: float | None
    key_words: KeyWords | None = None
    matches: Sequence[ClaimMatch] = ()
    agreement: Sequence[Relation] | None = None
    """How each sample bears on the answer, if the claim stands for all of it."""
    is_step: bool = False


def score_claims(
    text: str,
    evidence: Evidence,
    table: SignalTable,
    fusion: Fusion,
    judge: str,
    threshold: float,
    whole: float | None,
    dispute: Callable[[Sequence[ClaimMatch]], float] = disputed,
) -> ScoredClaims:
    """Score and flag each claim. A lone one, or a conclusion, takes `whole`: the score of all the answer.

    `dispute` says how much of the samples' doubt still counts against a claim that the context supports.
    """
    found, grounding = evidence.find(Claims), evidence.find(Grounding)
    spans, statements = (found.spans, found.statements) if found else ((), {})
    doubts = list(_doubts(text, spans, evidence, table, fusion, judge, whole))
    if grounding:
        parts = zip(spans, doubts, grounding.items, strict=True)
        claims = [
            _grounded(text, span, doubt, verification, threshold, dispute(doubt.matches))
            for span, doubt, verification in parts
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


def _doubts(
    text: str,
    spans: Sequence[Span],
    evidence: Evidence,
    table: SignalTable,
    fusion: Fusion,
    judge: str,
    whole: float | None,
) -> Iterator[_Doubt]:
    tokens, support, texts = (
        evidence.find(ClaimKeyWords),
        evidence.find(ClaimSupport),
        evidence.find(ComparedTexts),
    )
    key_words = tokens.items if tokens else (None,) * len(spans)
    matches = support.items if support else ((),) * len(spans)
    claims, facts = evidence.find(Claims), evidence.find(FactualSteps)
    holder, agreement = None, evidence.find(Agreement)
    if claims and claims.kind == "factual" and (len(spans) == 1 or (texts and texts.conclusion)):
        end = texts.conclusion.end if texts and texts.conclusion else len(text)
        holder = max((at for at, span in enumerate(spans) if span.start < end), default=0)
    for at, (span, row, words, found) in enumerate(zip(spans, table.claims, key_words, matches, strict=True)):
        checkpoint()
        if at == holder:
            yield _Doubt(whole, words, found, agreement.on_answer if agreement else ())
        elif holder is not None and not (facts and span in facts.spans):
            yield _Doubt(None, is_step=True)
        else:
            yield _Doubt(_own_score(row, found, fusion, judge), words, found)


def _own_score(row: Signals, matches: Sequence[ClaimMatch], fusion: Fusion, judge: str) -> float | None:
    """Tokens can only add doubt. Deep in a passage they are sure of whatever its start committed them to."""
    if not matches:
        return fusion.score("claim", row, judge, 0)
    by_samples = {name: value for name, value in row.items() if name != KEY_DOUBT}
    scores = (fusion.score("claim", signals, judge, len(matches)) for signals in (by_samples, row))
    known = [score for score in scores if score is not None]
    return max(*known, disputed(matches)) if known else None


def _claim(text: str, span: Span, doubt: _Doubt, threshold: float) -> Claim:
    if doubt.score is None:
        return Claim(
            span.of(text), span.start, span.end, None, False, _STEP if doubt.is_step else _NO_EVIDENCE
        )
    claim = Claim(span.of(text), span.start, span.end, round(doubt.score, 4), False, None)
    return _flagged(claim, _own_reasons(text, doubt)) if round(doubt.score, 4) >= threshold else claim


def _grounded(
    text: str, span: Span, doubt: _Doubt, found: Verification, threshold: float, dispute: float
) -> Claim:
    own = doubt.score or 0.0
    if found.score is None:  # Samples can flag it, but cannot stand in for the check that was asked for.
        claim = _claim(text, span, doubt, threshold)
        return claim if claim.flagged else replace(claim, score=None, reason=found.reason or _NOT_GROUNDED)
    if found.support == "supported" and doubt.agreement is None:
        # Samples may leave out, or word differently, what the context confirms. Only a dispute counts.
        own = dispute if doubt.score is not None else 0.0
    score = round(max(found.score, own), 4)
    claim = Claim(span.of(text), span.start, span.end, score, False, None, UNSET, found.support, found.quote)
    if score < threshold:
        return claim
    why = [reasons.from_context(text, found)]
    return _flagged(claim, why + _own_reasons(text, doubt) if own >= threshold else why)


def _own_reasons(text: str, doubt: _Doubt) -> list[reasons.Reason | None]:
    relations = [match.relation for match in doubt.matches] if doubt.agreement is None else doubt.agreement
    return [
        reasons.from_samples(text, doubt.matches, relations),
        reasons.from_tokens(text, doubt.key_words, is_only_evidence=not relations),
    ]


def _flagged(claim: Claim, why: Sequence[reasons.Reason | None]) -> Claim:
    reason = reasons.joined(why)
    return replace(claim, flagged=True, reason=reason.text, focus=reason.focus or UNSET)
