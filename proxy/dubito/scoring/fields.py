"""Score each field of JSON output and of tool calls."""

from statistics import fmean

from dubito.calibration.fusion import Fusion
from dubito.core.fields import FieldEvidence, Fields
from dubito.core.report import Field


def score_fields(fields: Fields, fusion: Fusion, threshold: float) -> tuple[Field, ...]:
    return tuple(_scored(field, fusion, threshold) for field in fields.items)


def field_signals(field: FieldEvidence) -> dict[str, float]:
    signals = {}
    if field.agreement:
        signals["disagreement"] = 1 - fmean(field.agreement)
    if field.is_grounded is not None:
        signals["ungrounded"] = float(not field.is_grounded)
    if field.nll is not None:
        signals["nll"] = field.nll
    return signals


def _scored(field: FieldEvidence, fusion: Fusion, threshold: float) -> Field:
    signals = field_signals(field)
    score = 1.0 if field.is_broken else fusion.score("field", signals, "lexical", len(field.agreement))
    if score is not None and (score := round(score, 4)) >= threshold:
        return Field(field.path, score, True, field.tool_call_id, _reason(field))
    # Under a grammar, logprobs look surer than the model is. They may flag a field, but alone never pass one.
    is_checked = bool(field.agreement) or field.is_grounded is not None
    return Field(field.path, score if is_checked else None, False, field.tool_call_id)


def _reason(field: FieldEvidence) -> str:
    if field.is_broken:
        return "the JSON is invalid or cut off"
    if field.is_grounded is False:
        return "the context does not have this value"
    if against := sum(share <= 0.5 for share in field.agreement):
        is_call = field.tool_call_id is not None and not field.path
        return f"{against} of {len(field.agreement)} samples lack this {'call' if is_call else 'value'}"
    return "the model was unsure of this value"
