"""The `nli` judge: a natural language inference model, in a child process or as a shared service."""

from collections.abc import Sequence

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation, Vector
from dubito.judge.client import JudgeClient, SharedModel
from dubito.workers.process import Worker, require

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-small"


class NliJudge:
    """The judge in a child process of its own. `model` is a Hugging Face name or a folder."""

    name = "nli"

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        require("nli", "The nli judge", "sentence_transformers", "torch")
        self._worker = Worker("The nli judge", "dubito.workers.nli.model:serve", model)
        self._client = JudgeClient()

    @property
    def is_up(self) -> bool:
        return self._worker.is_up

    async def start(self) -> None:
        """Return once the model is loaded, or raise `SetupError`."""
        await self._worker.start()

    async def close(self) -> None:
        await self._client.close()
        await self._worker.close()

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        self._require_up()
        return await self._client.compare(await self._worker.url(), pairs) if pairs else []

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        self._require_up()
        return await self._client.embed(await self._worker.url(), texts)

    def _require_up(self) -> None:
        if not self.is_up:
            raise Unavailable("judge_unavailable", "the NLI model is not running")


class RemoteJudge(SharedModel):
    """The judge as a shared service at `url`, which needs no torch here."""

    name = "nli"

    def __init__(self, url: str, model: str, key: str | None) -> None:
        super().__init__(url, JudgeClient(model, key))

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        self._require_up()
        return await self._monitored(self._client.compare(f"{self._url}/v1", pairs)) if pairs else []

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        self._require_up()
        return await self._monitored(self._client.embed(f"{self._url}/v1", texts))

    async def _test(self) -> None:
        await self._client.compare(f"{self._url}/v1", [Pair("", "Yes.", "No.")])
