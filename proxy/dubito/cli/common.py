"""What all commands share: their flags, and how they run, authenticate and print."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Coroutine, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from dubito.app.loading import load_settings
from dubito.app.settings import DEFAULT, Settings
from dubito.app.wiring import Dubito
from dubito.server.hosting import listen, serving, url_of

T = TypeVar("T")

UpstreamFlag = Annotated[
    str | None,
    Option(metavar="URL", help="A base URL as SDKs take it, local:HF_MODEL_OR_FOLDER, or litellm:"),
]
ProfileFlag = Annotated[
    str | None, Option(metavar="NAME", help="off, fast, balanced (the default) or thorough.")
]
JudgeFlag = Annotated[
    str | None,
    Option(metavar="NAME", help="auto, verifier, lexical, nli, llm, or a shared judge's URL."),
]
StoreFlag = Annotated[str | None, Option(metavar="PLACE", help="An SQLite file, a Redis URL, or :memory:")]
PolicyFlag = Annotated[str | None, Option(metavar="NAME", help="The policy to go by: default unless set.")]
ConfigFlag = Annotated[Path | None, Option(metavar="FILE", help="A YAML file of settings.")]
ModelFlag = Annotated[
    str | None,
    Option(metavar="NAME", envvar="DUBITO_MODEL", help="Needed if the upstream has several models."),
]
GraderFlag = Annotated[
    str | None, Option(metavar="MODEL", help="Grade against gold with this model, or by: match.")
]
ContextFlag = Annotated[bool, Option("--context", help="Check answers against their own messages.")]
LimitFlag = Annotated[int | None, Option(metavar="N", min=1, help="Only the first N rows.")]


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
    """`text` without the control characters that could drive a terminal. Offsets stay as they are."""
    return "".join(" " if char == "\r" else "\ufffd" if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return (char < " " and char not in "\n\t") or "\x7f" <= char <= "\x9f" or char in "\u202d\u202e"
