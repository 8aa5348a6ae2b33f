"""An answer that the caller has already, with the logprobs and samples that it may come with."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from dubito.core.errors import ApiError
from dubito.core.generation import Generation, ToolCall
from dubito.core.limits import MAX_GIVEN_SAMPLES
from dubito.text.json_data import json_in
from dubito.wire.objects import NULL, TEXT, is_object, is_set, items, mended, raw, read
from dubito.wire.parts import read_call
from dubito.wire.tokens import read_entries, trusted_tokens

_LONGEST_NAME = 200


class _GivenMessage(Struct):
    role: str
    content: str | list[dict[str, Any]] | None = None


class _Sample(Struct):
    text: str | None = None
    logprobs: Raw = NULL
    tool_calls: Raw = NULL
    model: Raw = NULL


class _Body(Struct):
    messages: Annotated[list[_GivenMessage], Meta(min_length=1)]
    answer: str | None = None
    model: str = ""
    logprobs: Raw = NULL
    tool_calls: Raw = NULL
    samples: Annotated[list[_Sample], Meta(max_length=MAX_GIVEN_SAMPLES)] | None = None


class GivenAnswer(Struct, frozen=True):
    """The body of `POST /v1/uncertainty`: an answer, and its samples if the caller has them."""

    model: str
    answer: Generation
    samples: list[Generation] | None


def read_given(data: bytes) -> GivenAnswer:
    """Read a `GivenAnswer` from what is known to be a JSON object, or raise `ApiError`."""
    try:
        try:
            body = msgspec.json.decode(data, type=_Body)
        except (msgspec.DecodeError, UnicodeError):
            body = msgspec.json.decode(mended(data), type=_Body)
    except msgspec.ValidationError as error:
        raise ApiError(400, "invalid_request", f"{str(error).replace('`$.', '`')}.") from None
    answer = _generation(body.answer, body.logprobs, body.tool_calls, "answer")
    samples = [
        _generation(sample.text, sample.logprobs, sample.tool_calls, f"samples[{at}].text", sample.model)
        for at, sample in enumerate(body.samples or ())
    ]
    return GivenAnswer(body.model, answer, None if body.samples is None else samples)


def read_calls(given: Raw) -> tuple[ToolCall, ...]:
    """Read tool calls as either protocol writes them, or as `{name, arguments}`. Raise `ApiError` if not."""
    calls: list[ToolCall] = []
    for item in items(given):
        parts = [] if isinstance(item, Raw) else read_call(item)
        if not parts or not all(part.name for part in parts):
            message = "`tool_calls` must be a list of {function: {name, arguments}} or {name, arguments}."
            raise ApiError(400, "invalid_request", message, "tool_calls")
        calls += [ToolCall(part.id or f"call_{len(calls)}", part.name, part.text) for part in parts]
    return tuple(calls)


def _only_spells(text: str, calls: tuple[ToolCall, ...]) -> bool:
    """Whether a text is just these calls as JSON, which logs often keep in place of an empty answer."""
    try:
        return [call.name for call in read_calls(raw(json_in(text)))] == [call.name for call in calls]
    except (ApiError, ValueError, OverflowError):
        return False


def _generation(text: str | None, logprobs: Raw, tool_calls: Raw, name: str, model: Raw = NULL) -> Generation:
    if calls := read_calls(tool_calls):
        text = "" if text is None or _only_spells(text, calls) else text
    elif text is None:
        raise ApiError(400, "invalid_request", f"`{name}` is missing, and so is `tool_calls`.")
    entries = read_entries(logprobs)
    if is_set(logprobs) and not entries and not is_object(logprobs):
        message = "`logprobs` must be a list of {token, logprob} objects, or a choice's `logprobs` object."
        raise ApiError(400, "invalid_request", message, "logprobs")
    return Generation(
        text,
        trusted_tokens(entries, text, filtered=False),
        calls,
        model=(read(model, TEXT) or "")[:_LONGEST_NAME],
    )
