"""What kind of answer was served, and what it asserts."""

from collections.abc import Sequence

from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims
from dubito.core.generation import Generation, Prompt, Span
from dubito.core.limits import MAX_CLAIMS
from dubito.text.claims import claim_spans
from dubito.text.kind import kind_of
from dubito_plugins.evidence.data import json_in, json_span


def claims(prompt: Prompt, answer: Generation) -> Claims:
    if answer.tool_calls:
        return Claims("tool_call", ())
    if answer.refused and not answer.text.strip():
        return Claims("refusal", ())
    if json_in(answer.text) is not None or (prompt.wants_json and answer.text.strip()):
        return Claims("structured", ())
    spans = claim_spans(answer.text)
    if (data := json_span(answer.text)) and _is_all_that_is_said(answer, data, spans):
        return Claims("structured", ())
    if len(spans) > MAX_CLAIMS:
        raise Unavailable(
            "too_many_claims", f"the answer has more than Dubito's limit of {MAX_CLAIMS:,} claims"
        )
    kind = kind_of(prompt.request, answer.text, bool(spans))
    return Claims(kind, tuple(spans) if kind == "factual" else ())


def _is_all_that_is_said(answer: Generation, data: Span, spans: Sequence[Span]) -> bool:
    """JSON that was cut off, or a valid block between pleasantries. A broken one may be an example."""
    is_meant = answer.truncated or json_in(data.of(answer.text)) is not None
    return is_meant and all(data.start <= span.start < data.end for span in spans)
