"""What a model was asked and what it said, whatever the protocol."""

import hashlib
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from dubito.core.errors import Skipped, Unavailable

Kind = Literal["factual", "structured", "tool_call", "refusal", "creative", "no_claims"]

ASSERT_NOTHING = {
    "refusal": Skipped("asserts_nothing", "the model declined to answer"),
    "creative": Skipped("asserts_nothing", "the answer is creative writing, which is meant to vary"),
    "no_claims": Skipped("asserts_nothing", "the answer makes no claim that could be checked"),
}
"""The kinds of answer that cannot be wrong, each with the reason why it has no score."""

QUESTION_CHARACTERS = 2000


class Span(Struct, frozen=True, order=True, gc=False):
    """A slice of a text, in code points."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]


class Turn(Struct, frozen=True):
    """One message of the client's request, as text."""

    role: str
    text: str


class Message(Struct, frozen=True):
    """A turn of a request that Dubito makes of its own."""

    role: str
    text: str
    stands_for: int | None = None
    """The position of the client's turn whose images and tool calls it keeps."""


Messages = tuple[Message, ...]


def last_user_turn(turns: Sequence[Turn] | Messages) -> int | None:
    """Return the position of the last turn that the user wrote, if there is one."""
    return next((at for at in reversed(range(len(turns))) if turns[at].role == "user"), None)


class Tool(Struct, frozen=True):
    """A function that the request lets the model call."""

    name: str
    parameters: bytes = b""
    """The JSON Schema of its arguments, if it has one."""


class Contract(Struct, frozen=True):
    """What a request lays down for the form of its answer."""

    tools: tuple[Tool, ...] = ()
    has_other_tools: bool = False
    """The model may also call tools that the request does not name, such as the upstream's own."""
    allowed: tuple[str, ...] | None = None
    """The only tools that `tool_choice` allows, if it limits them."""
    needs_call: bool = False
    output: bytes = b""
    """The JSON Schema of the output, if it has one."""


class Prompt(Struct, frozen=True):
    """What a model was asked."""

    model: str
    turns: tuple[Turn, ...]
    wants_json: bool = False
    schemas: tuple[bytes, ...] = ()
    """The request's tools and output format, as JSON."""
    labels: tuple[str, ...] = ()
    """The values to choose from, if the output format is an enum."""
    temperature: float | None = None
    attached: str = ""
    """A digest of its messages with their images, audio and files, if it has any."""
    is_partial: bool = False
    """The upstream holds more of it, such as earlier turns, than the request shows."""
    contract: Contract = Contract()
    earlier_calls: tuple[str, ...] = ()
    """The arguments of the model's calls in earlier turns."""

    @property
    def messages(self) -> Messages:
        """The turns, in the form in which Dubito sends them again."""
        return tuple(Message(turn.role, turn.text, at) for at, turn in enumerate(self.turns))

    @property
    def request(self) -> str:
        """The text of the last user turn."""
        return "" if (last := last_user_turn(self.turns)) is None else self.turns[last].text

    @property
    def sources(self) -> tuple[str, ...]:
        """The texts that an answer may rest on: never the model's own earlier words."""
        return tuple(turn.text for turn in self.turns if turn.role != "assistant" and turn.text)

    @property
    def question(self) -> str:
        """What judges see: the last user turn, after the exchange before it, which it may refer to."""
        spoken = [turn for turn in self.turns if turn.role in ("user", "assistant") and turn.text]
        while spoken and spoken[-1].role != "user":
            spoken.pop()
        return "\n".join(turn.text for turn in spoken[-3:])[-QUESTION_CHARACTERS:]

    @property
    def digest(self) -> str:
        """A digest that is equal for repeats of a request."""
        return hashlib.sha256(msgspec.json.encode(self.turns) + self.attached.encode()).hexdigest()[:24]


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
    """A call that the model asks the app to make. `arguments` is JSON, as the model wrote it."""

    id: str
    name: str
    arguments: str


class Unchecked(Struct, frozen=True):
    """A part of an answer that was not checked. It has offsets only if it stands in the answer's text."""

    reason: Literal["reasoning", "commentary", "code", "beside_tool_call", "unreadable"]
    start: int | None = None
    end: int | None = None

    @property
    def span(self) -> Span | None:
        return None if self.start is None or self.end is None else Span(self.start, self.end)


NO_LOGPROBS = Skipped("unsupported", "the upstream returned no logprobs")


class Generation(Struct, frozen=True):
    """One output of the model: the served answer or a sample."""

    text: str
    tokens: tuple[Token, ...] | Skipped = NO_LOGPROBS
    """In order of position, with gaps where logprobs were missing; or why there are none to trust."""
    tool_calls: tuple[ToolCall, ...] = ()
    refused: bool = False
    truncated: bool = False
    model: str = ""
    """For a sample, the model that it was drawn from."""
    unchecked: tuple[Unchecked, ...] = ()
    """What its protocol sets apart from the answer, or Dubito could not read. The latter never passes."""

    def trusted_tokens(self) -> tuple[Token, ...]:
        """Return the tokens, or raise `Unavailable` with the reason why there are none to trust."""
        if isinstance(self.tokens, Skipped):
            raise Unavailable(self.tokens.code, self.tokens.message)
        return self.tokens

    @property
    def size(self) -> int:
        return len(self.text) + sum(len(call.arguments) for call in self.tool_calls)


def is_cut_alike(sample: Generation, answer: Generation) -> bool:
    """Whether one length cap seems to have cut both off. As many tokens can spell a third fewer letters."""
    return sample.truncated and answer.truncated and 3 * len(sample.text) >= 2 * len(answer.text)
