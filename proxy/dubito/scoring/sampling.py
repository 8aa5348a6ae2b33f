"""Draw a request's samples and ask its witnesses in rounds, and stop once its score is settled."""

import asyncio
import math
from collections.abc import Awaitable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import SHED, Skipped, Unavailable
from dubito.core.evidence import Samples, WitnessSamples
from dubito.core.generation import Generation
from dubito.core.sources import GivenSamples, Sampler
from dubito.policy.plan import Plan
from dubito.text.final_answer import final_answer
from dubito.workers.offload import all_of

_FITTED_THRESHOLD = 0.5
# Another model tells things in another order, so it counts as this many characters further back.
_WITNESS_LAG = 120
_NONE_PLANNED = Skipped("not_requested", "no samples were asked for")
_NO_WITNESSES = Skipped("not_requested", "no witness was asked")
_NO_ANSWERS = Skipped("truncated", "samples reached their length cap before they said anything")
_LATE = Skipped("deadline", "the deadline passed before all samples came")


class Band(Struct, frozen=True):
    """The scores that are worth another round of samples."""

    low: float
    high: float

    def holds(self, score: float, threshold: float) -> bool:
        """Whether `score` is in the band, stretched so that no score near `threshold` counts as settled."""
        return self.low * min(1, threshold / _FITTED_THRESHOLD) <= score <= self.top(threshold)

    def top(self, threshold: float) -> float:
        """Return the score above which no further evidence would clear an answer."""
        return 1 - (1 - self.high) * min(1, (1 - threshold) / (1 - _FITTED_THRESHOLD))


class StoppingBands(Struct, frozen=True):
    """A scorer's stopping rule. `benchmarks/fit_stopping.py` finds the bands."""

    before_samples: Band
    after_first_round: Band


class Standing(Struct, frozen=True):
    """Where one answer stands on the evidence so far."""

    score: float | None
    """None if it has none yet, or needs samples whatever its score."""
    lone_dissenter: str | None = None
    """The witness that has given the only answer so far, if that is another one."""


class _Source:
    """The model or one witness: the answers that have come from it, and why fewer than were wanted."""

    def __init__(self, sampler: Sampler, shortfall: Skipped | None) -> None:
        self.sampler = sampler
        self.shortfall = shortfall
        self._wanted = 0
        self._is_drawing = False

    @property
    def drawn(self) -> int:
        return len(self.sampler.samples)

    @property
    def reach(self) -> float:
        """How many characters the answers that are wanted have all come to, without their reasoning."""
        if not self._is_drawing:
            return math.inf
        starts = [final_answer(Generation(text, truncated=True)).size for text in self.sampler.under_way]
        return min(starts, default=0) if self.drawn + len(starts) >= self._wanted else 0

    def answers(self, with_starts: bool = False) -> tuple[Generation, ...]:
        """One that was cut off while it reasoned neither agrees nor disagrees."""
        starts = (Generation(text, truncated=True) for text in self.sampler.under_way if with_starts and text)
        finals = map(final_answer, (*self.sampler.samples, *starts))
        return tuple(one for one in finals if one.size or not (one.truncated and one.unchecked))

    def time_out(self) -> None:
        if self.drawn < self._wanted and not self.shortfall:
            self.shortfall = _LATE

    async def draw(self, count: int) -> None:
        self._wanted, self._is_drawing = self.drawn + count, True
        try:
            await self.sampler.draw(count)
        except Unavailable as error:
            self.shortfall = error.skipped
        finally:
            self._is_drawing = False


Round = Mapping[_Source, int]
"""How many answers to ask each source for, all at once."""


