"""The one place where the parts are wired together."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from msgspec import Struct

from dubito.app.engines import EnginePool
from dubito.app.loading import Values
from dubito.app.omissions import require_stated
from dubito.app.policies import authenticator_of, policy_sets_of
from dubito.app.settings import Settings
from dubito.app.stores import open_store
from dubito.app.upstreams import UpstreamPool
from dubito.calibration.calibration import Progress
from dubito.core.errors import SetupError
from dubito.core.records import Feedback
from dubito.policy.planner import Planner
from dubito.scoring.engine import PAIR_CACHE_BYTES, Engine
from dubito.scoring.flag_share import RecentScores
from dubito.server.context import Services
from dubito.server.hosting import is_loopback
from dubito.server.load import Load
from dubito.server.policies import CompiledPolicy
from dubito.server.routes import create_router
from dubito.store.memory import MemoryCache
from dubito.telemetry import Telemetry
from dubito.telemetry.metrics import Metrics, Tally
from dubito.upstream.pool import SampleCache
from dubito.upstream.prices import Prices
from dubito.upstream.stored import StoredReplies
from dubito.upstream.transport import Transport
from dubito.upstream.upstream import Upstream

_SAMPLE_CACHE_BYTES = 16 * 2**20
_STORED_REPLIES_BYTES = 4 * 2**20


class _Setup(Struct, frozen=True):
    settings: Settings
    services: Services
    rules: list[CompiledPolicy]
    """The default policy's comes first."""


class Dubito:
    """The whole proxy. Building it checks the settings. It serves once entered, and is ready after `load`."""

    def __init__(
        self,
        settings: Settings,
        transports: Mapping[str, Transport] | None = None,
        tally: Tally | None = None,
    ) -> None:
        """`transports` are by an upstream's URL, and take the place of a connection to it.

        `tally` counts for several serving processes, which then each have their share of the limits on load.
        """
        shares = settings.workers if tally else 1
        self.store = open_store(settings)
        self.traffic = Load(
            -(-settings.max_requests // shares), -(-settings.max_megabytes_in_flight // shares)
        )
        metrics = tally or Metrics(lambda: self.traffic.in_flight, lambda: self.store.is_up)
        self.telemetry = Telemetry(metrics, logs=settings.log_format == "json")
        self.on_reload: Callable[[Settings], None] = lambda _: None
        self.is_ready = False
        self._upstreams = UpstreamPool(transports or {})
        self._engines = EnginePool(self.store.cache(MemoryCache(PAIR_CACHE_BYTES)))
        self._samples = MemoryCache(_SAMPLE_CACHE_BYTES)
        self._stored_replies = StoredReplies(self.store.cache(MemoryCache(_STORED_REPLIES_BYTES)))
        # With no room here, each read goes to the shared store, and so finds what other replicas wrote.
        self._recent_scores = RecentScores(self.store.cache(MemoryCache(0)))
        self._started: set[Transport] = set()
        self._use(self._prepare(settings))
        self.asgi = create_router(lambda: self._setup.services)
        self.probes = create_router(lambda: self._setup.services, only_probes=True)

    @property
    def settings(self) -> Settings:
        return self._setup.settings

    @property
    def upstreams(self) -> list[Upstream]:
        return list(self._setup.services.upstreams)

    @property
    def engine(self) -> Engine:
        return self._setup.rules[0].engine

    @property
    def planner(self) -> Planner:
        return self._setup.rules[0].planner

    @property
    def judge_name(self) -> str:
        return self.engine.judges.name

    async def __aenter__(self) -> Self:
        await self.store.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        for transport in self._upstreams.transports.values():
            await transport.close()
        await self._engines.close()
        await self.store.close()
        await self.telemetry.close()

    async def load(self) -> None:
        """Start the models, which may have to be downloaded first."""
        await self._start(self._setup)
        self.is_ready = True

    async def reload(self, settings: Settings, written: Values | None) -> None:
        """New requests get these settings once all that they need is up. On `SetupError`, nothing changes.

        `written` is what they were made from, or None if the leading process has checked them.
        """
        setup = await asyncio.to_thread(self._prepare, settings)
        if written is not None:
            require_stated(self.settings, settings, written)
        await self._start(setup)
        self._use(setup)
        self.on_reload(settings)

    def _prepare(self, settings: Settings) -> _Setup:
        policy_sets = policy_sets_of(settings, self._engines)
        # Samples are text, which leaves memory only if the operator says so.
        samples = self.store.cache(self._samples) if settings.store_text else self._samples
        services = Services(
            upstreams=self._upstreams.upstreams(settings.upstreams),
            prices=Prices(settings.prices),
            auth=authenticator_of(settings, policy_sets),
            store=self.store,
            stores_text=settings.store_text,
            samples=SampleCache(samples, 60 * settings.cache_minutes) if settings.cache_minutes else None,
            stored_replies=self._stored_replies,
            recent_scores=self._recent_scores,
            telemetry=self.telemetry,
            load=self.traffic,
            is_loopback=is_loopback(settings.host),
            lends_credential=any(upstream.has_credential for upstream in settings.upstreams.values()),
            allows_anonymous=settings.allow_anonymous,
            is_ready=lambda: self.is_ready,
            progress=_progress,
        )
        return _Setup(settings, services, [rule for book in policy_sets.values() for rule in book.compiled])

    def _use(self, setup: _Setup) -> None:
        self._setup = setup
        self.telemetry.metrics.watch((r.name, r.plan.calibration) for r in setup.rules if r.plan.calibration)

    async def _start(self, setup: _Setup) -> None:
        async def start(transport: Transport) -> None:
            await transport.start()
            self._started.add(transport)

        needed = {one for each in setup.services.upstreams for one in (each.transport, each.copy) if one}
        # These would withhold right answers, or judge them by the rules alone, while the verifier loads.
        guarding = [rule.engine for rule in setup.rules if rule.policy.enforces and rule.policy.context]
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._engines.start([rule.engine for rule in setup.rules]))
                group.create_task(self._engines.start_verifier(guarding))
                for transport in needed - self._started:
                    group.create_task(start(transport))
        except* SetupError as errors:
            raise errors.exceptions[0] from None


def _progress(labels: Sequence[Feedback], max_error: float) -> Progress:
    from dubito.offline.calibrate.progress import progress  # Only the review page needs scipy in a proxy.

    return progress(labels, max_error)
