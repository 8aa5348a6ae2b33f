"""Draw a request's samples in rounds, and stop once its score is settled."""

import asyncio
from collections.abc import Awaitable

from msgspec import Struct

from dubito.core.errors import SHED, Skipped, Unavailable
from dubito.core.evidence import Samples
from dubito.core.sources import GivenSamples, Sampler
from dubito.policy.plan import Plan
from dubito.text.final_answer import final_answer

_FITTED_THRESHOLD = 0.5
_NONE_PLANNED = Skipped("not_requested", "no samples were asked for")
_NO_ANSWERS = Skipped("truncated", "samples reached their length cap before they said anything")
_LATE = Skipped("deadline", "the deadline passed before all samples came")


class Band(Struct, frozen=True):
    """The scores that are worth another round of samples."""

    low: float
    high: float

    def holds(self, score: float, threshold: float) -> bool:
        """Whether `score` is in the band, stretched so that no score near `threshold` counts as settled."""
        low = self.low * min(1, threshold / _FITTED_THRESHOLD)
        high = 1 - (1 - self.high) * min(1, (1 - threshold) / (1 - _FITTED_THRESHOLD))
        return low <= score <= high


class StoppingBands(Struct, frozen=True):
    """A scorer's stopping rule. `benchmarks/fit_stopping.py` finds the bands."""

    before_samples: Band
    after_first_round: Band


class Sampling:
    """One request's rounds of samples, and why they fell short of the plan, if they did."""

    def __init__(self, sampler: Sampler, plan: Plan, bands: StoppingBands, is_shed: bool) -> None:
        self.in_one_round = plan.first_samples < plan.max_samples and sampler.is_round_costly
        self.shortfall = SHED if is_shed and plan.max_samples else None
        self._sampler = sampler
        self._plan = plan
        self._bands = bands
        self._round: asyncio.Task[None] | None = None

    @property
    def drawn(self) -> int:
        return len(self._sampler.samples)

    @property
    def samples(self) -> Samples | Skipped:
        """The final answers of those that have come, as evidence."""
        drawn = self._sampler.samples if self._plan.max_samples else ()
        answers = (final_answer(sample) for sample in drawn)
        # One that was cut off while it reasoned neither agrees nor disagrees.
        items = tuple(one for one in answers if one.size or not (one.truncated and one.unchecked))
        return Samples(items) if items else self.shortfall or (_NO_ANSWERS if drawn else _NONE_PLANNED)

    @property
    def may_go_on(self) -> bool:
        """Whether another round is allowed, and could succeed."""
        return self.drawn < self._plan.max_samples and not self.shortfall

    def start(self) -> None:
        """Start the first round beside the client's own call, unless the plan waits for that answer."""
        if self.may_go_on and not self._plan.samples_wait and not isinstance(self._sampler, GivenSamples):
            self._round = asyncio.create_task(self._draw(self.next_round))

    def cancel(self) -> None:
        if self._round:
            self._round.cancel()

    @property
    def next_round(self) -> int:
        """How many samples the next round would draw."""
        is_last = self.drawn or self.in_one_round
        return (self._plan.max_samples if is_last else self._plan.first_samples) - self.drawn

    def is_settled(self, score: float | None) -> bool:
        """Whether a provisional score is too far from the threshold to be worth more samples."""
        band = self._bands.after_first_round if self.drawn else self._bands.before_samples
        return score is not None and not band.holds(score, self._plan.stopping_threshold)

    async def finish_first_round(self, deadline: float) -> None:
        """Wait for the round that `start` began. Given samples come only now, so that no report is a race."""
        if self.may_go_on and not self._plan.samples_wait and not self._round:
            await self._draw(self.next_round)
        elif self._round and not self._round.done():
            await self._wait(self._round, deadline)

    async def draw(self, count: int, deadline: float) -> None:
        """Draw one more round."""
        if asyncio.get_running_loop().time() >= deadline:
            self.shortfall = _LATE
        else:
            await self._wait(self._draw(count), deadline)

    async def _wait(self, drawing: Awaitable[None], deadline: float) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                await drawing
        except TimeoutError:
            self.shortfall = _LATE

    async def _draw(self, count: int) -> None:
        try:
            await self._sampler.draw(count)
            self.shortfall = None
        except Unavailable as error:
            self.shortfall = error.skipped