class Sampling:
    """One request's rounds of samples, and why they fell short of the plan, if they did."""

    def __init__(
        self,
        sampler: Sampler,
        witnesses: Mapping[str, Sampler],
        plan: Plan,
        bands: StoppingBands,
        is_shed: bool,
    ) -> None:
        self._stops_early = plan.first_samples < plan.max_samples
        self.in_one_round = self._stops_early and not plan.witnesses and sampler.is_round_costly
        self._own = _Source(sampler, SHED if is_shed and plan.max_samples else None)
        self._witnesses = {
            name: _Source(witnesses[name], SHED if is_shed else None) for name in plan.witnesses
        }
        self._sources = (self._own, *self._witnesses.values())
        self._plan = plan
        self._bands = bands
        self._has_begun = False
        self._round: asyncio.Task[None] | None = None

    @property
    def drawn(self) -> int:
        """The model's own samples."""
        return self._own.drawn

    @property
    def total(self) -> int:
        """Those, and the witnesses' answers."""
        return sum(source.drawn for source in self._sources)

    @property
    def reach(self) -> float:
        """How many characters every sample and witness has come to. Infinite if none is under way."""
        if self._round is None or self._round.done():
            return math.inf
        reach = min([self._own.reach, *(one.reach - _WITNESS_LAG for one in self._witnesses.values())])
        return max(0, reach) if reach < math.inf else 0  # If none is drawing, the round has yet to begin.

    def samples(self, with_starts: bool = False) -> Samples | Skipped:
        """Return the final answers of those that have come, and the starts of those under way if asked to."""
        items = self._own.answers(with_starts) if self._plan.max_samples else ()
        return Samples(items) if items else self.shortfall or (_NO_ANSWERS if self.drawn else _NONE_PLANNED)

    def witness_samples(self, with_starts: bool = False) -> WitnessSamples | Skipped:
        items = tuple(
            replace(one, model=name)
            for name, each in self._witnesses.items()
            for one in each.answers(with_starts)
        )
        return WitnessSamples(items) if items else self.witness_shortfall or _NO_WITNESSES

    @property
    def shortfall(self) -> Skipped | None:
        return self._own.shortfall

    @property
    def witness_shortfall(self) -> Skipped | None:
        """Why a witness gave fewer answers than were wanted. Of given answers, any number will do."""
        for name, source in self._witnesses.items():
            if (why := source.shortfall) and not (source.drawn and why.code == "too_few_samples"):
                return Skipped(why.code, f"the witness {name}: {why.message}")
        return None

    @property
    def may_go_on(self) -> bool:
        """Whether another round is allowed, and could succeed."""
        return self._room() > 0 or any(self._may_ask_again(one) for one in self._witnesses.values())

    def start(self) -> None:
        """Start the first round beside the client's own call, unless the plan waits for that answer."""
        is_given = any(isinstance(source.sampler, GivenSamples) for source in self._sources)
        if self.may_go_on and not self._plan.samples_wait and not is_given:
            self.begin(self._first_round())

    def begin(self, wanted: Round) -> None:
        """Start a round, and do not wait for it."""
        self._round = asyncio.create_task(self._draw(wanted))

    def cancel(self) -> None:
        if self._round:
            self._round.cancel()

    async def stop(self) -> None:
        """Cancel the round under way, and wait until what it has cost is on the bill."""
        self.cancel()
        if self._round:
            await asyncio.wait([self._round])

    async def finish_round(self, deadline: float) -> None:
        """Wait for the round that was begun. Given samples come only now, so that no report is a race."""
        if self._round:
            await self._wait(self._round, deadline)
        elif not self._plan.samples_wait:
            await self._wait(self._draw(self._first_round()), deadline)

    def next_round(self, standings: Sequence[Standing]) -> Round:
        """Choose between more samples, a witness and stopping, which is an empty round."""
        band = self._bands.after_first_round if self._has_begun else self._bands.before_samples
        threshold = self._plan.stopping_threshold
        is_in_doubt = any(one.score is None or band.holds(one.score, threshold) for one in standings)
        uncondemned = [one for one in standings if (one.score or 0) <= band.top(threshold)]
        if not self._has_begun and uncondemned:
            # A model that is sure of itself needs no samples, and is just what a witness is for.
            return {who: n for who, n in self._first_round().items() if is_in_doubt or who is not self._own}
        for name in (one.lone_dissenter for one in uncondemned):
            if name and self._may_ask_again(witness := self._witnesses[name]):
                return {witness: 1}  # Only a second answer shows whether it knows better, or guesses.
        return {self._own: self._room()} if is_in_doubt and self._room() > 0 else {}

    async def draw(self, wanted: Round, deadline: float) -> None:
        """Draw one more round."""
        if asyncio.get_running_loop().time() < deadline:
            await self._wait(self._draw(wanted), deadline)
        else:
            for source in wanted:
                source.shortfall = _LATE

    def _first_round(self) -> Round:
        plan = self._plan
        own = plan.max_samples if self.in_one_round else plan.first_samples
        if self._stops_early and self._witnesses:
            own -= 1  # A witness's answer tells more than a third sample.
        wanted = {self._own: own, **dict.fromkeys(self._witnesses.values(), plan.witness_samples)}
        return {source: count for source, count in wanted.items() if count and not source.shortfall}

    def _room(self) -> int:
        """How many more samples the model may give. With witnesses, one answer may follow the first round."""
        if self._own.shortfall:
            return 0
        if self._stops_early and self._witnesses:
            return self._plan.first_samples + len(self._witnesses) - self.total
        return self._plan.max_samples - self.drawn

    def _may_ask_again(self, witness: _Source) -> bool:
        return witness.drawn < 2 and not witness.shortfall

    async def _draw(self, wanted: Round) -> None:
        self._has_begun = True
        draws = [source.draw(count) for source, count in wanted.items()]
        await (draws[0] if len(draws) == 1 else all_of(draws))

    async def _wait(self, drawing: Awaitable[None], deadline: float) -> None:
        try:
            async with asyncio.timeout_at(deadline):
                await drawing
        except TimeoutError:
            for source in self._sources:
                source.time_out()
