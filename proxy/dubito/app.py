"""The one place where the parts are wired together."""

import asyncio
import base64
import logging
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

import platformdirs

from dubito.calibration import file as calibration_file
from dubito.calibration.calibration import Calibration
from dubito.calibration.fusion import Fusion
from dubito.config.settings import LITELLM, LOCAL, Settings, UpstreamSettings
from dubito.core.backend import GENERIC, Backend
from dubito.core.errors import SetupError
from dubito.engine.judging import Judges
from dubito.engine.observing import method_of
from dubito.engine.registry import Registry, load_entry_points
from dubito.engine.scoring import Engine
from dubito.judge.lexical import LexicalJudge
from dubito.judge.llm import LlmJudge
from dubito.judge.nli import DEFAULT_MODEL, NliJudge
from dubito.policy.options import Options, suggest
from dubito.policy.plan import Planner
from dubito.server.ledger import Ledger
from dubito.server.load import Load
from dubito.server.routes import create_router
from dubito.server.services import Services
from dubito.store.reports import ReportStore
from dubito.store.sqlite import ReportFile
from dubito.telemetry.metrics import Metrics
from dubito.upstream.address import Address
from dubito.upstream.http import HttpTransport, WorkerTransport
from dubito.upstream.transport import Transport
from dubito.upstream.upstream import Upstream
from dubito.worker.process import Worker, installed, require

log = logging.getLogger(__name__)


class Dubito:
    """Building it checks the settings. It can serve once it is entered, and is ready once `load` returns."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        backends = {
            backend.name: backend for backend in (GENERIC, *load_entry_points("dubito.backends").values())
        }
        self.upstreams = [_upstream(name, given, backends) for name, given in settings.upstreams.items()]
        registry = Registry.installed()
        for name in settings.policy.signals:
            if name not in registry.estimators:
                raise SetupError(
                    f"The policy names the unknown signal '{name}'. {suggest(name, registry.estimators)}"
                )
        is_auto, is_llm = settings.judge == "auto", settings.judge == "llm"
        wants_nli = settings.judge == "nli" or (is_auto and installed("sentence_transformers"))
        self._nli = NliJudge(settings.judge_model or DEFAULT_MODEL) if wants_nli else None
        judges = Judges(LexicalJudge(), self._nli, is_model_optional=is_auto)
        judge_model = settings.judge_model or (DEFAULT_MODEL if wants_nli else None)
        self.engine = Engine(registry, Fusion.shipped(), judges, LlmJudge if is_llm else None, judge_model)
        calibration = _calibration(settings.policy.calibration)
        self.planner = Planner(settings.policy, settings.max_samples, registry.estimators, calibration)
        plan, metrics = self.planner.plan(Options()), Metrics(calibration)
        if calibration and (
            why := calibration.unlike(method_of(plan, calibration.method.model, self.engine.rules))
        ):
            log.warning("%s does not apply to the policy as it stands: %s", settings.policy.calibration, why)
        self.store = ReportStore(
            ReportFile(store_path(settings.store), settings.retention_hours), settings.store_text
        )
        self.traffic = Load(settings.max_requests)
        self.is_ready = False
        self.asgi = create_router(
            Services(
                self.upstreams,
                self.engine,
                self.planner,
                plan,
                settings.judge_model if is_llm else None,
                self.store,
                Ledger(self.store, metrics),
                metrics,
                self.traffic,
                lambda: self.is_ready,
            )
        )

    @property
    def judge_name(self) -> str:
        judges = self.engine.judges
        return "llm" if self.engine.consulting_judge else (judges.model or judges.lexical).name

    async def __aenter__(self) -> Self:
        await self.store.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        for upstream in self.upstreams:
            await upstream.transport.close()
        if self._nli:
            await self._nli.close()
        await self.store.close()

    async def load(self) -> None:
        """Start the models, which may have to be downloaded first."""
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._start_judge())
                for upstream in self.upstreams:
                    group.create_task(upstream.transport.start())
        except* SetupError as errors:
            raise errors.exceptions[0] from None
        self.is_ready = True

    async def _start_judge(self) -> None:
        try:
            if self._nli:
                await self._nli.start()
        except SetupError as error:
            if self.settings.judge != "auto":
                raise
            log.warning("%s. The lexical judge is used instead", error)
            self.engine.judges.model = None


def _upstream(name: str, settings: UpstreamSettings, backends: dict[str, Backend]) -> Upstream:
    if settings.backend is not None and settings.backend not in backends:
        raise SetupError(f"upstreams.{name}.backend is unknown. {suggest(settings.backend, backends)}")
    url, host = settings.url, ""
    transport: Transport
    if url.startswith(LOCAL):
        require("local", "An embedded model", "torch", "transformers")
        factory = "dubito.upstream.embedded.app:create_app"
        transport = WorkerTransport(Worker("The embedded model", factory, url.removeprefix(LOCAL)))
    elif url == LITELLM:
        require("litellm", "The upstream litellm:", "litellm")
        transport = WorkerTransport(Worker("The litellm bridge", "dubito.upstream.litellm_bridge:create_app"))
    else:
        address = Address(url)
        transport, host = HttpTransport(address), address.host
    by_host = (b for b in backends.values() if any(fnmatchcase(host, pattern) for pattern in b.hosts))
    backend = backends[settings.backend] if settings.backend else next(by_host, None)
    return Upstream(
        name,
        transport,
        models=settings.models,
        credential=_credential(settings, backend or GENERIC),
        backend=backend,
        candidates=list(backends.values()),
    )


def _credential(settings: UpstreamSettings, backend: Backend) -> tuple[bytes, bytes] | None:
    if settings.api_key:
        scheme = "Bearer " if backend.key_header == "authorization" else ""
        return backend.key_header.encode(), (scheme + settings.api_key.get_secret_value()).encode()
    parts = urlsplit(settings.url)
    if parts.username is None:
        return None
    return b"authorization", b"Basic " + base64.b64encode(
        unquote(f"{parts.username}:{parts.password or ''}").encode()
    )


def _calibration(path: Path | None) -> Calibration | None:
    try:
        return calibration_file.decode(path.read_bytes(), str(path)) if path else None
    except OSError as error:
        raise SetupError(f"The calibration {path} cannot be read: {error.strerror}") from None


def store_path(setting: str | None) -> str:
    if setting is None:
        return str(platformdirs.user_data_path("dubito", appauthor=False) / "dubito.db")
    path = setting.removeprefix("sqlite:///")
    if "://" in path:
        raise SetupError("store must be the path of an SQLite file, or :memory:")
    return path
