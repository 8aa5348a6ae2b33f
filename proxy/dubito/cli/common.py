"""What all commands share: how they run, authenticate and print."""

import asyncio
import contextlib
import os
import re
import sys
from collections.abc import AsyncIterator, Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

from dubito.app.loading import load_settings
from dubito.app.settings import DEFAULT, Settings
from dubito.app.wiring import Dubito
from dubito.server.hosting import listen, serving, url_of

T = TypeVar("T")

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the fastest event loop that the platform has."""
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def command_settings(
    flags: Mapping[str, object], config: Path | None, policy: str | None, model: str | None, **changes: object
) -> Settings:
    """Settings to score as one policy would for one model. `changes` are to that policy."""
    return load_settings(flags, config).for_one_command(
        policy or DEFAULT, model, **({"judge": flags["judge"]} if flags.get("judge") else {}), **changes
    )


@contextlib.asynccontextmanager
async def private_proxy(settings: Settings) -> AsyncIterator[tuple[Dubito, str]]:
    """A proxy for one command, and its base URL. It keeps nothing."""
    async with Dubito(settings.for_one_command()) as dubito:
        await dubito.load()
        listener = listen("127.0.0.1", 0)
        url = url_of(listener)
        async with serving(dubito.asgi, listener):
            yield dubito, f"{url}/v1"


def key_headers() -> list[tuple[bytes, bytes]]:
    """The header that sends `OPENAI_API_KEY`, as an SDK would."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return [(b"authorization", f"Bearer {key}".encode())] if key else []


def printable(text: str) -> str:
    """Return `text` without the control characters that could drive a terminal. Offsets stay as they are."""
    return _CONTROL.sub("\ufffd", text.replace("\r", " "))
