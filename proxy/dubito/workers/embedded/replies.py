"""OpenAI's reply shapes, whole and in chunks."""

import codecs
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable

from dubito.workers.embedded.request import CompletionRequest, Options
from dubito.workers.embedded.transcript import Piece, Token

Json = dict[str, object]


class Reply(ABC):
    id_prefix: str
    whole_object: str
    chunk_object: str

    def __init__(self, options: Options, model: str, fingerprint: str = "dubito-embedded") -> None:
        self._options = options
        self._head: Json = {
            "id": f"{self.id_prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
            "system_fingerprint": fingerprint,
        }

    def whole(self, pieces: Iterable[Piece], usage: Json) -> Json:
        by_choice: list[list[Piece]] = [[] for _ in range(self._options.n)]
        for piece in pieces:
            by_choice[piece.index].append(piece)
        choices = [self._choice(_joined(own)) for own in by_choice]
        return self._head | {"object": self.whole_object, "choices": choices, "usage": usage}

    def opening(self) -> list[Json]:
        return []

    def chunks(self, piece: Piece) -> list[Json]:
        """As from OpenAI, the finish reason comes in a chunk of its own."""
        parts = [Piece(piece.index, piece.tokens)] if piece.tokens else []
        if piece.finish_reason:
            parts.append(Piece(piece.index, (), piece.finish_reason))
        return [self._chunk([self._choice(part)]) for part in parts]

    def usage_chunk(self, usage: Json) -> Json:
        return self._chunk([]) | {"usage": usage}

    def _chunk(self, choices: list[Json]) -> Json:
        return self._head | {"object": self.chunk_object, "choices": choices}

    def _choice(self, piece: Piece) -> Json:
        wanted = self._options.alternatives is not None and (piece.tokens or not self._options.stream)
        logprobs = self._logprobs(piece) if wanted else None
        ending = {"logprobs": logprobs, "finish_reason": piece.finish_reason}
        return {"index": piece.index, **self._content(piece), **ending}

    @abstractmethod
    def _content(self, piece: Piece) -> Json: ...

    @abstractmethod
    def _logprobs(self, piece: Piece) -> Json: ...


class ChatReply(Reply):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> list[Json]:
        # These carry no tokens: OpenAI's Python SDK counts the logprobs of a first chunk twice.
        role: Json = {"delta": {"role": "assistant", "content": ""}, "logprobs": None, "finish_reason": None}
        return [self._chunk([{"index": index, **role}]) for index in range(self._options.n)]

    def _content(self, piece: Piece) -> Json:
        if not self._options.stream:
            return {"message": {"role": "assistant", "content": piece.text, "refusal": None}}
        return {"delta": {"content": piece.text} if piece.tokens else {}}

    def _logprobs(self, piece: Piece) -> Json:
        content = [
            entry(token) | {"top_logprobs": [entry(other) for other in token.alternatives]}
            for token in piece.tokens
        ]
        return {"content": content, "refusal": None}


class CompletionReply(Reply):
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, request: CompletionRequest, model: str) -> None:
        super().__init__(request, model)
        self._offsets = [len(request.text)] * request.n  # OpenAI counts from the start of the prompt.

    def _content(self, piece: Piece) -> Json:
        return {"text": piece.text}

    def _logprobs(self, piece: Piece) -> Json:
        decoder, offsets = codecs.getincrementaldecoder("utf-8")("replace"), []
        for token in piece.tokens:
            offsets.append(self._offsets[piece.index])
            self._offsets[piece.index] += len(decoder.decode(token.data))
        return {
            "tokens": [_spelling(token, "bytes:") for token in piece.tokens],
            "token_logprobs": [token.logprob for token in piece.tokens],
            "top_logprobs": [
                {_spelling(other, "bytes:"): other.logprob for other in (*token.alternatives, token)}
                for token in piece.tokens
            ],
            "text_offset": offsets,
        }


def usage(prompt_tokens: int, completion_tokens: int) -> Json:
    total = prompt_tokens + completion_tokens
    return {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, "total_tokens": total}


def _joined(pieces: list[Piece]) -> Piece:
    tokens = tuple(token for piece in pieces for token in piece.tokens)
    return Piece(pieces[-1].index, tokens, pieces[-1].finish_reason)


def entry(token: Token) -> Json:
    return {"token": _spelling(token), "logprob": token.logprob, "bytes": list(token.data) or None}


def _spelling(token: Token, escape_prefix: str = "") -> str:
    try:
        return token.data.decode() or token.name
    except UnicodeDecodeError:
        return escape_prefix + "".join(f"\\x{byte:02x}" for byte in token.data)
