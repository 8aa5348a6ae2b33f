"""The HTTP client of a model that judges, and the health checks of one that is a shared service."""

import asyncio
import io
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import unquote, urlsplit

import aiohttp
import msgspec

from dubito.core.errors import SetupError, Skipped, Unavailable
from dubito.core.judging import Pair, Reading, Relation, Vector
from dubito.workers.verifier import ClaimsRequest

T = TypeVar("T")
log = logging.getLogger(__name__)

CONNECT_SECONDS = 5
PAUSE_SECONDS = 1.0
CHECK_SECONDS = 5.0
MODEL_HEADER = "x-dubito-judge-model"
NO_NLI = Skipped("judge_unavailable", "the shared judge has no NLI model. Give it the 'nli' extra")

# More than an embedding model reads.
_EMBEDDED_CHARACTERS = 5_000
_SHOWN_CHARACTERS = 200
_REFUSALS = {
    401: "{} wants another key. Give it and the proxy the same judge_key",
    404: "{} is not at that URL. Set judge to the URL that a `dubito judge` of this release prints",
    413: "the texts are more than {} takes at once",
    501: NO_NLI.message,
    503: "{} is still starting, or could not load a model that it needs",
}


class JudgeClient:
    """The HTTP client of a judge, in either place. With `model`, every reply must name that one."""

    def __init__(
        self, model: str | None = None, key: str | None = None, title: str = "the NLI judge"
    ) -> None:
        self.silent = Skipped("judge_unavailable", f"{title} did not answer")
        self._title = title
        self._model = model
        self._headers = {"content-type": "application/json"}
        if key:
            self._headers["authorization"] = f"Bearer {key}"
        self._session: aiohttp.ClientSession | None = None

    async def compare(self, url: str, pairs: Sequence[Pair]) -> list[Relation]:
        """Judge the pairs at `url`. Cancelling closes the connection, which makes the service drop them."""
        return await self._ask(f"{url}/compare", pairs, list[Relation], len(pairs))

    async def embed(self, url: str, texts: Sequence[str]) -> list[Vector]:
        cut = [text[:_EMBEDDED_CHARACTERS] for text in texts]
        return await self._ask(f"{url}/embed", cut, list[Vector], len(texts))

    async def verify(self, url: str, request: ClaimsRequest) -> list[Reading]:
        return await self._ask(f"{url}/verify", request, list[Reading], len(request.claims))

    async def close(self) -> None:
        """Close the connections. Calls under way fail, and a later one connects afresh."""
        session, self._session = self._session, None
        if session:
            await session.close()

    async def _ask(self, url: str, asked: object, shape: type[list[T]], count: int) -> list[T]:
        data = io.BytesIO(msgspec.json.encode(asked))  # aiohttp sends a file in parts, between other work.
        try:
            async with self._open().post(url, data=data, allow_redirects=False) as response:
                body = await response.read()
        except aiohttp.ClientError:
            # Not chained: aiohttp's errors quote the URL, which holds a secret.
            raise Unavailable.of(self.silent) from None
        results = _results(self._title, response.status, body, shape, count)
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


def _results(title: str, status: int, body: bytes, shape: type[list[T]], expected: int) -> list[T]:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        raise Unavailable("overloaded", f"{title} has too much work queued")
    if status != HTTPStatus.OK:
        problem = _REFUSALS.get(status, f"{{}} answered with status {status}")
        raise Unavailable("judge_unavailable", problem.format(title))
    try:
        results = msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        raise Unavailable("judge_unavailable", f"{title}'s reply could not be read") from None
    if len(results) != expected:
        raise Unavailable("judge_unavailable", f"{title} gave {len(results)} of {expected} results")
    return results


class SharedModel(ABC):
    """A model that `dubito judge` serves at `url`.

    A service that leaves calls unanswered is checked. While it fails the check, calls fail at once.
    """

    def __init__(self, url: str, client: JudgeClient) -> None:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise SetupError("The URL of a shared judge takes no password or query. Use judge_key")
        self.problem: Skipped | None = None
        """Why it failed its last check, if it did."""
        self._url = url
        self._client = client
        self._needs_check = True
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

    @abstractmethod
    async def _test(self) -> None:
        """Make a short call that goes through the model, which may hang while its server answers."""

    def _require_up(self) -> None:
        if self.problem:
            raise Unavailable.of(self.problem)

    async def _monitored(self, call: Awaitable[T]) -> T:
        """Await `call`. If it fails, hangs or is cancelled, a health check follows."""
        self._needs_check = True
        self.watch(after=PAUSE_SECONDS)
        result = await call
        self._needs_check = False
        return result

    async def _watch(self, after: float) -> None:
        await asyncio.sleep(after)
        while self._needs_check or self.problem:
            self._needs_check = False
            self._record_problem(await self._check())
            if self.problem:
                await self._client.close()  # Frees the calls that still wait, and drops dead connections.
            await asyncio.sleep(PAUSE_SECONDS)

    async def _check(self) -> Skipped | None:
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await self._test()
        except TimeoutError:
            return self._client.silent
        except Unavailable as error:
            return None if error.skipped.code == "overloaded" else error.skipped
        return None

    def _record_problem(self, problem: Skipped | None) -> None:
        if problem and problem != self.problem:
            log.warning("The lexical judge stands in for %s: %s", self._url, problem.message)
        elif self.problem and not problem:
            log.warning("The judge at %s is in use again", self._url)
        self.problem = problem
