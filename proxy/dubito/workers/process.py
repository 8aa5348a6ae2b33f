"""Start a worker process, learn where it listens, and restart it when it dies."""

import asyncio
import contextlib
import importlib.util
import logging
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Mapping

from dubito.core.errors import SetupError

log = logging.getLogger(__name__)

RESTART_SECONDS = 0.5
MAX_RESTART_SECONDS = 30.0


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
        # -P keeps the working folder off the child's import path.
        self._command = (sys.executable, "-P", "-m", "dubito.workers.child", factory, *arguments)
        self._process: Process | None = None
        self._url = ""
        self._up = asyncio.Event()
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
        process = await self._spawn()
        self._watch = asyncio.create_task(self._restart_after(process))

    async def close(self) -> None:
        if self._watch:
            self._watch.cancel()
            await asyncio.wait([self._watch])
        self._up.clear()
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.communicate()

    async def _spawn(self) -> Process:
        # In a session of its own, Ctrl-C reaches only the proxy, which lets streams finish first.
        process = self._process = await asyncio.create_subprocess_exec(
            *self._command, stdin=PIPE, stdout=PIPE, env={**self._env, **os.environ}, start_new_session=True
        )
        assert process.stdout
        outcome, _, detail = (await process.stdout.readline()).decode().strip().partition(" ")
        if outcome != "ready":
            status = await process.wait()
            raise SetupError(f"{self.name} could not start: {detail or f'it exited with status {status}'}")
        self._url = detail
        self._up.set()
        return process

    async def _restart_after(self, process: Process) -> None:
        while True:
            status = await process.wait()
            self._up.clear()
            log.warning("%s exited with status %s and is being restarted", self.name, status)
            pause = RESTART_SECONDS
            while not self.is_up:
                await asyncio.sleep(pause)
                try:
                    process = await self._spawn()
                except (SetupError, OSError) as error:
                    log.warning("%s", error)
                    pause = min(2 * pause, MAX_RESTART_SECONDS)
