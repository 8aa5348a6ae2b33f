"""A real redis-server on a socket file of its own."""

import asyncio
import contextlib
import signal
import tempfile
from pathlib import Path

from tests.support.programs import require_program


class Redis:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.url = f"unix://{folder}/redis.sock"
        self._process = None

    async def start(self, *options):
        place = (
            "--port",
            "0",
            "--unixsocket",
            f"{self.folder}/redis.sock",
            "--dir",
            self.folder,
            "--save",
            "",
        )
        program = require_program("redis-server")
        self._process = await asyncio.create_subprocess_exec(program, *place, *options, stdout=-1)
        while b"ready to accept" not in (line := (await self._process.stdout.readline()).lower()):
            assert line, "redis-server did not start"

    async def kill(self):
        if self._process.returncode is None:
            self._process.kill()
        await self._process.communicate()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)


DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


@contextlib.asynccontextmanager
async def running_redis(*options):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are too long for a socket's name.
        redis = Redis(folder)
        await redis.start(*options)
        try:
            yield redis
        finally:
            await redis.kill()
