"""An answer that the caller has already, with the logprobs and samples that it may come with."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from dubito.core.errors import ApiError
from dubito.core.generation import Generation
from dubito.core.limits import MAX_GIVEN_SAMPLES
from dubito.wire.objects import NULL, is_object, is_set, mended
from dubito.wire.tokens import read_entries, trusted_tokens


class _GivenMessage(Struct):
    role: str
    content: str | list[dict[str, Any]] | None = None


class _Sample(Struct):
    text: str
    logprobs: Raw = NULL


class _Body(Struct):
    messages: Annotated[list[_GivenMessage], Meta(min_length=1)]
    answer: str
    model: str = ""
    logprobs: Raw = NULL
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
    samples = None if body.samples is None else [_generation(s.text, s.logprobs) for s in body.samples]
    return GivenAnswer(body.model, _generation(body.answer, body.logprobs), samples)


def _generation(text: str, logprobs: Raw) -> Generation:
    entries = read_entries(logprobs)
    if is_set(logprobs) and not entries and not is_object(logprobs):
        message = "`logprobs` must be a list of {token, logprob} objects, or a choice's `logprobs` object."
        raise ApiError(400, "invalid_request", message, "logprobs")
    return Generation(text, trusted_tokens(entries, text, filtered=False))
