"""The `nli` judge as a shared service, which needs no torch here."""

from collections.abc import Sequence

from dubito.core.judging import Pair, Relation, Vector
from dubito.judge.nli_client import JudgeClient


class RemoteJudge:
    name = "nli"

    def __init__(self, url: str, model: str, key: str | None) -> None:
        self._url = url
        self._client = JudgeClient()

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        return await self._client.compare(self._url, pairs) if pairs else []

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        return await self._client.embed(self._url, texts)

    async def close(self) -> None:
        await self._client.close()
