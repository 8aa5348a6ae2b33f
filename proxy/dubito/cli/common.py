"""The flags that commands share, and how commands run."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from dubito.app import Dubito
from dubito.config.settings import Settings
from dubito.core.errors import SetupError
from dubito.server.hosting import Server, listen, url_of

T = TypeVar("T")

UpstreamFlag = Annotated[
    str | None,
    Option(metavar="URL", help="A base URL as SDKs take it, local:HF_MODEL_OR_FOLDER, or litellm:"),
]
ProfileFlag = Annotated[
    str | None, Option(metavar="NAME", help="off, fast, balanced (the default) or thorough.")
]
JudgeFlag = Annotated[
    str | None, Option(metavar="NAME", help="lexical, nli, llm, or auto: nli if that is installed.")
]
StoreFlag = Annotated[str | None, Option(metavar="FILE", help="The SQLite file for reports, or :memory:")]
ConfigFlag = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
ModelFlag = Annotated[
    str | None,
    Option(metavar="NAME", envvar="DUBITO_MODEL", help="Needed if the upstream has several models."),
]


def run(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def require_upstream(settings: Settings) -> None:
    if not settings.upstreams:
        raise SetupError("No upstream is set. Give --upstream URL, DUBITO_UPSTREAM, or a --config file")


@contextlib.asynccontextmanager
async def private_proxy(settings: Settings) -> AsyncIterator[tuple[Dubito, str]]:
    """A proxy for one command, and its base URL. It keeps nothing."""
    async with Dubito(settings.model_copy(update={"store": ":memory:"})) as dubito:
        await dubito.load()
        server, listener = Server(dubito.asgi, shutdown_seconds=0), listen("127.0.0.1", 0)
        url = url_of(listener)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield dubito, f"{url}/v1"
        finally:
            server.should_exit = True
            await serving
