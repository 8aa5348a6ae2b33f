"""The HTTP client of a judge service, whether a child process or a shared server."""

from collections.abc import Sequence
from http import HTTPStatus

import aiohttp
import msgspec

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair, Relation

CONNECT_SECONDS = 5


class JudgeClient:
    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def compare(self, url: str, pairs: Sequence[Pair]) -> list[Relation]:
        """Cancelling this closes its connection, which makes the service drop the pairs."""
        try:
            async with self._open().post(f"{url}/compare", data=msgspec.json.encode(pairs)) as response:
                body = await response.read()
        except aiohttp.ClientError:
            # Not chained: aiohttp's errors quote the URL, which holds a secret.
            raise Unavailable("judge_unavailable", "the NLI judge did not answer") from None
        return _relations(response.status, body, len(pairs))

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            # No pool limit or total timeout: the service sheds load, and the caller has the deadline.
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                headers={"content-type": "application/json"},
            )
        return self._session


def _relations(status: int, body: bytes, expected: int) -> list[Relation]:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        raise Unavailable("overloaded", "the NLI judge has too much work queued")
    if status != HTTPStatus.OK:
        raise Unavailable("judge_unavailable", f"the NLI judge answered with status {status}")
    try:
        relations = msgspec.json.decode(body, type=list[Relation])
    except msgspec.DecodeError:
        raise Unavailable("judge_unavailable", "the NLI judge's reply could not be read") from None
    if len(relations) != expected:
        raise Unavailable("judge_unavailable", f"the NLI judge judged {len(relations)} of {expected} pairs")
    return relations
