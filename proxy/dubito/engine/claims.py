"""Score each claim from its own tokens and from its support in the samples, and say why it is doubtful."""

import math
from collections.abc import Sequence
from statistics import fmean

from dubito.calibration.fusion import Fusion
from dubito.core.evidence import Agreement, Claims, ClaimTokens, KeyWords
from dubito.core.generation import Span
from dubito.core.judging import Relation
from dubito.core.report import Claim
from dubito.core.support import ClaimSupport
from dubito.engine.gather import Evidence

_NOT_CHECKED = "it has neither logprobs nor samples to be checked against"
_QUOTED_CHARACTERS = 60


def claim_signals(key_words: KeyWords | None, support: Sequence[Relation]) -> dict[str, float]:
    signals = {} if key_words is None else {"key_nll": key_words.nll}
    if support:
        signals["disagreement"] = 1 - fmean(relation.entailment for relation in support)
        signals["contradiction"] = fmean(relation.contradiction for relation in support)
    return signals


def score_claims(
    text: str, evidence: Evidence, fusion: Fusion, judge: str, threshold: float, whole: float | None
) -> tuple[Claim, ...]:
    """`whole` is the score of the answer as a whole, which a lone claim takes for its own."""
    claims = evidence.find(Claims)
    tokens, support = evidence.find(ClaimTokens), evidence.find(ClaimSupport)
    if claims is None:
        return ()
    scored = []
    for index, span in enumerate(claims.spans):
        key_words = tokens.items[index] if tokens else None
        if len(claims.spans) == 1:
            agreement = evidence.find(Agreement)
            relations, score = agreement.on_answer if agreement else (), whole
        else:
            relations = support.items[index] if support else ()
            score = fusion.score("claim", claim_signals(key_words, relations), judge, len(relations))
        scored.append(_claim(text, span, score, threshold, key_words, relations))
    return tuple(scored)


def _claim(
    text: str,
    span: Span,
    score: float | None,
    threshold: float,
    key_words: KeyWords | None,
    relations: Sequence[Relation],
) -> Claim:
    if score is None:
        return Claim(span.of(text), span.start, span.end, None, False, _NOT_CHECKED)
    score = round(score, 4)
    flagged = score >= threshold
    reason = _reason(text, key_words, relations) if flagged else None
    return Claim(span.of(text), span.start, span.end, score, flagged, reason)


def _reason(text: str, key_words: KeyWords | None, relations: Sequence[Relation]) -> str:
    reasons = []
    if contradicting := sum(relation.contradicts for relation in relations):
        reasons.append(f"contradicted by {contradicting} of {len(relations)} samples")
    elif relations:
        reasons.append(
            f"supported by {sum(relation.entails for relation in relations)} of {len(relations)} samples"
        )
    if key_words and (key_words.nll > math.log(2) or not reasons):
        weakest = key_words.weakest.of(text)[:_QUOTED_CHARACTERS]
        reasons.append(f'the model was least sure of "{weakest}"')
    return "; ".join(reasons)
