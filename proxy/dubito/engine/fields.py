"""Score each field of JSON output and of tool calls."""

from statistics import fmean

from dubito.calibration.fusion import Fusion
from dubito.core.fields import FieldEvidence, Fields
from dubito.core.report import Field


def score_fields(fields: Fields, fusion: Fusion, threshold: float) -> tuple[Field, ...]:
    scores = [_score(field, fusion, threshold) for field in fields.items]
    return tuple(
        Field(field.path, score, score is not None and score >= threshold, field.tool_call_id)
        for field, score in zip(fields.items, scores, strict=True)
    )


def _score(field: FieldEvidence, fusion: Fusion, threshold: float) -> float | None:
    signals = {}
    if field.agreement:
        signals["disagreement"] = 1 - fmean(field.agreement)
    if field.grounding is not None:
        signals["ungrounded"] = 1 - field.grounding
    is_checked = bool(signals)
    if field.nll is not None:
        signals["nll"] = field.nll
    score = fusion.score("field", signals, "lexical", len(field.agreement))
    # Under a grammar, logprobs look surer than the model is. They may flag a field, but alone never pass one.
    return round(score, 4) if score is not None and (is_checked or score >= threshold) else None
