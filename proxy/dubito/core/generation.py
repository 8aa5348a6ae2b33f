"""What a model was asked and what it said, whatever the protocol."""

from typing import Literal

from msgspec import Struct

from dubito.core.errors import Skipped

Kind = Literal["factual", "structured", "tool_call", "refusal", "creative", "no_claims"]


class Span(Struct, frozen=True, order=True, gc=False):
    """A slice of a text, in code points."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


class Turn(Struct, frozen=True):
    role: str
    text: str


class Alternative(Struct, frozen=True, gc=False):
    """One of the likeliest tokens at a position."""

    token: str
    logprob: float


class Token(Struct, frozen=True, gc=False):
    """A generated token, placed in the text. The pieces of a split character all span that character."""

    start: int
    end: int
    logprob: float
    alternatives: tuple[Alternative, ...] = ()


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


NO_LOGPROBS = Skipped("unsupported", "the upstream returned no logprobs")


class Generation(Struct, frozen=True):
    """One output of the model: the served answer or a sample."""

    text: str
    tokens: tuple[Token, ...] | Skipped = NO_LOGPROBS
    """In order of position, with gaps where logprobs were missing; or why there are none to trust."""
    tool_calls: tuple[ToolCall, ...] = ()
    refused: bool = False
    truncated: bool = False
