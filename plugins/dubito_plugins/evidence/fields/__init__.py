"""Evidence for each leaf of JSON output and of tool calls: its tokens, the samples, and the context."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import Claims, Context, Samples
from dubito.core.fields import FieldEvidence, Fields
from dubito.core.generation import Generation, Span, Token, ToolCall
from dubito.core.limits import MAX_CLAIMS
from dubito.text.terms import terms
from dubito_plugins.evidence.data import json_in
from dubito_plugins.evidence.fields.comparison import agreement, is_free_text, match_by_content
from dubito_plugins.evidence.fields.leaves import Leaf, leaves, pointer

_NOT_DATA = Fields(())


def fields(answer: Generation, claims: Claims, samples: Samples | None, context: Context | None) -> Fields:
    if claims.kind not in ("structured", "tool_call"):
        return _NOT_DATA
    drawn = samples.items if samples else ()
    known = None if context is None else {term.key for passage in context.passages for term in terms(passage)}
    if claims.kind == "tool_call":
        found = tuple(_of_calls(answer.tool_calls, drawn, known))
    else:
        tokens = () if isinstance(answer.tokens, Skipped) else answer.tokens
        # A sample that the length cap cut off is not JSON, through no disagreement of its own.
        texts = [sample.text for sample in drawn if not sample.truncated or answer.truncated]
        found = tuple(_of_text(answer.text, texts, tokens, known, None))
    if len(found) > MAX_CLAIMS:
        raise Unavailable(
            "too_many_fields", f"the answer has more than Dubito's limit of {MAX_CLAIMS:,} fields"
        )
    return Fields(found)


def _of_calls(
    calls: Sequence[ToolCall], samples: Sequence[Generation], known: set[str] | None
) -> Iterator[FieldEvidence]:
    counterparts = [_counterparts(calls, sample.tool_calls) for sample in samples]
    for index, call in enumerate(calls):
        yield FieldEvidence("", call.id, tuple(float(index in found) for found in counterparts), None, None)
        if call.arguments.strip() not in ("", "{}"):
            # A sample that chose another tool has already counted against the choice.
            rivals = [found[index].arguments for found in counterparts if index in found]
            yield from _of_text(call.arguments, rivals, (), known, call.id)


def _counterparts(calls: Sequence[ToolCall], others: Sequence[ToolCall]) -> dict[int, ToolCall]:
    found: dict[int, ToolCall] = {}
    for name in {call.name for call in calls}:
        mine = [index for index, call in enumerate(calls) if call.name == name]
        theirs = [other for other in others if other.name == name]
        matches = match_by_content(
            [_value(calls[i].arguments) for i in mine], [_value(o.arguments) for o in theirs]
        )
        found |= {mine[index]: theirs[other] for index, other in matches.items()}
    return found


def _of_text(
    text: str, rivals: Sequence[str], tokens: Sequence[Token], known: set[str] | None, call_id: str | None
) -> Iterator[FieldEvidence]:
    value = _value(text)
    agreed = [dict(agreement(value, _value(rival))) for rival in rivals]
    for leaf in [Leaf((), value, Span(0, len(text)))] if isinstance(value, str) else leaves(text):
        shares = tuple(found.get(leaf.path, 0.0) for found in agreed)
        yield FieldEvidence(
            pointer(leaf.path), call_id, shares, _nll(leaf, tokens), _grounding(leaf.value, known)
        )


def _value(text: str) -> object:
    """What is not JSON is one field of text."""
    value = json_in(text)
    return text.strip() if value is None else value


def _nll(leaf: Leaf, tokens: Sequence[Token]) -> float | None:
    """Prose is improbable for its wording, so its tokens say little."""
    if isinstance(leaf.value, str) and is_free_text(leaf.value):
        return None
    first = bisect_right(tokens, leaf.span.start, key=lambda token: token.end)
    own = tokens[first : bisect_left(tokens, leaf.span.end, key=lambda token: token.start)]
    covered = sum(end - start for start, end in {(token.start, token.end) for token in own})
    return -sum(token.logprob for token in own) if covered >= leaf.span.end - leaf.span.start else None


def _grounding(value: object, known: set[str] | None) -> float | None:
    """Only names and numbers must be in the context. A label such as `celsius` comes from the schema."""
    if known is None or isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    found = terms(str(value))
    specifics = [term for term in found if term.kind in ("name", "number")]
    if specifics:
        return sum(term.key in known for term in specifics) / len(specifics)
    return 1.0 if found and all(term.key in known for term in found) else None
