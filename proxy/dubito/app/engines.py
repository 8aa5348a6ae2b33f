"""An engine for each judge that the settings name."""

import logging

from dubito.calibration.fusion import Fusion
from dubito.core.errors import SetupError
from dubito.core.store import Cache
from dubito.judge.lexical import LexicalJudge
from dubito.judge.llm import LlmJudge
from dubito.judge.nli import DEFAULT_MODEL, NliJudge, RemoteJudge
from dubito.scoring.judging import Judges
from dubito.scoring.parts import Engine
from dubito.scoring.registry import Registry
from dubito.workers.process import installed

log = logging.getLogger(__name__)


class EnginePool:
    """Policies share a model, and it stays loaded across reloads."""

    def __init__(self, pairs: Cache) -> None:
        self.registry = Registry.installed()
        self._fusion = Fusion.shipped()
        self._lexical = LexicalJudge()
        self._pairs = pairs
        self._engines: dict[tuple[str, str | None, str | None], Engine] = {}
        self._models: dict[str, NliJudge] = {}
        self._remotes: list[RemoteJudge] = []
        self._started: set[NliJudge] = set()

    def engine(self, judge: str, model: str | None, key: str | None) -> Engine:
        if (judge, model, key) not in self._engines:
            self._engines[judge, model, key] = self._engine(judge, model, key)
        return self._engines[judge, model, key]

    async def start(self, engines: list[Engine]) -> None:
        for judges in (engine.judges for engine in engines):
            if isinstance(judges.model, RemoteJudge):
                judges.model.watch()
            if not isinstance(judges.model, NliJudge) or judges.model in self._started:
                continue
            try:
                await judges.model.start()
                self._started.add(judges.model)
            except SetupError as error:
                if not judges.is_model_optional:
                    raise
                log.warning("%s. The lexical judge is used instead", error)
                judges.model = None

    async def close(self) -> None:
        judges: list[NliJudge | RemoteJudge] = [*self._models.values(), *self._remotes]
        for judge in judges:
            await judge.close()

    def _engine(self, judge: str, model: str | None, key: str | None) -> Engine:
        judges = Judges(self._lexical, is_model_optional=judge == "auto")
        if judge == "nli" or (judge == "auto" and installed("sentence_transformers")):
            model = model or DEFAULT_MODEL
            judges.model = self._models[model] = self._models.get(model) or NliJudge(model)
        elif "://" in judge:
            model = model or DEFAULT_MODEL
            judges.model = remote = RemoteJudge(judge, model, key)
            judges.is_model_optional = True
            self._remotes.append(remote)
        return Engine(
            self.registry, self._fusion, judges, LlmJudge if judge == "llm" else None, model, self._pairs
        )
