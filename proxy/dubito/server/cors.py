"""CORS. The upstream decides which origins may call its API, and Dubito extends that to what it adds."""

import asyncio
import contextlib
from collections.abc import Sequence

from starlette.types import Message, Scope, Send

from dubito.core.errors import ApiError
from dubito.server.auth import is_foreign_page
from dubito.server.client import Client
from dubito.server.context import Services, welcomes_pages
from dubito.upstream.transport import Call, Headers, header
from dubito.upstream.upstream import KNOWN_SECONDS, TTLCache, Upstream

_ORIGIN, _CREDENTIALS = b"access-control-allow-origin", b"access-control-allow-credentials"
_METHOD, _REQUESTED = b"access-control-request-method", b"access-control-request-headers"
_OWN_HEADERS, _OWN_ROUTES = b"x-uncertainty-", "/v1/uncertainty"
_FOR_RETRIES = (b"retry-after", b"x-should-retry")
# The upstream does not know Dubito's routes, so its policy for this one stands for them.
_CHAT = "/v1/chat/completions"
_WAIT_SECONDS = 5


def is_open_to(services: Services, scope: Scope) -> bool:
    """Whether this is a call to the API from a page on another origin, which Dubito's own rules let in."""
    headers, path = scope["headers"], scope["path"]
    origin = header(headers, b"origin")
    if not origin or origin.partition(b"://")[2] == header(headers, b"host"):
        return False
    if not path.startswith(("/v1/", "/openai/")):
        return False
    if services.auth.has_keys:
        return True
    # It lists reports without their ids, so a page that guessed a dummy key could read them.
    is_listing = path.startswith(f"{_OWN_ROUTES}/review")
    return not is_listing and (not is_foreign_page(headers) or welcomes_pages(services, scope))


def is_preflight(scope: Scope) -> bool:
    """Whether a request is a browser's CORS preflight."""
    return scope["method"] == "OPTIONS" and bool(header(scope["headers"], _METHOD))


class Cors:
    """Passes preflights on, and remembers which origins the upstreams allow."""

    def __init__(self) -> None:
        self._grants: TTLCache[Headers] = TTLCache()

    async def preflight(self, services: Services, client: Client) -> None:
        """Answer as an upstream does. No key is asked for or sent, so only its CORS headers are passed on."""
        requested = [name.strip() for name in header(client.headers, _REQUESTED).lower().split(b",")]
        own = [name for name in requested if name.startswith(_OWN_HEADERS)]
        others = b",".join(name for name in requested if name not in own)
        headers = [pair for pair in client.headers if _is_of_preflight(pair[0]) and pair[0] != _REQUESTED]
        route = _CHAT if client.scope["path"].startswith(_OWN_ROUTES) else client.route
        status, answer = await _ask(services.upstreams, route, [*headers, *_listing(_REQUESTED, [others])])
        if grant := _grant_in(answer):
            self._grants.put((header(headers, b"origin"), *services.upstreams), grant, KNOWN_SECONDS)
            answer = _extended(answer, b"access-control-allow-headers", own)
        await client.begin_reply(status, answer)
        await client.send(b"", is_last=True)

    def exposing(self, services: Services, scope: Scope, send: Send) -> Send:
        """Return a `send` whose reply the page can read, Dubito's headers too, if the upstream lets it."""

        async def send_exposed(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message["headers"]
                is_own = message["status"] >= 400 or scope["path"].startswith(_OWN_ROUTES)
                is_merged = scope["path"] == "/v1/models" and len(services.upstreams) > 1
                if (is_own or is_merged) and not header(headers, _ORIGIN):
                    headers = [*headers, *await self._grant(services, header(scope["headers"], b"origin"))]
                if header(headers, _ORIGIN):
                    own = [name for name, _ in headers if name.startswith((_OWN_HEADERS, *_FOR_RETRIES))]
                    message = {
                        **message,
                        "headers": _extended(headers, b"access-control-expose-headers", own),
                    }
            await send(message)

        return send_exposed

    async def _grant(self, services: Services, origin: bytes) -> Headers:
        """A browser may have kept its preflight longer than Dubito, or sent it to another replica."""
        if (grant := self._grants.get(key := (origin, *services.upstreams))) is None:
            try:
                _, answer = await _ask(services.upstreams, _CHAT, [(b"origin", origin), (_METHOD, b"POST")])
            except ApiError:
                return ()
            self._grants.put(key, grant := _grant_in(answer), KNOWN_SECONDS)
        return grant


async def _ask(upstreams: Sequence[Upstream], route: str, headers: Headers) -> tuple[int, Headers]:
    """A preflight names no model, so return the status and CORS headers of any upstream that allows it."""
    refusal = None
    for upstream in upstreams:
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                reply = await upstream.transport.send(Call("OPTIONS", route, headers, b"", is_opaque=True))
            reply.close()
            answer = [pair for pair in reply.headers if pair[0].startswith((b"access-control-", b"vary"))]
            if reply.status < 300 and header(answer, _ORIGIN):
                return reply.status, answer
            refusal = refusal or (reply.status, ())
    if refusal is None:
        raise ApiError(502, "upstream_unreachable", "No upstream answered the browser's preflight.")
    return refusal


def _is_of_preflight(name: bytes) -> bool:
    return name in (b"origin", b"user-agent") or name.startswith(b"access-control-request-")


def _grant_in(answer: Headers) -> Headers:
    grant = [pair for pair in answer if pair[0] in (_ORIGIN, _CREDENTIALS)]
    return grant and [*grant, (b"vary", b"origin")]


def _extended(headers: Headers, name: bytes, items: Sequence[bytes]) -> Headers:
    """Return the headers with more items in one that is a list."""
    listed = [value for key, value in headers if key == name]
    return [*(pair for pair in headers if pair[0] != name), *_listing(name, [*listed, *items])]


def _listing(name: bytes, items: Sequence[bytes]) -> Headers:
    return [(name, b", ".join(items))] if any(items) else []
