"""The HTTP client of a judge service, whether a child process or a shared server."""

import io
from collections.abc import Sequence
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import unquote

import aiohttp
import msgspec

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation, Vector

T = TypeVar("T")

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


class JudgeClient:
    def __init__(self, model: str | None = None, key: str | None = None) -> None:
        """With `model`, every reply must name that one."""
        self._model = model
        self._headers = {"content-type": "application/json"}
        if key:
            self._headers["authorization"] = f"Bearer {key}"
        self._session: aiohttp.ClientSession | None = None

    async def compare(self, url: str, pairs: Sequence[Pair]) -> list[Relation]:
        """Cancelling this closes its connection, which makes the service drop the pairs."""
        return await self._ask(f"{url}/compare", pairs, list[Relation])

    async def embed(self, url: str, texts: Sequence[str]) -> list[Vector]:
        return await self._ask(f"{url}/embed", [text[:_EMBEDDED_CHARACTERS] for text in texts], list[Vector])

    async def close(self) -> None:
        """Calls under way fail. A later one connects afresh."""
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
            raise Unavailable("judge_unavailable", "the NLI judge did not answer") from None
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
