"""With `workers`, the first serving process leads the others.

It alone reads the settings, runs the models and keeps the metrics. All else that they share is in Redis.
"""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.core.errors import SetupError
from dubito.telemetry.metrics import Metrics
from dubito.workers.link import Link
from dubito.workers.process import LENDER, MAX_RESTART_SECONDS, RESTART_SECONDS, Worker

log = logging.getLogger(__name__)


class Followers:
    """The other serving processes, which are started anew if they die."""

    def __init__(self, count: int, listener: socket.socket, path: str) -> None:
        self.loads: dict[Link, tuple[int, bool]] = {}
        """For each, its requests in flight and whether it reaches the store."""
        self.ready = asyncio.Semaphore(0)
        self._count, self._listener, self._path = count, listener, path
        self._processes: set[asyncio.subprocess.Process] = set()
        self._keepers: list[asyncio.Task[None]] = []
        self._is_stopping = asyncio.Event()

    async def start(self) -> None:
        """Return once all serve."""
        self._keepers = [asyncio.create_task(self._keep_one()) for _ in range(self._count)]
        for _ in self._keepers:
            await self.ready.acquire()

    def stop(self) -> None:
        """Have them finish their replies, or end those too if this is the second time."""
        number = signal.SIGINT if self._is_stopping.is_set() else signal.SIGTERM
        self._is_stopping.set()
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(number)

    async def close(self) -> None:
        if not self._is_stopping.is_set():
            self.stop()
        await asyncio.gather(*self._keepers)

    async def _keep_one(self) -> None:
        pause, now = RESTART_SECONDS, asyncio.get_running_loop().time
        while not self._is_stopping.is_set():
            fd, began = self._listener.fileno(), now()
            command = sys.executable, "-P", "-m", "dubito.app.follower", self._path, str(fd)
            # In a session of its own, Ctrl-C reaches only this process, which passes it on once.
            process = await asyncio.create_subprocess_exec(*command, pass_fds=[fd], start_new_session=True)
            self._processes.add(process)
            if self._is_stopping.is_set():
                process.terminate()
            status = await process.wait()
            self._processes.remove(process)
            if not self._is_stopping.is_set():
                log.warning("A serving process exited with status %s and is being restarted", status)
                pause = (
                    RESTART_SECONDS
                    if now() - began > MAX_RESTART_SECONDS
                    else min(2 * pause, MAX_RESTART_SECONDS)
                )
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._is_stopping.wait(), pause)


class _Leader:
    """Answers the links of all serving processes, its own too."""

    dubito: Dubito

    def __init__(self, followers: Followers) -> None:
        loads = followers.loads.values()
        self.metrics = Metrics(
            lambda: self.dubito.traffic.in_flight + sum(in_flight for in_flight, _ in loads),
            lambda: self.dubito.store.is_up and all(is_up for _, is_up in loads),
        )
        self._followers = followers
        self._models: dict[object, tuple[Worker, asyncio.Task[None]]] = {}
        self._answering: set[asyncio.Task[Any] | None] = set()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._answering.add(task := asyncio.current_task())
        with contextlib.closing(Link(reader, writer)) as link, contextlib.suppress(asyncio.CancelledError):
            purpose, detail = await link.receive() or (None, None)
            if purpose == "metrics":
                link.send(await self.metrics.text())
            elif purpose == "model":
                await self._lend(link, detail)
            elif purpose == "follow":
                await self._lead(link)
        self._answering.discard(task)

    def pass_on(self, settings: Settings) -> None:
        for link in self._followers.loads:
            link.send(settings)

    async def close(self) -> None:
        for task in filter(None, (*self._answering, *(starting for _, starting in self._models.values()))):
            task.cancel()
        for worker, _ in self._models.values():
            await worker.close()

    async def _lend(self, link: Link, spec: Any) -> None:
        if spec not in self._models:
            name, factory, arguments, env = spec
            worker = Worker(name, factory, *arguments, env=dict(env))
            self._models[spec] = worker, asyncio.create_task(worker.start())
        worker, starting = self._models[spec]
        try:
            await asyncio.shield(starting)
        except (SetupError, OSError) as error:
            self._models.pop(spec, None)
            return link.send(SetupError(str(error)))
        return await worker.lend(link)

    async def _lead(self, link: Link) -> None:
        loads = self._followers.loads
        loads[link] = 0, True
        link.send(self.dubito.settings)
        try:
            while message := await link.receive():
                match message:
                    case "report", event:
                        self.metrics.count(event)
                    case "error", code, key:
                        self.metrics.count_error(code, key)
                    case "load", in_flight, is_store_up:
                        loads[link] = in_flight, is_store_up
                    case ("ready",):
                        self._followers.ready.release()
        finally:
            del loads[link]


@contextlib.asynccontextmanager
async def leading(settings: Settings, listener: socket.socket) -> AsyncIterator[tuple[Dubito, Followers]]:
    """Give the proxy and its followers, of which there may be none. They end before its models do."""
    if settings.workers == 1:
        async with Dubito(settings) as dubito:
            yield dubito, Followers(0, listener, "")
        return
    async with contextlib.AsyncExitStack() as stack:
        path = str(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dubito-")), "leader"))
        followers = Followers(settings.workers - 1, listener, path)
        leader = _Leader(followers)
        # Before LENDER is set, so that the workers which it makes are real ones.
        stack.callback((await asyncio.start_unix_server(leader.answer, path)).close)
        stack.push_async_callback(leader.close)
        LENDER.set(path)
        dubito = leader.dubito = await stack.enter_async_context(Dubito(settings, tally=leader.metrics))
        dubito.on_reload = leader.pass_on
        stack.push_async_callback(followers.close)
        yield dubito, followers
