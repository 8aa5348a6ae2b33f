"""Dubito inside an OpenAI-compatible ASGI app, with no second process. See docs/guides/integrations.md."""

import asyncio
import contextlib
import os
from pathlib import Path
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dubito.app.loading import load_settings
from dubito.app.wiring import Dubito
from dubito.upstream.asgi import CLIENTS_SCOPE, AsgiTransport

__all__ = ["DubitoMiddleware"]

_THE_APP = "http://app.invalid/v1"
_OF_THE_API = ("/v1/", "/openai/")
_OWN = "/dubito"


class DubitoMiddleware:
    """ASGI middleware that scores the answers of the app that it wraps.

    `settings` are those of the YAML file. They beat the variables, which beat the file `config`.
    """

    def __init__(
        self, app: ASGIApp, config: str | os.PathLike[str] | None = None, **settings: object
    ) -> None:
        # Where the app listens is not known, so it counts as reachable from anywhere.
        fixed = {"upstream": _THE_APP, "host": "0.0.0.0"}
        loaded = load_settings(settings | fixed, Path(config) if config else None)
        self._app = app
        self._dubito = Dubito(loaded, {_THE_APP: AsgiTransport(app)})
        self._running = contextlib.AsyncExitStack()
        self._starting: asyncio.Future[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(scope, receive, send)
        root = scope.get("root_path", "")
        path = scope["path"].removeprefix(root)
        if scope["type"] != "http" or not (path.startswith(_OF_THE_API) or f"{path}/".startswith(f"{_OWN}/")):
            return await self._app(scope, receive, send)
        await self._started()
        sent = (scope.get("raw_path") or quote(scope["path"]).encode()).removeprefix(quote(root).encode())
        own = {"path": path.removeprefix(_OWN), "raw_path": sent.removeprefix(_OWN.encode()), "root_path": ""}
        token = CLIENTS_SCOPE.set(scope)
        try:
            return await self._dubito.asgi({**scope, **own}, receive, send)
        finally:
            CLIENTS_SCOPE.reset(token)

    async def _live(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_step(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete":
                await self._started()
            else:
                await self._running.aclose()
            await send(message)

        await self._app(scope, receive, send_in_step)

    async def _started(self) -> None:
        """Also from the first request, as not every server or app has a lifespan."""
        self._starting = self._starting or asyncio.ensure_future(self._start())
        await asyncio.shield(self._starting)

    async def _start(self) -> None:
        await self._running.enter_async_context(self._dubito)
        await self._dubito.load()
