"""Where samples come from: a live upstream, or a recording."""

from collections.abc import Sequence
from typing import Protocol

from dubito.core.errors import Unavailable
from dubito.core.generation import Generation
from dubito.core.report import Usage


class Sampler(Protocol):
    @property
    def samples(self) -> Sequence[Generation]:
        """Those that have arrived. They stay when a draw is cancelled or falls short."""

    @property
    def usage(self) -> Usage:
        """The calls and tokens that they took."""

    @property
    def is_round_costly(self) -> bool:
        """Whether paying for the prompt a second time would cost more than stopping early saves."""

    async def draw(self, count: int) -> None:
        """Add `count` samples, or add what can be had and raise `Unavailable`."""


class GivenSamples:
    """Samples that exist already, handed out as if they were drawn."""

    usage = Usage()

    def __init__(self, given: Sequence[Generation] = (), is_round_costly: bool = False) -> None:
        self._given = given
        self.is_round_costly = is_round_costly
        self.samples: Sequence[Generation] = ()

    async def draw(self, count: int) -> None:
        wanted = len(self.samples) + count
        self.samples = self._given[:wanted]
        if len(self.samples) < wanted:
            raise Unavailable("too_few_samples", f"only {len(self._given)} samples were given")
