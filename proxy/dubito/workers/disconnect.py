"""Stop working for a client that has left."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

T = TypeVar("T")
CLIENT_LEFT = 499


async def unless_disconnected(receive: Receive, work: Awaitable[T]) -> T:
    """Await `work`, or cancel it and raise `ClientDisconnect`. The request body must have been read."""
    loop = asyncio.get_running_loop()

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        scope.reschedule(loop.time())

    try:
        async with asyncio.timeout(None) as scope:
            watcher = loop.create_task(watch())
            try:
                return await work
            finally:
                watcher.cancel()
    except TimeoutError:
        if scope.expired():
            raise ClientDisconnect from None
        raise
