"""One connection to Redis, which all requests share, and which none waits for while Redis is down or slow."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from redis.asyncio import ConnectionPool
from redis.exceptions import RedisError

from dubito.core.errors import SetupError
from dubito.store.health import RETRY_SECONDS, Health
from dubito.store.redis import keys

Command = tuple[str | bytes | int | float, ...]
Replies = list[Any] | None
"""One for each command, or None if Redis could not be used. It may have run them all the same."""

TIMEOUT_SECONDS = 2.0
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
        self.health = Health()
        self._on_return = on_return
        self._queue: list[tuple[tuple[Command, ...], asyncio.Future[Replies]]] = []
        self._has_work = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())
        self.send(("PING",))

    async def close(self) -> None:
        if self._task:
            await asyncio.wait([self.send()], timeout=TIMEOUT_SECONDS)  # What was sent before goes out first.
            self._task.cancel()
            await asyncio.wait([self._task])
        self.health.trouble = "Dubito is stopping"
        self._give_up(self._queue)
        with contextlib.suppress(RedisError, OSError):
            await self._pool.disconnect()

    def send(self, *commands: Command) -> asyncio.Future[Replies]:
        """Queue commands, and return a future of their replies, which never fails. Do not cancel it."""
        result: asyncio.Future[Replies] = asyncio.get_running_loop().create_future()
        if self.health.is_up:
            self._queue.append((commands, result))
            self._has_work.set()
        else:
            result.set_result(None)
        return result

    async def _run(self) -> None:
        while True:
            if self.health.is_up:
                await self._has_work.wait()
            self._has_work.clear()
            is_probe = not self.health.is_up
            batch, self._queue = self._queue, []
            commands = [command for commands, _ in batch for command in commands]
            try:
                replies = await self._watched([*commands, _PROBE] if is_probe else commands)
                if replies is not None:
                    rest = iter(replies)
                    for own, result in batch:
                        result.set_result([next(rest) for _ in own])
            finally:
                self._give_up(batch)
            if replies is None:
                self._give_up(self._queue)
            elif self.health.regain():
                self._on_return()
            if not self.health.is_up and (is_probe or replies is None):
                await asyncio.sleep(RETRY_SECONDS)

    async def _watched(self, commands: list[Command]) -> Replies:
        """A slow exchange still runs to its end, so that it is known what Redis has counted and kept."""
        async with asyncio.TaskGroup() as group:
            await self.health.watch(exchanging := group.create_task(self._exchange(commands)))
        return exchanging.result()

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
            self.health.lose(f"Redis: {str(error).partition(', with args')[0][:200].rstrip('. ')}")
            return None

    @staticmethod
    def _give_up(waiting: list[tuple[tuple[Command, ...], asyncio.Future[Replies]]]) -> None:
        for _, result in waiting:
            if not result.done():
                result.set_result(None)
        waiting.clear()
