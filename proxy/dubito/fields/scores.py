"""The signals of each field of JSON output and of tool calls, and its score."""

from collections.abc import Callable
from statistics import fmean

from dubito.calibration.fusion import Fusion
from dubito.core.evidence import FieldEvidence, Fields
from dubito.core.report import Field
from dubito.core.signals import FieldSignal, Signals, SignalTable

FieldScorer = Callable[[Fields, SignalTable, Fusion, float], tuple[Field, ...]]
"""The stage of a scorer that `score_fields` is."""

# What nothing backs ranks above what is backed, but stays below the default threshold.
_MOST_FOR_SILENCE = 0.48


def disagreement(fields: Fields) -> FieldSignal:
    """How far the samples have another value there."""
    return FieldSignal([1 - fmean(field.agreement) if field.agreement else None for field in fields.items])


def ungrounded(fields: Fields) -> FieldSignal:
    """1 where the context lacks the value, and 0 where it has it."""
    return FieldSignal([None if f.is_grounded is None else float(not f.is_grounded) for f in fields.items])


def nll(fields: Fields) -> FieldSignal:
    """The negative log likelihood of the value's tokens."""
    return FieldSignal([field.nll for field in fields.items])


ESTIMATORS = {f"field.{estimator.__name__}": estimator for estimator in (disagreement, ungrounded, nll)}


def rivalry(fields: Fields) -> FieldSignal:
    """How far the samples have a rival value. The silent ones cast one vote for the answer between them."""
    ballots = ((*field.agreement, *[1.0] * bool(field.silent)) for field in fields.items)
    return FieldSignal([1 - fmean(votes) if votes else None for votes in ballots])


ESTIMATORS_2 = {"field.rivalry": rivalry, "field.ungrounded": ungrounded, "field.nll": nll}


def score_fields(fields: Fields, table: SignalTable, fusion: Fusion, threshold: float) -> tuple[Field, ...]:
    """Score and flag each field."""
    return tuple(_scored(*row, fusion, threshold) for row in zip(fields.items, table.fields, strict=True))


def _scored(field: FieldEvidence, signals: Signals, fusion: Fusion, threshold: float) -> Field:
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


def score_checked_fields(
    fields: Fields, table: SignalTable, fusion: Fusion, threshold: float
) -> tuple[Field, ...]:
    """Score and flag each field, as scorer 2 does."""
    return tuple(_checked(*row, fusion, threshold) for row in zip(fields.items, table.fields, strict=True))


def _checked(field: FieldEvidence, signals: Signals, fusion: Fusion, threshold: float) -> Field:
    score = 1.0 if field.fault else fusion.score("field", signals, "lexical", len(field.agreement))
    if score is None:
        return Field(field.path, None, False, field.tool_call_id)
    score = round(score + max(0, _MOST_FOR_SILENCE - score) * field.unconfirmed, 4)
    if score >= threshold:
        return Field(field.path, score, True, field.tool_call_id, _cause(field))
    is_checked = bool(field.agreement or field.silent) or field.is_grounded is not None
    return Field(field.path, score if is_checked else None, False, field.tool_call_id)


def _cause(field: FieldEvidence) -> str:
    if why := field.fault or field.absence:
        return why
    count, against = len(field.agreement) + field.silent, sum(vote <= 0.5 for vote in field.agreement)
    is_call = field.tool_call_id is not None and not field.path
    if field.is_left_out:
        return f"the call leaves this argument out, and {against} of {count} samples set it"
    if against:
        return (
            f"{against} of {count} samples {'do something else instead' if is_call else 'have another value'}"
        )
    if field.silent:
        return f"{field.silent} of {count} samples lack this {'call' if is_call else 'value'}"
    return "the model was unsure of this value"
