"""The `Api` interface that each protocol implements, and what the protocols have in common."""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal, Protocol

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from dubito.core.errors import ApiError, Unavailable
from dubito.core.generation import Generation, Messages, Prompt
from dubito.core.report import Report
from dubito.wire.objects import INTEGER, NUMBER, TEXT, Members, raw, read
from dubito.wire.sse import ServerSentEvent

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
    reasoning_effort: str | None = None
    why_not_varied: str | None = None
    """Why it cannot be sent with other messages, if it cannot."""
    default_cap: int | None = None
    """The length cap that the protocol sets when the client does not. Some servers set none."""
    least_cap: int = 0
    """The lowest length cap that the server would take with it."""
    is_more_than_text: bool = False
    """Its answer may come with citations, or with a record of the server's own work, in among the text."""
    needs_reasoning_first: bool = False
    """The next request must bring the model's reasoning back, ahead of its text."""

    def for_model(self, model: str) -> "Request":
        """Return the same request, for another model."""
        return replace(
            self, body={**self.body, "model": raw(model)}, prompt=replace(self.prompt, model=model)
        )

    def with_messages(self, messages: Messages) -> "Request":
        """Return the same request with other messages, perhaps in another API, or raise `Unavailable`."""
        if self.why_not_varied:
            raise Unavailable("unsupported", self.why_not_varied)
        return self.api.with_messages(self, messages)

    def require_repeatable(self) -> None:
        """Raise `Unavailable` if a second call would do more than give a second opinion."""
        if self.side_effect:
            raise Unavailable("side_effects", f"a request with {self.side_effect} is never sent twice")
        if "online" in self.prompt.model.split(":")[1:]:  # OpenRouter's short form of its search plugin.
            raise Unavailable("side_effects", "an :online model searches the web on every call")
        if self.is_batch:
            raise Unavailable("unsupported", "a batch of prompts is not sampled")

    @property
    def is_filtered(self) -> bool:
        """Whether the client cut the tail off the distribution that it samples from."""
        return (
            (read(self.body.get("top_p"), NUMBER) or 1) < 1
            or (read(self.body.get("top_k"), INTEGER) or 0) > 0
            or (read(self.body.get("min_p"), NUMBER) or 0) > 0
        )


class TokenCount(Struct, frozen=True):
    """The tokens that a call took, or may take."""

    prompt: int
    completion: int
    reasoning: int = 0
    """The part of `completion` that the reply's usage puts down to reasoning."""
    cached: int = 0
    """The part of `prompt` that the upstream's cache held."""
    cache_written: int = 0
    """The part of `prompt` that it took into its cache, for a fee."""


class Output(Struct, frozen=True):
    """What the model produced: one generation for each choice."""

    generations: Sequence[Generation]
    tokens: TokenCount | None
    envelope: Members = {}
    """The reply's outer object, or a stream's last chunk with its usage."""
    other_versions: Sequence[tuple[int, Generation]] = ()
    """What some clients would read in place of a choice, each with that choice's position."""
    rest: Sequence[Members] = ()
    """What a stream has had beside its text, for its protocol's `Writer`."""

    @classmethod
    def of(cls, choices: Sequence[Sequence[Generation]], envelope: Members) -> "Output":
        """Make it from the versions of each choice."""
        others = [(position, other) for position, versions in enumerate(choices) for other in versions[1:]]
        tokens = read_token_count(envelope.get("usage"))
        return cls([versions[0] for versions in choices], tokens, envelope, others)

    def kept(self, names: Sequence[str]) -> dict[str, Any]:
        """Return these members of the envelope."""
        return {name: self.envelope[name] for name in names if name in self.envelope}


class ReadOptions(Struct, frozen=True):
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

    @property
    def texts(self) -> Sequence[str]:
        """The text so far of each choice. It costs next to nothing."""

    def feed(self, event: ServerSentEvent) -> bytes:
        """Take in an event, and return what to send the client now. Raise if it cannot be read."""

    def pass_unread(self, event: ServerSentEvent) -> bytes:
        """Return what to send now for an event that `feed` could not read."""

    def output(self) -> Output:
        """Return what has been said so far."""

    def release(self, report: Report) -> bytes:
        """Return what was held, now carrying the report. Nothing is held after this."""

    def error_event(self, error: ApiError) -> bytes: ...


Ending = Literal["intact", "changed", "cut"]
"""How a guarded answer ends: as the model wrote it, with parts taken out, or broken off."""


class Writer(Protocol):
    """Writes a stream afresh from text that has passed, so that nothing else can go out with it."""

    def text(self, text: str, logprobs: Sequence[dict[str, Any]] = ()) -> bytes:
        """Return the events that add this text, after the opening ones if it is the first."""

    def end(self, output: Output, report: Report, ending: Ending) -> bytes:
        """Return the closing events. Only an intact answer gets all else that `output` holds."""

    def error_event(self, error: ApiError, report: Report | None = None) -> bytes: ...


