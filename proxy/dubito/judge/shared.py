"""The server of `dubito judge`, which many proxies share."""

import hashlib
import hmac
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dubito.core.judging import Pair
from dubito.judge.nli import MODEL_HEADER, NliJudge
from dubito.workers.nli.service import route


def create_shared_app(judge: NliJudge, model: str, key: str | None) -> Starlette:
    """Return the app that serves `judge`, with health probes, a key check and `model` named on replies."""

    async def healthy(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def ready(_: Request) -> Response:
        return JSONResponse({"status": "ready"}) if judge.is_up else JSONResponse({"status": "starting"}, 503)

    work = [
        route("/compare", list[Pair], "pairs", judge.compare),
        route("/embed", list[str], "texts", judge.embed),
    ]
    api = _with_model_header(model, Router(work))
    return Starlette(
        routes=[
            Route("/healthz", healthy),
            Route("/readyz", ready),
            Mount("/v1", _with_key_check(key, api) if key else api),
        ]
    )


def _with_key_check(key: str, app: ASGIApp) -> ASGIApp:
    """Digests are compared, so that the time taken gives away not even the key's length."""
    expected = _digest(f"Bearer {key}")
    refusal = PlainTextResponse("send judge_key as a bearer token", 401, {"www-authenticate": "Bearer"})

    async def keyed(scope: Scope, receive: Receive, send: Send) -> None:
        given = _digest(Headers(scope=scope).get("authorization", ""))
        await (app if hmac.compare_digest(given, expected) else refusal)(scope, receive, send)

    return keyed


def _with_model_header(model: str, app: ASGIApp) -> ASGIApp:
    header = MODEL_HEADER.encode(), quote(model).encode()

    async def naming(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_named(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], header]
            await send(message)

        await app(scope, receive, send_named)

    return naming


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
