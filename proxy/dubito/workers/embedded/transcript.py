"""Turn one choice's tokens into pieces of text that are safe to send."""

import codecs
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, structs

FinishReason = Literal["stop", "length"]


class Token(Struct, frozen=True):
    data: bytes
    """Empty for a control token, such as the one that ends a turn."""
    name: str
    """The vocabulary's spelling, which is all that a control token has."""
    logprob: float
    alternatives: tuple["Token", ...] = ()


class Piece(Struct, frozen=True):
    index: int
    tokens: tuple[Token, ...]
    finish_reason: FinishReason | None = None

    @property
    def text(self) -> str:
        return b"".join(token.data for token in self.tokens).decode(errors="replace")


class Transcript:
    """Holds tokens back while they end in half a character, or in what may become a stop sequence."""

    def __init__(self, index: int, stops: Iterable[str]) -> None:
        self._index = index
        self._stops = [stop.encode() for stop in stops]
        self._held: list[Token] = []

    def add(self, token: Token, finish_reason: FinishReason | None = None) -> Piece | None:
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

    def _release(self, size: int, finish_reason: FinishReason | None) -> Piece:
        """A token that runs into a stop sequence is cut there, so that the tokens always spell the text."""
        tokens = []
        for token in self._held:
            if size > 0:
                tokens.append(structs.replace(token, data=token.data[:size]))
            size -= len(token.data)
        self._held.clear()
        return Piece(self._index, tuple(tokens), finish_reason)
