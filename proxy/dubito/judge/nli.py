"""The `nli` judge: a natural language inference model, in a child process or as a shared service."""

import asyncio
import io
import logging
from collections.abc import Awaitable, Sequence
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import aiohttp
import msgspec

from dubito.core.errors import SetupError, Skipped, Unavailable
from dubito.core.judging import Pair, Relation, Vector
from dubito.workers.process import Worker, require

T = TypeVar("T")
log = logging.getLogger(__name__)

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-small"
CONNECT_SECONDS = 5
MODEL_HEADER = "x-dubito-judge-model"

# More than an embedding model reads.
_EMBEDDED_CHARACTERS = 5_000
_SHOWN_CHARACTERS = 200
_REFUSALS = {
    401: "the NLI judge wants another key. Give it and the proxy the same judge_key",
    404: "no NLI judge is at that URL. Set judge to the URL that `dubito judge` prints",
    413: "the texts are more than the NLI judge takes at once",
    503: "the NLI judge is still starting, or could not load a model that it needs",
}

PAUSE_SECONDS = 1.0
CHECK_SECONDS = 5.0

# It goes through the model, which may hang while its server answers. Being short, it does not wait long.
_TEST_PAIR = Pair("", "Yes.", "No.")
_SILENT = Skipped("judge_unavailable", "the NLI judge did not answer")


class JudgeClient:
    """The HTTP client of a judge, in either place. With `model`, every reply must name that one."""

    def __init__(self, model: str | None = None, key: str | None = None) -> None:
        self._model = model
        self._headers = {"content-type": "application/json"}
        if key:
            self._headers["authorization"] = f"Bearer {key}"
        self._session: aiohttp.ClientSession | None = None

    async def compare(self, url: str, pairs: Sequence[Pair]) -> list[Relation]:
        """Judge the pairs at `url`. Cancelling closes the connection, which makes the service drop them."""
        return await self._ask(f"{url}/compare", pairs, list[Relation])

    async def embed(self, url: str, texts: Sequence[str]) -> list[Vector]:
        return await self._ask(f"{url}/embed", [text[:_EMBEDDED_CHARACTERS] for text in texts], list[Vector])

    async def close(self) -> None:
        """Close the connections. Calls under way fail, and a later one connects afresh."""
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _ask(self, url: str, items: Sequence[object], shape: type[list[T]]) -> list[T]:
        data = io.BytesIO(msgspec.json.encode(items))  # aiohttp sends a file in parts, between other work.
        try:
            async with self._open().post(url, data=data, allow_redirects=False) as response:
                body = await response.read()
        except aiohttp.ClientError:
            # Not chained: aiohttp's errors quote the URL, which holds a secret.
            raise Unavailable.of(_SILENT) from None
        results = _results(response.status, body, shape, len(items))
        if self._model:
            _require_model(self._model, unquote(response.headers.get(MODEL_HEADER, "")))
        return results

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            # No pool limit or total timeout: the service sheds load, and the caller has the deadline.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                headers=self._headers,
            )
        return self._session


def _require_model(expected: str, running: str) -> None:
    """Calibrations and cached verdicts go by the model's name, so another's verdicts must not get in."""
    if running != expected:
        raise Unavailable(
            "judge_unavailable",
            f"the NLI judge runs the model {running[:_SHOWN_CHARACTERS]!r}, not {expected!r}. "
            "Give it and the proxy the same judge_model",
        )


def _results(status: int, body: bytes, shape: type[list[T]], expected: int) -> list[T]:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        raise Unavailable("overloaded", "the NLI judge has too much work queued")
    if status != HTTPStatus.OK:
        problem = _REFUSALS.get(status, f"the NLI judge answered with status {status}")
        raise Unavailable("judge_unavailable", problem)
    try:
        results = msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        raise Unavailable("judge_unavailable", "the NLI judge's reply could not be read") from None
    if len(results) != expected:
        raise Unavailable("judge_unavailable", f"the NLI judge gave {len(results)} of {expected} results")
    return results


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


class RemoteJudge:
    """The judge as a shared service at `url`, which needs no torch here.

    A service that leaves calls unanswered is checked. While it fails the check, calls fail at once.
    """

    name = "nli"

    def __init__(self, url: str, model: str, key: str | None) -> None:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise SetupError("The URL of a shared judge takes no password or query. Use judge_key")
        self._url = url
        self._client = JudgeClient(model, key)
        self._needs_check = True
        self._problem: Skipped | None = None
        self._watcher: asyncio.Task[None] | None = None

    def watch(self, after: float = 0) -> None:
        """Start the health checks in the background, where neither readiness nor a request waits for them."""
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(after))

    async def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])
        await self._client.close()

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        self._require_up()
        return await self._monitored(self._client.compare(f"{self._url}/v1", pairs)) if pairs else []

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        self._require_up()
        return await self._monitored(self._client.embed(f"{self._url}/v1", texts))

    def _require_up(self) -> None:
        if self._problem:
            raise Unavailable.of(self._problem)

    async def _monitored(self, call: Awaitable[T]) -> T:
        """Await `call`. If it fails, hangs or is cancelled, a health check follows."""
        self._needs_check = True
        self.watch(after=PAUSE_SECONDS)
        result = await call
        self._needs_check = False
        return result

    async def _watch(self, after: float) -> None:
        await asyncio.sleep(after)
        while self._needs_check or self._problem:
            self._needs_check = False
            self._record_problem(await self._check())
            if self._problem:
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

    def _record_problem(self, problem: Skipped | None) -> None:
        if problem and problem != self._problem:
            log.warning("The lexical judge stands in for %s: %s", self._url, problem.message)
        elif self._problem and not problem:
            log.warning("The judge at %s is in use again", self._url)
        self._problem = problem
