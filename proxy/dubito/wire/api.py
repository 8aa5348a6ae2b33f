"""What the three generating APIs have in common, and the interface over their differences."""

import hashlib
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.generation import Generation, Prompt
from dubito.core.report import Report
from dubito.wire.objects import INTEGER, NUMBER, Members, read
from dubito.wire.sse import Event

BYTES_PER_WORK = 25
# A cautious rate: English runs at about four bytes a token, Chinese at three.
_BYTES_PER_TOKEN = 3
_TOKENS_PER_ATTACHMENT = 1000


class Request(Struct, frozen=True):
    """A client's request: its body untouched, and what Dubito needs to know about it."""

    api: "Api"
    body: Members
    prompt: Prompt
    stream: bool
    choices: int
    prompt_tokens: int | None
    """An estimate, or None when part of the prompt is stored upstream."""
    max_tokens: int | None
    side_effect: str | None = None
    """The name of what makes a second call more than a second opinion."""
    is_batch: bool = False
    is_plain_text: bool = True
    """On the Responses API: whether its turns are all that the model reads."""

    @property
    def is_filtered(self) -> bool:
        """Whether the client cut the tail off the distribution that it samples from."""
        return (
            (read(self.body.get("top_p"), NUMBER) or 1) < 1
            or (read(self.body.get("top_k"), INTEGER) or 0) > 0
            or (read(self.body.get("min_p"), NUMBER) or 0) > 0
        )


class TokenCount(Struct, frozen=True):
    prompt: int
    completion: int


class Output(Struct, frozen=True):
    """What the model produced: one generation for each choice."""

    generations: Sequence[Generation]
    tokens: TokenCount | None
    envelope: Members = {}
    """The reply's outer object, or a stream's last chunk with its usage."""


class Reading(Struct, frozen=True):
    """How to read a reply."""

    filtered: bool = False
    hide_logprobs: bool = False
    """Dubito asked for them, so the client must not see them."""
    null_logprobs: bool = True
    """Whether this server writes `"logprobs": null` when it has none, or leaves the key out."""


class Stream(Protocol):
    """Relays a stream and collects its answer. It does no I/O: events go in and bytes come out."""

    @property
    def is_complete(self) -> bool:
        """Whether the whole answer has passed, so that what follows is being held."""

    @property
    def has_failed(self) -> bool:
        """Whether the upstream reported an error."""

    def feed(self, event: Event) -> bytes:
        """What to send the client now."""

    def output(self) -> Output: ...

    def release(self, report: Report) -> bytes:
        """What was held, now carrying the report. Nothing is held after this."""

    def error_event(self, error: dict[str, str | None]) -> bytes: ...


class Api(Protocol):
    path: str
    length_field: str
    lacks: frozenset[str]
    """Fields that samples would use, had this API got them."""

    def read_request(self, body: Members, model: str) -> Request: ...

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        """The members that ask for logprobs. `as_count` is for servers that take a number, not a flag."""

    def asks_for_logprobs(self, body: Members) -> bool: ...

    def read_reply(self, body: Members, reading: Reading) -> tuple[Members, Output]:
        """The body for the client, and the answer in it."""

    def stream(self, request: Request, reading: Reading) -> Stream: ...


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


_USAGE = Decoder(_Usage)


def read_token_count(data: Raw | None) -> TokenCount | None:
    usage = read(data, _USAGE) or _Usage()
    prompt = usage.prompt_tokens or usage.input_tokens
    return TokenCount(prompt, usage.completion_tokens or usage.output_tokens or 0) if prompt else None


def read_content(content: Any) -> tuple[str, int]:
    """The text of a message's content, and how many other parts (images, audio, files) it has."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "", 0
    texts = [part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str)]
    return "\n".join(texts), len(content) - len(texts)


def attached_in(messages: Raw | None, count: int) -> str:
    return hashlib.sha256(messages).hexdigest() if messages and count else ""


def estimate_tokens(*texts: str, other_bytes: int = 0, attachments: int = 0) -> int:
    size = other_bytes + sum(len(text) if text.isascii() else len(text.encode()) for text in texts)
    return -(-size // _BYTES_PER_TOKEN) + 4 * len(texts) + _TOKENS_PER_ATTACHMENT * attachments


def work_in(data: bytes) -> int:
    """The work of reading this JSON, in the characters of text that `offload` counts."""
    return len(data) // BYTES_PER_WORK


def size_of(body: Members, *names: str) -> int:
    return sum(len(body[name]) for name in names if name in body)
