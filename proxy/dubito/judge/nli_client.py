"""The HTTP client of a judge service, whether a child process or a shared server."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import TypeVar

import aiohttp
import msgspec

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation, Vector

T = TypeVar("T")

CONNECT_SECONDS = 5

# More than an embedding model reads.
_EMBEDDED_CHARACTERS = 5_000


class JudgeClient:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def compare(self, url: str, pairs: Sequence[Pair]) -> list[Relation]:
        """Cancelling this closes its connection, which makes the service drop the pairs."""
        return await self._ask(f"{url}/compare", pairs, list[Relation])

    async def embed(self, url: str, texts: Sequence[str]) -> list[Vector]:
        return await self._ask(f"{url}/embed", [text[:_EMBEDDED_CHARACTERS] for text in texts], list[Vector])

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def _ask(self, url: str, items: Sequence[object], shape: type[list[T]]) -> list[T]:
        try:
            async with self._open().post(url, data=msgspec.json.encode(items)) as response:
                body = await response.read()
        except aiohttp.ClientError:
            # Not chained: aiohttp's errors quote the URL, which holds a secret.
            raise Unavailable("judge_unavailable", "the NLI judge did not answer") from None
        return _results(response.status, body, shape, len(items))

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            # No pool limit or total timeout: the service sheds load, and the caller has the deadline.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                headers={"content-type": "application/json"},
            )
        return self._session


def _results(status: int, body: bytes, shape: type[list[T]], expected: int) -> list[T]:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        raise Unavailable("overloaded", "the NLI judge has too much work queued")
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        raise Unavailable("judge_unavailable", "the NLI judge could not load a model that it needs")
    if status != HTTPStatus.OK:
        raise Unavailable("judge_unavailable", f"the NLI judge answered with status {status}")
    try:
        results = msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        raise Unavailable("judge_unavailable", "the NLI judge's reply could not be read") from None
    if len(results) != expected:
        raise Unavailable("judge_unavailable", f"the NLI judge gave {len(results)} of {expected} results")
    return results
