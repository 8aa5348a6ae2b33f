"""An engine for each scorer and judge that the settings name."""

import logging
from functools import cache

from dubito.core.errors import SetupError
from dubito.core.judging import VERIFIER
from dubito.core.store import Cache
from dubito.judge.client import SharedModel
from dubito.judge.lexical import LexicalJudge
from dubito.judge.llm import LlmJudge
from dubito.judge.nli import DEFAULT_MODEL, NliJudge, RemoteJudge
from dubito.judge.verifier import LocalVerifier, RemoteVerifier
from dubito.scoring.engine import Engine, Judges
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import SCORERS
from dubito.workers.process import installed

log = logging.getLogger(__name__)


class EnginePool:
    """The engines of all policies. They share a judge's model, which stays loaded across reloads."""

    def __init__(self, pairs: Cache) -> None:
        self._lexical = LexicalJudge()
        self._pairs = pairs
        self._registry = cache(lambda version: Registry.installed(SCORERS[version]))
        self._judges = cache(self._make_judges)
        self._models: dict[str, NliJudge] = {}
        self._remotes: list[SharedModel] = []
        self._verifier = LocalVerifier()
        self._started: set[NliJudge] = set()

    def engine(self, scorer: int, judge: str, model: str | None, key: str | None) -> Engine:
        """Return the engine for a scorer's version and a judge, with that judge's model and key."""
        judges = self._judges(judge, model, key, SCORERS[scorer].has_verifier)
        return Engine(SCORERS[scorer], self._registry(scorer), judges, self._pairs)

    async def start(self, engines: list[Engine]) -> None:
        for judges in (engine.judges for engine in engines):
            for model in (judges.model, judges.reader):
                if isinstance(model, SharedModel):
                    model.watch()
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

    async def start_verifier(self, engines: list[Engine]) -> None:
        """Load the verifier ahead of its first claim, if one of these engines has it in a child process."""
        if any(engine.judges.reader is self._verifier for engine in engines):
            await self._verifier.start()

    async def close(self) -> None:
        judges: list[NliJudge | SharedModel | LocalVerifier] = [
            *self._models.values(),
            *self._remotes,
            self._verifier,
        ]
        for judge in judges:
            await judge.close()

    def _make_judges(self, judge: str, model: str | None, key: str | None, has_verifier: bool) -> Judges:
        judges = Judges(self._lexical, is_model_optional=judge == "auto")
        if has_verifier and judge in ("auto", VERIFIER):
            judges.reader = self._verifier
        # On samples the NLI model is no better than the word rules, so beside the verifier it must be named.
        is_nli_wanted = judge == "auto" and (model or not has_verifier)
        if judge == "nli" or (is_nli_wanted and installed("sentence_transformers")):
            model = model or DEFAULT_MODEL
            judges.model = self._models[model] = self._models.get(model) or NliJudge(model)
        elif "://" in judge:
            model = model or DEFAULT_MODEL
            judges.model = remote = RemoteJudge(judge, model, key)
            judges.is_model_optional = True
            self._remotes.append(remote)
            if has_verifier:
                judges.reader = verifier = RemoteVerifier(judge, key)
                self._remotes.append(verifier)
        judges.from_auxiliary, judges.model_name = LlmJudge if judge == "llm" else None, model
        return judges
