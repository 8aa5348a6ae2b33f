"""Asking the served model what a reply does not show, and the evidence that comes of it."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.generation import Generation, Messages, Token
from dubito.core.judging import Vector


class States(Struct, frozen=True):
    """What went on inside the model while it read one text."""

    fingerprint: str
    """Of the model's weights."""
    entropies: tuple[float, ...]
    """Over the whole vocabulary, for each token."""
    means: tuple[Vector, ...]
    """For each layer that was asked for and exists, the mean state of the positions that predict the text."""


class Draws(Struct, frozen=True):
    """For each draw of a Bayesian adapter's weights, the probability of each label."""

    draws: tuple[tuple[float, ...], ...]


class Probe(Protocol):
    """Each method raises `Unavailable` with what the server lacks. An equal call is made only once."""

    @property
    def is_white_box(self) -> bool:
        """Whether the server is known to show more than its replies."""

    @property
    def can_force(self) -> bool: ...

    @property
    def is_busy(self) -> bool:
        """Whether a call that reads given text would have to wait for others'."""

    def hides_reasoning(self, answers: Sequence[Generation]) -> bool:
        """Whether the answers may follow from text that cannot be given back to the model."""

    async def force(self, messages: Messages, text: str) -> tuple[Token, ...]:
        """The tokens of `text`, with the logprobs that they would have as the answer to `messages`."""

    async def first_token(self, messages: Messages) -> Token:
        """Of the greedy answer, with its alternatives."""

    async def states(self, messages: Messages, text: str, layers: Sequence[int]) -> States: ...

    async def last_states(self, messages: Messages, texts: Sequence[str]) -> tuple[Vector, ...]:
        """For each text, the hidden state at its end."""

    async def draws(self, messages: Messages) -> Draws: ...


class ClaimContrasts(Struct, frozen=True):
    """How much likelier the tokens are without the context than with it, as a mean logprob."""

    of_answer: float
    of_claims: tuple[float | None, ...]


class ClaimVerdicts(Struct, frozen=True):
    """For each claim, the probability with which the model calls it false."""

    items: tuple[float, ...]
