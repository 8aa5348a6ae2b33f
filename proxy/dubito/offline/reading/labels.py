"""The labels that a row comes with: for the answer, and for its claims."""

from typing import Any

from msgspec.structs import replace

from dubito.core.generation import Span
from dubito.offline.evaluation.matching import matches
from dubito.offline.evaluation.record import ClaimLabel, Record
from dubito.offline.reading import values
from dubito.offline.reading.rows import BadInput, shown


def with_labels(record: Record, given: dict[str, Any]) -> Record:
    if record.answer is None:
        return record
    if "claims" in given:
        spans = _spans("claims", given, record.text)
        claims = (
            ClaimLabel(span, values.label("a claim's correct", item.get("correct"))) for span, item in spans
        )
        record = replace(record, claims=tuple(claims))
    if "unsupported" in given:
        record = replace(
            record, unsupported=tuple(span for span, _ in _spans("unsupported", given, record.text))
        )
    if str(given.get("correct", "")).strip():
        correct = values.label("correct", given["correct"])
        # A recording's labels come from the match, unless someone has changed them since.
        is_matched = given.get("graded_by") == "match" and correct == matches(
            record.text, record.gold, record.labels
        )
        return replace(record, correct=correct, graded_by="match" if is_matched else "file")
    if record.claims or record.unsupported is not None:
        return replace(record, correct=all(c.correct for c in record.claims or ()) and not record.unsupported)
    return record


def _spans(field: str, given: dict[str, Any], answer: str) -> list[tuple[Span, dict[str, Any]]]:
    spans = []
    for item in values.items([values.nested(field, given[field])], is_table=False):
        start, end = (item.get("start"), item.get("end")) if isinstance(item, dict) else (None, None)
        if not (type(start) is int and type(end) is int and 0 <= start <= end <= len(answer)):
            fix = f"Give start and end within the answer's {len(answer)} characters"
            raise BadInput(f"{field} holds {shown(item)}. {fix}")
        spans.append((Span(start, end), item))
    return spans
