"""Scorer 1's evidence for each leaf of JSON and of tool calls: its tokens, the samples, and the context."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import AnswerWithLogprobs, Claims, FieldEvidence, Fields, Samples
from dubito.core.generation import Generation, Token, ToolCall
from dubito.core.limits import MAX_CLAIMS
from dubito.fields.comparison import agreement, is_free_text, match_by_content, with_leftovers
from dubito.fields.context import ContextValues, ValueIndex
from dubito.fields.leaves import Leaf, ParsedJson, leaves, pointer, read_data

_NOT_DATA = Fields(())

# A sample's data, and whether the length cap cut it off, which is no disagreement of its own.
_SampleData = tuple[ParsedJson, bool]


def fields(
    served: AnswerWithLogprobs,
    claims: Claims,
    samples: Samples | None,
    context: ContextValues | None,
) -> Fields:
    """Find the fields of JSON output or of tool calls, each with its evidence."""
    if claims.kind not in ("structured", "tool_call"):
        return _NOT_DATA
    drawn = samples.items if samples else ()
    source = context.index if context else None
    of_kind = _of_calls if claims.kind == "tool_call" else _of_output
    return at_most_limit(of_kind(served.answer, drawn, source))


def at_most_limit(each: Iterator[FieldEvidence]) -> Fields:
    """Gather an answer's fields, or raise `Unavailable` if it has too many or cannot be read."""
    try:
        found = tuple(islice(each, MAX_CLAIMS + 1))
    except (RecursionError, ValueError):
        raise Unavailable("unsupported", "the JSON is nested too deeply, or has too long a number") from None
    if len(found) > MAX_CLAIMS:
        raise Unavailable(
            "too_many_fields", f"the answer has more than Dubito's limit of {MAX_CLAIMS:,} fields"
        )
    return Fields(found)


def _of_output(
    answer: Generation, samples: Sequence[Generation], source: ValueIndex | None
) -> Iterator[FieldEvidence]:
    data = read_data(answer.text)
    if data.is_broken:
        yield FieldEvidence("", None, is_broken=True)
    tokens = () if isinstance(answer.tokens, Skipped) else answer.tokens
    rivals = [sample_data(sample.text, sample) for sample in samples]
    yield from _of_data(answer.text, data, rivals, tokens, source, None)


def _of_calls(
    answer: Generation, samples: Sequence[Generation], source: ValueIndex | None
) -> Iterator[FieldEvidence]:
    calls = answer.tool_calls
    arguments = [read_data(call.arguments or "{}") for call in calls]
    counterparts = [(sample, paired_calls(calls, arguments, sample)) for sample in samples]
    for index, (call, data) in enumerate(zip(calls, arguments, strict=True)):
        # A sample that chose another tool counts against the choice, and says nothing of the arguments.
        rivals = [found[index] for _, found in counterparts if index in found]
        against = (0.0,) * sum(index not in found and not s.truncated for s, found in counterparts)
        parts = list(_of_data(call.arguments or "{}", data, rivals, (), source, call.id))
        if parts and not parts[0].path and data.value != {}:  # A custom tool's input is one text.
            yield FieldEvidence(
                "", call.id, parts[0].agreement + against, None, parts[0].is_grounded, value=call.name
            )
        else:
            yield FieldEvidence(
                "", call.id, (1.0,) * len(rivals) + against, is_broken=data.is_broken, value=call.name
            )
            yield from (part for part in parts if part.path)


def paired_calls(
    calls: Sequence[ToolCall], arguments: Sequence[ParsedJson], sample: Generation
) -> dict[int, _SampleData]:
    """Parallel calls come in any order, so those to one tool are paired by their arguments."""
    mine, theirs = defaultdict(list), defaultdict(list)
    for index, call in enumerate(calls):
        mine[call.name].append(index)
    for call in sample.tool_calls:
        theirs[call.name].append(sample_data(call.arguments or "{}", sample))
    found = {}
    for name, indices in mine.items():
        rivals = theirs[name]
        matches = match_by_content([arguments[i].value for i in indices], [data.value for data, _ in rivals])
        for index, other in with_leftovers(matches, len(indices), len(rivals)).items():
            found[indices[index]] = rivals[other]
    return found


def sample_data(text: str, sample: Generation) -> _SampleData:
    """Read a sample's output, or the arguments of one of its calls."""
    data = read_data(text)
    return data, sample.truncated and (data.is_broken or isinstance(data.value, str))


def _of_data(
    text: str,
    data: ParsedJson,
    rivals: Sequence[_SampleData],
    tokens: Sequence[Token],
    source: ValueIndex | None,
    call_id: str | None,
) -> Iterator[FieldEvidence]:
    agreed = [(agreement(data.value, rival.value, is_cut), is_cut) for rival, is_cut in rivals]
    for leaf in leaves(text, data):
        shares = (found.get(leaf.path, 0.0) for found, is_cut in agreed if leaf.path in found or not is_cut)
        is_grounded = source.has(leaf.value) if source else None
        yield FieldEvidence(
            pointer(leaf.path), call_id, tuple(shares), value_nll(leaf, tokens), is_grounded, value=leaf.value
        )


def value_nll(leaf: Leaf, tokens: Sequence[Token]) -> float | None:
    """Prose is improbable for its wording, so its tokens say little."""
    if isinstance(leaf.value, str) and is_free_text(leaf.value):
        return None
    first = bisect_right(tokens, leaf.span.start, key=lambda token: token.end)
    own = tokens[first : bisect_left(tokens, leaf.span.end, key=lambda token: token.start)]
    covered = sum(end - start for start, end in {(token.start, token.end) for token in own})
    return -sum(token.logprob for token in own) if covered >= leaf.span.end - leaf.span.start else None
