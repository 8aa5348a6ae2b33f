"""Turn generated tokens into OpenAI's replies, whole or in chunks."""

import codecs
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

from dubito.workers.embedded.request import CompletionRequest, GenerationOptions

FinishReason = Literal["stop", "length"]
Json = dict[str, object]


class GeneratedToken(Struct, frozen=True):
    """A token with its logprob and its likeliest alternatives."""

    data: bytes
    """Empty for a control token, such as the one that ends a turn."""
    name: str
    """The vocabulary's spelling, which is all that a control token has."""
    logprob: float
    alternatives: tuple["GeneratedToken", ...] = ()


class ChoiceDelta(Struct, frozen=True):
    """The next tokens of choice `index` that are safe to send."""

    index: int
    tokens: tuple[GeneratedToken, ...]
    finish_reason: FinishReason | None = None

    @property
    def text(self) -> str:
        return b"".join(token.data for token in self.tokens).decode(errors="replace")


class TokenBuffer:
    """Holds a choice's tokens back while they end in half a character, or in what may become a stop."""

    def __init__(self, index: int, stops: Iterable[str]) -> None:
        self._index = index
        self._stops = [stop.encode() for stop in stops]
        self._held: list[GeneratedToken] = []

    def add(self, token: GeneratedToken, finish_reason: FinishReason | None = None) -> ChoiceDelta | None:
        """Take the next token, and return what can now be sent, if anything."""
        if token.data:
            self._held.append(token)
        data = b"".join(token.data for token in self._held)
        if found := [data.index(stop) for stop in self._stops if stop in data]:
            return self._release(min(found), "stop")
        if finish_reason or (data and not self._undecided(data)):
            return self._release(len(data), finish_reason)
        return None

    def _undecided(self, data: bytes) -> bool:
        _, complete = codecs.utf_8_decode(data, "replace", False)
        starts = (stop[:size] for stop in self._stops for size in range(1, min(len(stop), len(data) + 1)))
        return complete < len(data) or any(map(data.endswith, starts))

    def _release(self, size: int, finish_reason: FinishReason | None) -> ChoiceDelta:
        """A token that runs into a stop sequence is cut there, so that the tokens always spell the text."""
        tokens = []
        for token in self._held:
            if size > 0:
                tokens.append(structs.replace(token, data=token.data[:size]))
            size -= len(token.data)
        self._held.clear()
        return ChoiceDelta(self._index, tuple(tokens), finish_reason)


class ReplyBuilder(ABC):
    """Builds the JSON of one request's reply. Each API has a subclass."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, options: GenerationOptions, model: str, fingerprint: str = "dubito-embedded") -> None:
        self._options = options
        self._head: Json = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
            "system_fingerprint": fingerprint,
        }

    def whole(self, deltas: Iterable[ChoiceDelta], usage: Json) -> Json:
        by_choice: list[list[ChoiceDelta]] = [[] for _ in range(self._options.n)]
        for delta in deltas:
            by_choice[delta.index].append(delta)
        choices = [self._choice(_joined(own)) for own in by_choice]
        return self._head | {"object": self.whole_object, "choices": choices, "usage": usage}

    def opening(self) -> list[Json]:
        return []

    def chunks(self, delta: ChoiceDelta) -> list[Json]:
        """Return a delta's chunks. As from OpenAI, the finish reason comes in a chunk of its own."""
        parts = [ChoiceDelta(delta.index, delta.tokens)] if delta.tokens else []
        if delta.finish_reason:
            parts.append(ChoiceDelta(delta.index, (), delta.finish_reason))
        return [self._chunk([self._choice(part)]) for part in parts]

    def usage_chunk(self, usage: Json) -> Json:
        return self._chunk([]) | {"usage": usage}

    def _chunk(self, choices: list[Json]) -> Json:
        return self._head | {"object": self.chunk_object, "choices": choices}

    def _choice(self, delta: ChoiceDelta) -> Json:
        wanted = self._options.alternatives is not None and (delta.tokens or not self._options.stream)
        logprobs = self._logprobs(delta) if wanted else None
        ending = {"logprobs": logprobs, "finish_reason": delta.finish_reason}
        return {"index": delta.index, **self._content(delta), **ending}

    @abstractmethod
    def _content(self, delta: ChoiceDelta) -> Json: ...

    @abstractmethod
    def _logprobs(self, delta: ChoiceDelta) -> Json: ...


class ChatBuilder(ReplyBuilder):
    """Builds a chat completion."""

    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> list[Json]:
        # These carry no tokens: OpenAI's Python SDK counts the logprobs of a first chunk twice.
        role: Json = {"delta": {"role": "assistant", "content": ""}, "logprobs": None, "finish_reason": None}
        return [self._chunk([{"index": index, **role}]) for index in range(self._options.n)]

    def _content(self, delta: ChoiceDelta) -> Json:
        if not self._options.stream:
            return {"message": {"role": "assistant", "content": delta.text, "refusal": None}}
        return {"delta": {"content": delta.text} if delta.tokens else {}}

    def _logprobs(self, delta: ChoiceDelta) -> Json:
        content = [
            logprob_entry(token) | {"top_logprobs": [logprob_entry(other) for other in token.alternatives]}
            for token in delta.tokens
        ]
        return {"content": content, "refusal": None}


class CompletionBuilder(ReplyBuilder):
    """Builds a legacy completion."""

    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, request: CompletionRequest, model: str) -> None:
        super().__init__(request, model)
        self._offsets = [len(request.text)] * request.n  # OpenAI counts from the start of the prompt.

    def _content(self, delta: ChoiceDelta) -> Json:
        return {"text": delta.text}

    def _logprobs(self, delta: ChoiceDelta) -> Json:
        decoder, offsets = codecs.getincrementaldecoder("utf-8")("replace"), []
        for token in delta.tokens:
            offsets.append(self._offsets[delta.index])
            self._offsets[delta.index] += len(decoder.decode(token.data))
        return {
            "tokens": [_spelling(token, "bytes:") for token in delta.tokens],
            "token_logprobs": [token.logprob for token in delta.tokens],
            "top_logprobs": [
                {_spelling(other, "bytes:"): other.logprob for other in (*token.alternatives, token)}
                for token in delta.tokens
            ],
            "text_offset": offsets,
        }


def usage(prompt_tokens: int, completion_tokens: int) -> Json:
    """Return a reply's `usage`."""
    total = prompt_tokens + completion_tokens
    return {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, "total_tokens": total}


def _joined(deltas: list[ChoiceDelta]) -> ChoiceDelta:
    tokens = tuple(token for delta in deltas for token in delta.tokens)
    return ChoiceDelta(deltas[-1].index, tokens, deltas[-1].finish_reason)


def logprob_entry(token: GeneratedToken) -> Json:
    """Return a token as chat completions list it in `logprobs`."""
    return {"token": _spelling(token), "logprob": token.logprob, "bytes": list(token.data) or None}


def _spelling(token: GeneratedToken, escape_prefix: str = "") -> str:
    try:
        return token.data.decode() or token.name
    except UnicodeDecodeError:
        return escape_prefix + "".join(f"\\x{byte:02x}" for byte in token.data)
