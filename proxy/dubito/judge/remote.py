"""The `nli` judge as a shared service, which needs no torch here."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from typing import TypeVar
from urllib.parse import urlsplit

from dubito.core.errors import SetupError, Skipped, Unavailable
from dubito.core.judging import Pair, Relation, Vector
from dubito.judge.nli_client import JudgeClient

T = TypeVar("T")
log = logging.getLogger(__name__)

PAUSE_SECONDS = 1.0
CHECK_SECONDS = 5.0

# It goes through the model, which may hang while its server answers. Being short, it does not wait long.
_TEST_PAIR = Pair("", "Yes.", "No.")
_SILENT = Skipped("judge_unavailable", "the NLI judge did not answer")


class RemoteJudge:
    """A service that leaves calls unanswered is checked. While it fails the check, calls fail at once."""

    name = "nli"

    def __init__(self, url: str, model: str, key: str | None) -> None:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise SetupError("The URL of a shared judge takes no password or query. Use judge_key")
        self._url = url
        self._client = JudgeClient(model, key)
        self._is_in_doubt = True
        self._trouble: Skipped | None = None
        self._watcher: asyncio.Task[None] | None = None

    def watch(self, after: float = 0) -> None:
        """In the background, so that neither readiness nor a request waits for it."""
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(after))

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        await self._client.close()

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        self._require_up()
        return await self._heard(self._client.compare(f"{self._url}/v1", pairs)) if pairs else []

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        self._require_up()
        return await self._heard(self._client.embed(f"{self._url}/v1", texts))

    def _require_up(self) -> None:
        if self._trouble:
            raise Unavailable(self._trouble.code, self._trouble.message)

    async def _heard(self, call: Awaitable[T]) -> T:
        """A call that fails, hangs or is given up leaves the doubt standing."""
        self._is_in_doubt = True
        self.watch(after=PAUSE_SECONDS)
        result = await call
        self._is_in_doubt = False
        return result

    async def _watch(self, after: float) -> None:
        await asyncio.sleep(after)
        while self._is_in_doubt or self._trouble:
            self._is_in_doubt = False
            self._note(await self._check())
            if self._trouble:
                await self._client.close()  # Frees the calls that still wait, and drops dead connections.
            await asyncio.sleep(PAUSE_SECONDS)

    async def _check(self) -> Skipped | None:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await self._client.compare(f"{self._url}/v1", [_TEST_PAIR])
        except TimeoutError:
            return _SILENT
        except Unavailable as error:
            return None if error.skipped.code == "overloaded" else error.skipped
        return None

    def _note(self, trouble: Skipped | None) -> None:
        if trouble and trouble != self._trouble:
            log.warning("The lexical judge stands in for %s: %s", self._url, trouble.message)
        elif self._trouble and not trouble:
            log.warning("The judge at %s is in use again", self._url)
        self._trouble = trouble
