"""What kind of answer was served, and what it asserts."""

from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims
from dubito.core.generation import Generation, Prompt
from dubito.core.limits import MAX_CLAIMS
from dubito.text.claims import claim_spans
from dubito.text.kind import kind_of
from dubito_plugins.evidence.data import json_in


def claims(prompt: Prompt, answer: Generation) -> Claims:
    if answer.tool_calls:
        return Claims("tool_call", ())
    if answer.refused and not answer.text.strip():
        return Claims("refusal", ())
    if json_in(answer.text) is not None or (prompt.wants_json and answer.text.strip()):
        return Claims("structured", ())
    spans = claim_spans(answer.text)
    if len(spans) > MAX_CLAIMS:
        raise Unavailable(
            "too_many_claims", f"the answer has more than Dubito's limit of {MAX_CLAIMS:,} claims"
        )
    kind = kind_of(prompt.request, answer.text, bool(spans))
    return Claims(kind, tuple(spans) if kind == "factual" else ())
