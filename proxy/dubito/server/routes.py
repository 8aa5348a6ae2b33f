"""Which handler serves which path, and how failures reach the client."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.requests import ClientDisconnect
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from dubito.core.errors import ApiError
from dubito.server import ui
from dubito.server.client import JSON, RETRY_SOON, Client
from dubito.server.context import RequestContext, Services
from dubito.server.cors import Cors, is_open_to, is_preflight
from dubito.server.flow import generate
from dubito.server.forward import forward
from dubito.server.load import Reservation
from dubito.server.reports import draw_for_review, read_report, score_given, take_feedback
from dubito.server.ui import desk
from dubito.server.ui import traffic as ui_traffic
from dubito.telemetry.metrics import CONTENT_TYPE
from dubito.wire.api import Api
from dubito.wire.chat import CHAT
from dubito.wire.completions import COMPLETIONS
from dubito.wire.errors import error_body
from dubito.wire.messages import MESSAGES
from dubito.wire.responses import RESPONSES
from dubito.workers.failures import log_failure

Handler = Callable[[Services, Client], Awaitable[None]]
ErrorBody = Callable[[ApiError], bytes]
log = logging.getLogger(__name__)

_OPENAIS: tuple[Api, ...] = (CHAT, RESPONSES, COMPLETIONS)
# OpenAI's, then Azure's three, then Azure's with a base URL that ends in /v1.
_PREFIXES = ("/v1", "/openai/deployments/{name}", "/openai/v1", "/openai", "/v1/deployments/{name}")
# An upstream would resolve these, and serve a route outside its API, which its key may not guard.
_CLIMBS = re.compile(r"[/\\](?:\.|%2e){2}(?:$|[/\\;?#]|%2f|%5c)", re.IGNORECASE)
_INTERNAL = ApiError(500, "internal_error", "Dubito failed on this request. Its log has the details.")
_STOPPING = ApiError(503, "shutting_down", "Dubito was stopped before the answer was complete. Try again.")


class Endpoint:
    """The ASGI app of one route. It runs the handler, and turns a failure into an error reply."""

    def __init__(
        self, current: Callable[[], Services], cors: Cors, handler: Handler, errors: ErrorBody
    ) -> None:
        self._current = current
        self._cors = cors
        self._handler = handler
        self._error_body = errors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        services, handler = self._current(), self._handler
        if _CLIMBS.search(scope["path"]):
            handler = _not_found
        elif is_open_to(services, scope):
            if is_preflight(scope):
                handler = self._cors.preflight
            else:
                send = self._cors.exposing(services, scope, send)
        client = Client(scope, receive, send, Reservation(services.load.bodies))
        try:
            await handler(services, client)
        except ClientDisconnect:
            pass
        except ApiError as error:
            await self._fail(services, client, error)
        except Exception as error:  # noqa: BLE001 - the last resort, so that no traceback reaches a client
            log_failure("A request", error)
            await self._fail(services, client, _INTERNAL)
        except asyncio.CancelledError:  # That is how a server ends what outlasts its shutdown.
            await client.cut_short(_STOPPING, self._error_body(_STOPPING))
            raise
        finally:
            client.room.release()

    async def _fail(self, services: Services, client: Client, error: ApiError) -> None:
        services.telemetry.record_error(error.code, client.key)
        if client.has_reply_begun:  # Returning drops the connection, so half a reply cannot pass for a whole.
            log.warning("%s", error.message)
            return
        headers = [JSON, RETRY_SOON] if error.status == 503 else [JSON, *error.headers]
        await client.reply(error.status, headers, self._error_body(error))


def create_router(current: Callable[[], Services], only_probes: bool = False) -> Router:
    """Return Dubito's ASGI app. `current` gives the services, which a reload replaces."""
    cors = Cors()

    def route(path: str, handler: Handler, *methods: str, errors: ErrorBody = error_body) -> Route:
        return Route(path, Endpoint(current, cors, handler, errors), methods=list(methods) or None)

    traffic = [
        *(
            route(prefix + api.path, _authenticated(partial(generate, api)), "POST", errors=api.error_body)
            for prefix in _PREFIXES
            for api in _OPENAIS
        ),
        route("/v1/messages", _authenticated(_messages), "POST", errors=MESSAGES.error_body),
        route("/v1/messages/{rest:path}", _authenticated(forward), errors=MESSAGES.error_body),
        route("/v1/uncertainty", _authenticated(score_given), "POST"),
        route("/v1/uncertainty/review", _authenticated(draw_for_review), "POST"),
        route("/v1/uncertainty/{id}", _authenticated(read_report), "GET"),
        route("/v1/uncertainty/{id}/feedback", _authenticated(take_feedback), "POST"),
        route("/v1/uncertainty{rest:path}", _not_found),
        route("/v1/{rest:path}", _authenticated(forward)),
        route("/openai/{rest:path}", _authenticated(forward)),
        route("/ui", ui.to_page, "GET"),
        route("/ui/", ui.page_file, "GET"),
        route("/ui/{name}", ui.page_file, "GET"),
        route("/ui/api/session", ui.session, "GET"),
        route("/ui/api/markdown", ui.markdown, "POST"),
        route("/ui/api/overview", ui_traffic.overview, "GET"),
        route("/ui/api/recent", ui_traffic.recent, "GET"),
        route("/ui/api/entries/{id}", ui.one_entry, "GET"),
        route("/ui/api/entries/{id}/label", desk.label, "POST"),
        route("/ui/api/review", desk.next_card, "POST"),
        route("/ui/api/labels", desk.labels, "GET"),
    ]
    probes = [route("/healthz", _healthy), route("/readyz", _ready), route("/metrics", _metrics)]
    routes = [*(() if only_probes else traffic), *probes, route("/{rest:path}", _not_found)]
    return Router(routes, redirect_slashes=False)


def _authenticated(handler: Callable[[RequestContext], Awaitable[None]]) -> Handler:
    return lambda services, client: handler(RequestContext(services, client))


def _messages(context: RequestContext) -> Awaitable[None]:
    """A policy that lists this route in `allow_routes` means it to pass unchecked."""
    policies = context.tenant.policies
    is_open = policies.enforces and policies.allows("POST /v1/messages")
    return forward(context) if is_open else generate(MESSAGES, context)


async def _healthy(services: Services, client: Client) -> None:
    await client.reply(200, [JSON], b'{"status":"ok"}')


async def _ready(services: Services, client: Client) -> None:
    if not services.is_ready():
        raise ApiError(503, "starting", "Dubito is still loading its models.")
    await client.reply(200, [JSON], b'{"status":"ready"}')


async def _metrics(services: Services, client: Client) -> None:
    await client.reply(200, [(b"content-type", CONTENT_TYPE)], await services.telemetry.metrics.text())


async def _not_found(services: Services, client: Client) -> None:
    asked = f"{client.scope['method']} {client.scope['path'][:200]}"
    hint = "" if client.scope["path"].startswith("/v1/") else " Its API is under /v1: end base_url with that."
    raise ApiError(404, "unknown_route", f"Dubito has no route {asked}.{hint}")
