"""One connection to Redis, which all requests share, and which none waits for while Redis is down."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

from dubito.core.errors import SetupError
from dubito.store.redis import keys

Command = tuple[str | bytes | int | float, ...]
Replies = list[Any] | None
"""One for each command, or None if Redis could not be used. It may have run them all the same."""

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 2.0
RETRY_SECONDS = 0.5
# A write, which a read-only or full Redis refuses too.
_PROBE: Command = ("SET", keys.PROBE, 1, "EX", 60)


class RedisConnection:
    """A pipelined connection, which calls `on_return` when Redis is back after a failure.

    Commands run in the order of sending, and those that gather during a round trip share the next.
    None is retried, since a count must not be added twice.
    """

    def __init__(self, url: str, on_return: Callable[[], None]) -> None:
        timeouts = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
        try:
            self._pool: Any = ConnectionPool.from_url(url, protocol=2, **timeouts)
            self._pool.make_connection()  # type: ignore[no-untyped-call]  # It refuses unknown options.
        except (ValueError, TypeError, RedisError):  # Their messages may quote the password.
            raise SetupError("store is no usable Redis URL. Write redis://:PASSWORD@HOST:6379/0") from None
        self.trouble: str | None = None
        self._on_return = on_return
        self._queue: list[tuple[tuple[Command, ...], asyncio.Future[Replies]]] = []
        self._has_work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @property
    def is_up(self) -> bool:
        return self.trouble is None

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())
        self.send(("PING",))

    async def close(self) -> None:
        if self._task:
            await self.send()  # What was sent before goes out first.
            self._task.cancel()
            await asyncio.wait([self._task])
        self.trouble = "Dubito is stopping"
        self._give_up(self._queue)
        with contextlib.suppress(RedisError, OSError):
            await self._pool.disconnect()

    def send(self, *commands: Command) -> asyncio.Future[Replies]:
        """Queue commands, and return a future of their replies, which never fails and need not be awaited."""
        result: asyncio.Future[Replies] = asyncio.get_running_loop().create_future()
        if self.is_up:
            self._queue.append((commands, result))
            self._has_work.set()
        else:
            result.set_result(None)
        return result

    async def _run(self) -> None:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            batch, self._queue = self._queue, []
            replies = await self._exchange([command for commands, _ in batch for command in commands])
            if replies is None:
                self._give_up([*batch, *self._queue])
                await self._await_return()
                continue
            rest = iter(replies)
            for commands, result in batch:
                own = [next(rest) for _ in commands]
                if not result.done():
                    result.set_result(own)

    async def _exchange(self, commands: list[Command]) -> Replies:
        try:
            # The pool replaces a connection that Redis dropped while it was idle.
            connection = await self._pool.get_connection()
            try:
                await connection.send_packed_command(connection.pack_commands(commands))
                return [await connection.read_response() for _ in commands]
            except RedisError:
                await connection.disconnect(nowait=True)  # Replies are left unread on it.
                raise
            finally:
                await self._pool.release(connection)
        except (RedisError, OSError) as error:
            # An error's text can go on to quote a command, and with it an answer.
            self.trouble = f"Redis: {str(error).partition(', with args')[0][:200].rstrip('. ')}"
            return None

    async def _await_return(self) -> None:
        log.warning("This replica works alone until its store is back. %s", self.trouble)
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            if await self._exchange([_PROBE]) is not None:
                break
        log.warning("The store is back")
        self.trouble = None
        self._on_return()

    def _give_up(self, waiting: list[tuple[tuple[Command, ...], asyncio.Future[Replies]]]) -> None:
        for _, result in waiting:
            if not result.done():
                result.set_result(None)
        self._queue = []
