"""The requests that the embedded model accepts. It refuses other parameters by name."""

import re
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from dubito.core.errors import ApiError
from dubito.workers.serving import given_fields

MAX_CHOICES = 128

# Parameters that would change the answer and are not implemented, each with the values that ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "audio": (),
    "best_of": (1,),
    "echo": (False,),
    "frequency_penalty": (0,),
    "function_call": ("none", "auto"),
    "functions": ([],),
    "logit_bias": ({},),
    "min_p": (0,),
    "modalities": (["text"],),
    "presence_penalty": (0,),
    "prompt_logprobs": (),
    "reasoning_effort": ("none",),
    "repetition_penalty": (1,),
    "response_format": ({"type": "text"},),
    "suffix": ("",),
    "tool_choice": ("none", "auto"),
    "tools": ([],),
    "web_search_options": (),
}
_FIELD_AT_FAULT = re.compile(r"at `\$\.(\w+)|required field `(\w+)`$")

_Positive = Annotated[int, Meta(ge=1)]
_Alternatives = Annotated[int, Meta(ge=0, le=20)]
_Stop = Annotated[str, Meta(max_length=1000)]


class StreamOptions(Struct, frozen=True):
    include_usage: bool | None = None


class GenerationOptions(Struct, frozen=True, kw_only=True):
    """The parameters that chat and legacy completions have in common."""

    model: str = ""
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    seed: int | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1.0
    top_p: Annotated[float, Meta(ge=0, le=1)] = 1.0
    top_k: Annotated[int, Meta(ge=-1)] = 0
    stop: _Stop | Annotated[list[_Stop], Meta(max_length=16)] = ""
    max_tokens: _Positive | None = None
    max_completion_tokens: _Positive | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    cache_salt: str = ""

    @property
    def stops(self) -> list[str]:
        return [stop for stop in ([self.stop] if isinstance(self.stop, str) else self.stop) if stop]

    @property
    def alternatives(self) -> int | None:
        """How many top logprobs each token gets, or None for no logprobs at all."""
        return None


class ContentPart(Struct, frozen=True):
    type: str
    text: str = ""


class ChatMessage(Struct, frozen=True):
    """One of a request's `messages`."""

    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[object] | None = None

    def for_template(self) -> dict[str, str]:
        """Return the message as a chat template takes it, or raise `ApiError` if it is more than text."""
        if self.tool_calls or self.role in ("tool", "function"):
            raise _unsupported("messages", "tool calls or their results in 'messages'")
        parts = self.content if isinstance(self.content, list) else [ContentPart("text", self.content or "")]
        for part in parts:
            if part.type != "text":
                raise _unsupported("messages", f"'{part.type}' parts in 'messages', only text")
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "\n".join(part.text for part in parts)}


class ChatRequest(GenerationOptions, frozen=True):
    """A request for a chat completion."""

    messages: Annotated[list[ChatMessage], Meta(min_length=1)]
    logprobs: bool = False
    top_logprobs: _Alternatives = 0

    def __post_init__(self) -> None:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "invalid_value", "'top_logprobs' needs logprobs: true.", "top_logprobs")

    @property
    def alternatives(self) -> int | None:
        return self.top_logprobs if self.logprobs else None


class CompletionRequest(GenerationOptions, frozen=True):
    """A request for a legacy completion."""

    prompt: str | tuple[str]
    logprobs: _Alternatives | None = None

    @property
    def text(self) -> str:
        return self.prompt if isinstance(self.prompt, str) else self.prompt[0]

    @property
    def alternatives(self) -> int | None:
        return self.logprobs


class ForcingRequest(Struct, frozen=True):
    """A request to score each text as the answer to `messages`, or else as the continuation of `prompt`."""

    texts: Annotated[list[str], Meta(min_length=1, max_length=MAX_CHOICES)]
    messages: list[ChatMessage] = []
    prompt: str | None = None
    layers: list[Annotated[int, Meta(ge=0)]] | None = None
    """Those whose mean state is wanted. Without it, no states are returned."""
    cache_salt: str = ""


R = TypeVar("R", bound=Struct)


def parse(body: bytes, shape: type[R]) -> R:
    """Decode a body as `shape`, or raise an `ApiError` that names the parameter at fault."""
    given = given_fields(body)
    for name, neutral in _NEUTRAL.items():
        if name in given and given[name] not in neutral:
            raise _unsupported(name, f"'{name}'")
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        found = _FIELD_AT_FAULT.search(str(error))
        param = found and (found[1] or found[2])
        raise ApiError(400, "invalid_value", f"Invalid '{param}': {error}", param) from None


def _unsupported(param: str, what: str) -> ApiError:
    return ApiError(400, "unsupported_parameter", f"The embedded model does not support {what}.", param)
