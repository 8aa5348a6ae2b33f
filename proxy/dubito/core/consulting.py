"""Asking upstreams for help with scoring, at the expense of the request that is being scored."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from dubito.core.generation import Generation, Messages
from dubito.core.probing import Probe
from dubito.core.report import Usage

Shots = Sequence[tuple[object, object]]
"""Examples of data, each with the reply that it should get."""

# With fewer for each variant, next to no difference could be told from chance.
LEAST_SAMPLES = 4


class Consultant(Protocol):
    @property
    def usage(self) -> Usage:
        """Of all the request's extra calls, which share one budget."""

    async def consult(
        self, instructions: str, data: object, shots: Shots = (), max_tokens: int | None = None
    ) -> str:
        """`data` goes as JSON in a message of its own, so that no text in it can pass for an instruction."""


class Length(Struct, frozen=True):
    """How much room the answers need."""

    served: Generation
    is_shortened: bool
    """The variants ask for a few words in place of what was served."""


class Varier(Protocol):
    """Sends the client's request again, with other messages. All variants get as many answers."""

    async def check(self) -> None:
        """Raises `Unavailable` if the request cannot be varied at all, or not twice within its budget."""

    async def samples(
        self, variants: Sequence[Messages], count: int, temperatures: Sequence[float], length: Length
    ) -> list[list[Generation]]:
        """Up to `count` for each, shared among the temperatures."""

    async def beams(
        self, variants: Sequence[Messages], count: int, length: Length
    ) -> list[list[Generation]]: ...


class Access(Struct, frozen=True):
    """The calls that scoring may make, beside those for its samples."""

    consultant: Consultant | None = None
    probe: Probe | None = None
    varier: Varier | None = None
    clarifier: Consultant | None = None


NO_ACCESS = Access()
