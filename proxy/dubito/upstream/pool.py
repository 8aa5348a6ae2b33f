"""A request's pool of samples, so that those that have been paid for are not drawn again."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from dubito.core.generation import Generation
from dubito.core.store import Cache
from dubito.policy.plan import Plan
from dubito.upstream.across_prompts import AcrossPromptsSampler
from dubito.upstream.budget import has_long_prompt
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler, shaping_members
from dubito.workers.offload import offload

# Part of every key, so that replicas of two releases never read each other's samples.
_FORMAT_VERSION = 2
_GENERATIONS = msgspec.msgpack.Decoder(list[Generation])


class SampleCache(Struct, frozen=True):
    """Where samples are kept, and for how long."""

    cache: Cache
    seconds: float


def sampler_for(exchange: Exchange, plan: Plan) -> AcrossPromptsSampler | UpstreamSampler:
    """Return the sampler that a plan asks for. A request that cannot be varied keeps its own prompt."""
    if plan.prompts and not exchange.request.why_not_varied:
        return AcrossPromptsSampler(exchange, plan.sample_temperature, plan.prompts)
    return UpstreamSampler(exchange, plan.sample_temperature, streams=plan.is_live)


class SamplePool:
    """All samples of one request: those that its caller drew for it earlier, then new ones."""

    def __init__(self, exchange: Exchange, plan: Plan, kept: SampleCache | None) -> None:
        self.live = sampler_for(exchange, plan)
        self._exchange = exchange
        self._drawn_by = plan.sample_temperature, plan.prompts
        self._kept = kept
        # A calibration from a file saw all samples of a long prompt at once, whatever the upstream.
        cases = plan.calibration.cases if plan.calibration else ()
        self._was_one_round = any(case.in_one_round for case in cases) and has_long_prompt(exchange.request)
        self._key: bytes | None = None
        self._cached: list[Generation] = []
        self._set_aside = self._handed_out = 0

    @property
    def samples(self) -> Sequence[Generation]:
        return [*self._cached, *self.live.samples]

    def sampler(self) -> "PooledSampler":
        """Return a sampler that begins with the first sample that is not set aside."""
        return PooledSampler(self, self._set_aside)

    def set_aside(self) -> None:
        """Keep the samples that have been handed out from all samplers that are yet to be made."""
        self._set_aside = min(self._handed_out, len(self.samples))

    @property
    def is_round_costly(self) -> bool:
        return self._was_one_round or self.live.is_round_costly

    async def fill(self, count: int) -> None:
        """Have at least `count` samples, or raise `Unavailable`."""
        self._handed_out = max(self._handed_out, count)
        if self._kept and self._key is None:
            await self._recall(self._kept.cache)
        if (lacking := count - len(self.samples)) <= 0:
            return
        try:
            await self.live.draw(lacking)
        finally:
            if self._kept and self._key and self.live.samples:
                self._kept.cache.put({self._key: msgspec.msgpack.encode(self.samples)}, self._kept.seconds)

    async def _recall(self, cache: Cache) -> None:
        exchange = self._exchange
        shaping = shaping_members(exchange.request.body)
        place = (exchange.target.caller.id, exchange.upstream.url, exchange.target.route)
        asked = msgspec.json.encode((_FORMAT_VERSION, place, self._drawn_by, shaping), order="sorted")
        key = hashlib.sha256(asked).digest()
        if stored := (await cache.get([key]))[0]:
            self._cached = await offload(len(stored) // 25, lambda: _GENERATIONS.decode(stored))
            self.live.start_after(len(self._cached))
        self._key = key


class PooledSampler:
    """Hands out a pool's samples in order, so that two plans can rest on the same ones."""

    def __init__(self, pool: SamplePool, first: int) -> None:
        self._pool = pool
        self._first = first
        self._wanted = 0

    @property
    def samples(self) -> Sequence[Generation]:
        return self._pool.samples[self._first : self._first + self._wanted] if self._wanted else ()

    @property
    def under_way(self) -> Sequence[str]:
        return self._pool.live.under_way

    @property
    def is_round_costly(self) -> bool:
        return self._pool.is_round_costly

    async def draw(self, count: int) -> None:
        self._wanted = len(self.samples) + count
        await self._pool.fill(self._first + self._wanted)