class Api(Protocol):
    """A protocol for generating text. No code outside its module asks which protocol it has."""

    path: str
    answer_field: str
    """The member that tells a reply from an error."""
    lacks: frozenset[str]
    """Fields that samples would use, had this API got them."""
    takes_messages: bool
    """Whether the server puts the prompt into a chat template."""
    stores_replies: bool
    """Whether the server keeps a reply unless it is told not to."""

    def read_request(self, body: Members, model: str) -> Request: ...

    def with_messages(self, request: Request, messages: Messages) -> Request: ...

    def continued(self, request: Request, said: str, told: str) -> Request:
        """Return the request after two more turns: the model's and the user's. It may raise `Unavailable`."""

    def as_plain_chat(self, request: Request) -> dict[str, Any]:
        """Return the conversation and its tools as any chat server takes them, or raise `Unavailable`."""

    def asks_for_logprobs(self, body: Members) -> bool: ...

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        """Return the members that ask for logprobs. `as_count` is for servers that take a number."""

    def length_field(self, body: Members, preferred: str | None, is_refused: bool = False) -> str:
        """Name the cap on an answer's length: the server's `preferred` one, or another if that is refused."""

    def read_reply(self, body: Members, options: ReadOptions) -> tuple[Members, Output]:
        """Return the body for the client, and the answer in it."""

    def stream_fields(self) -> Members:
        """Return the members that ask for a stream with its usage."""

    def stream(self, request: Request, options: ReadOptions) -> Stream: ...

    def writer(self, request: Request, output: Output) -> Writer:
        """Return the writer for a stream that began with `output`."""

    def blank(self, event: Members) -> dict[str, Any] | None:
        """Return an event like this one that adds nothing, or None if this one adds no text."""

    def closes_text(self, event: Members) -> bool:
        """Whether no text may follow this event, unless another event opens a place for it."""

    def rewrite(
        self, request: Request, output: Output, texts: Sequence[str], report: Report, as_stream: bool
    ) -> bytes:
        """Return a reply whose choices say `texts` in place of `output`.

        Build it afresh from fields that are known to be harmless, since reasoning, logprobs, token ids and
        whatever else a server adds would give the first text away.
        """

    def error_body(self, error: ApiError, report: Report | None = None) -> bytes: ...


class _UsageDetails(Struct):
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _UsageDetails | None = None
    input_tokens_details: _UsageDetails | None = None
    completion_tokens_details: _UsageDetails | None = None
    output_tokens_details: _UsageDetails | None = None


class _Reasoning(Struct):
    effort: str | None = None


_USAGE, _REASONING = Decoder(_Usage), Decoder(_Reasoning)


def read_effort(body: Members) -> str | None:
    """Return the reasoning effort that a request asks for, in either of OpenAI's spellings."""
    return (
        read(body.get("reasoning_effort"), TEXT)
        or (read(body.get("reasoning"), _REASONING) or _Reasoning()).effort
    )


def read_token_count(data: Raw | None) -> TokenCount | None:
    """Read a reply's `usage`."""
    usage = read(data, _USAGE) or _Usage()
    # Anthropic counts what its cache held, or took in, apart from the other input.
    cached, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    if not (prompt := usage.prompt_tokens or (usage.input_tokens or 0) + cached + written):
        return None
    of_prompt = usage.prompt_tokens_details or usage.input_tokens_details or _UsageDetails()
    cached = max(0, min(prompt, cached or of_prompt.cached_tokens or usage.prompt_cache_hit_tokens or 0))
    listed = usage.completion_tokens or usage.output_tokens or 0
    details = usage.completion_tokens_details or usage.output_tokens_details or _UsageDetails()
    # Gemini bills its thinking, but shows it only in the total.
    unlisted = max(0, (usage.total_tokens or 0) - prompt - listed)
    reasoning = max(unlisted, details.reasoning_tokens or 0)
    return TokenCount(
        prompt, max(listed + unlisted, reasoning), reasoning, cached, max(0, min(written, prompt - cached))
    )


def read_content(content: Any) -> tuple[str, int]:
    """Return the text of a message's content, and how many other parts (images, audio, files) it has."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "", 0
    texts = [part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str)]
    return "\n".join(texts), len(content) - len(texts)


def attached_in(messages: Raw | None, count: int) -> str:
    """Return a digest of messages that have `count` attachments, or nothing if they have none."""
    return hashlib.sha256(messages).hexdigest() if messages and count else ""


def estimate_tokens(*texts: str, other_bytes: int = 0, attachments: int = 0) -> int:
    """Estimate a prompt's tokens, erring on the high side."""
    size = other_bytes + sum(len(text) if text.isascii() else len(text.encode()) for text in texts)
    return -(-size // _BYTES_PER_TOKEN) + 4 * len(texts) + _TOKENS_PER_ATTACHMENT * attachments


def tokens_of(output: Output, estimated_prompt: int) -> TokenCount:
    """Return the tokens that an output took, estimated where its usage does not say."""
    if output.tokens is None:
        return TokenCount(estimated_prompt, estimate_tokens(*(g.text for g in output.generations)))
    # llama.cpp's usage counts only the first choice.
    listed = sum(len(g.tokens) for g in output.generations if isinstance(g.tokens, tuple))
    return replace(output.tokens, completion=max(output.tokens.completion, listed))


def work_in(data: bytes) -> int:
    """Return the work of reading this JSON, in the characters of text that `offload` counts."""
    return len(data) // BYTES_PER_WORK


def size_of(body: Members, *names: str) -> int:
    """Return the bytes that these members take."""
    return sum(len(body[name]) for name in names if name in body)
