"""The `verifier` judge: the trained model in the wheel, in a child process or as a shared service."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from dubito.core.errors import SetupError, Unavailable
from dubito.core.generation import Span
from dubito.core.judging import Reading
from dubito.judge.client import JudgeClient, SharedModel
from dubito.workers import verifier
from dubito.workers.process import MAX_RESTART_SECONDS, Worker
from dubito.workers.verifier import LOOK_BACK, AskedClaim, ClaimsRequest

log = logging.getLogger(__name__)

WEIGHTS = Path(verifier.__file__).with_name("weights")

_TITLE = "the verifier"
# With one heap, the model's thread reuses what loading left free. Nothing here needs a pool of threads.
_ENV = {"MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}


class LocalVerifier:
    """The verifier in a child process, which starts when it is first asked, if not before."""

    def __init__(self, weights: Path = WEIGHTS) -> None:
        self._worker = Worker("The verifier", "dubito.workers.verifier.service:serve", str(weights), env=_ENV)
        self._client = JudgeClient(title=_TITLE)
        self._loading: asyncio.Task[None] | None = None
        self._retry_at: float | None = None

    async def start(self) -> None:
        """Load the model, unless that has been done or has just failed. A failure is only logged."""
        if self._loading is None or (self._retry_at and self._retry_at < time.monotonic()):
            self._loading, self._retry_at = asyncio.create_task(self._load()), None
        await asyncio.shield(self._loading)  # A request that gives up leaves it loading for the next.

    async def close(self) -> None:
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
        await self._client.close()
        await self._worker.close()

    async def read(
        self,
        question: str,
        passages: Sequence[str],
        answer: str,
        spans: Sequence[Span],
        statements: Mapping[Span, str] | None = None,
    ) -> list[Reading]:
        return await self.verify(_request(question, passages, answer, spans, statements)) if spans else []

    async def verify(self, request: ClaimsRequest) -> list[Reading]:
        """Wait for the model's first start, but not for a restart, which may never succeed."""
        await self.start()
        if self._retry_at:
            raise Unavailable("judge_unavailable", "the verifier could not be loaded: see Dubito's log")
        if not self._worker.is_up:
            raise Unavailable("judge_unavailable", "the verifier is being restarted")
        return await self._client.verify(await self._worker.url(), request)

    async def _load(self) -> None:
        try:
            await self._worker.start()
        except (SetupError, OSError) as error:
            log.warning("%s. The word rules check claims alone", error)
            self._retry_at = time.monotonic() + MAX_RESTART_SECONDS


class RemoteVerifier(SharedModel):
    """The verifier as a shared service at `url`."""

    def __init__(self, url: str, key: str | None) -> None:
        super().__init__(url, JudgeClient(key=key, title=_TITLE))

    async def read(
        self,
        question: str,
        passages: Sequence[str],
        answer: str,
        spans: Sequence[Span],
        statements: Mapping[Span, str] | None = None,
    ) -> list[Reading]:
        self._require_up()
        request = _request(question, passages, answer, spans, statements)
        return await self._monitored(self._client.verify(f"{self._url}/v1", request)) if spans else []

    async def _test(self) -> None:
        await self._client.verify(f"{self._url}/v1", _request("", ["Yes."], "No.", [Span(0, 3)], None))


def _request(
    question: str,
    passages: Sequence[str],
    answer: str,
    spans: Sequence[Span],
    statements: Mapping[Span, str] | None,
) -> ClaimsRequest:
    claims = tuple(AskedClaim(span.start, span.end, (statements or {}).get(span)) for span in spans)
    return ClaimsRequest(question[-LOOK_BACK:], tuple(passages), answer, claims)
