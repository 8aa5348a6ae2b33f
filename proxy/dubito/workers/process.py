"""Start a worker process, learn where it listens, and restart it when it dies."""

import asyncio
import contextlib
import importlib.util
import logging
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar

from dubito.core.errors import SetupError
from dubito.workers.link import Link

log = logging.getLogger(__name__)

RESTART_SECONDS = 0.5
MAX_RESTART_SECONDS = 30.0

LENDER: ContextVar[str | None] = ContextVar("lender", default=None)
"""The socket of the process that runs the workers, where several serving processes share them."""


def require(extra: str, needed_by: str, *modules: str) -> None:
    """Fail at once, and with the fix, when an optional dependency is missing."""
    if not installed(*modules):
        raise SetupError(
            f"{needed_by} needs the '{extra}' extra: run pip install '.[{extra}]' in Dubito's source folder"
        )


def installed(*modules: str) -> bool:
    """Whether all of `modules` can be found, without importing them."""
    try:
        return all(importlib.util.find_spec(module) for module in modules)
    except ModuleNotFoundError:  # The package above one is missing too.
        return False


class Worker:
    """An ASGI app in a child process. `factory` is the `module:function` that makes it from `arguments`."""

    def __init__(
        self, name: str, factory: str, *arguments: str, env: Mapping[str, str] | None = None
    ) -> None:
        """`env` holds defaults for the child's environment."""
        self.name = name
        self._env = env or {}
        self._lender = LENDER.get()
        self._link: Link | None = None
        self._spec = name, factory, arguments, tuple(self._env.items())
        # -P keeps the working folder off the child's import path.
        self._command = (sys.executable, "-P", "-m", "dubito.workers.child", factory, *arguments)
        self._process: Process | None = None
        self._url = ""
        self._up, self._down = asyncio.Event(), asyncio.Event()
        self._watch: asyncio.Task[None] | None = None

    @property
    def is_up(self) -> bool:
        return self._up.is_set()

    async def url(self) -> str:
        """Wait until the worker serves. The URL holds its secret, so it belongs in no log or message."""
        await self._up.wait()
        return self._url

    async def start(self) -> None:
        """Return once the worker serves, or raise `SetupError` with the reason why it cannot."""
        self._watch = asyncio.create_task(self._restart_after(await self._spawn()))

    async def lend(self, link: Link) -> None:
        """Tell another process where it serves, and return once it no longer serves there."""
        link.send(await self.url())
        await self._down.wait()

    async def close(self) -> None:
        if self._watch:
            self._watch.cancel()
            await asyncio.wait([self._watch])
        self._up.clear()
        if self._link:
            self._link.close()
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.communicate()

    async def _spawn(self) -> Callable[[], Awaitable[object]]:
        """Return what waits for its end."""
        self._url, ended = await (self._borrow(self._lender) if self._lender else self._run())
        self._down = asyncio.Event()
        self._up.set()
        return ended

    async def _borrow(self, lender: str) -> tuple[str, Callable[[], Awaitable[object]]]:
        link = self._link = await Link.to(lender, "model", self._spec)
        if not isinstance(answer := await link.receive(), str):
            raise answer or SetupError(f"{self.name} could not start: the leading process is gone")
        return answer, link.receive

    async def _run(self) -> tuple[str, Callable[[], Awaitable[object]]]:
        # In a session of its own, Ctrl-C reaches only the proxy, which lets streams finish first.
        process = self._process = await asyncio.create_subprocess_exec(
            *self._command, stdin=PIPE, stdout=PIPE, env={**self._env, **os.environ}, start_new_session=True
        )
        assert process.stdout
        outcome, _, detail = (await process.stdout.readline()).decode().strip().partition(" ")
        if outcome != "ready":
            status = await process.wait()
            raise SetupError(f"{self.name} could not start: {detail or f'it exited with status {status}'}")
        return detail, process.wait

    async def _restart_after(self, ended: Callable[[], Awaitable[object]]) -> None:
        while True:
            status = await ended()
            self._up.clear()
            self._down.set()
            if not self._lender:
                log.warning("%s exited with status %s and is being restarted", self.name, status)
            pause = RESTART_SECONDS
            while not self.is_up:
                await asyncio.sleep(pause)
                try:
                    ended = await self._spawn()
                except (SetupError, OSError) as error:
                    log.warning("%s", error)
                    pause = min(2 * pause, MAX_RESTART_SECONDS)
