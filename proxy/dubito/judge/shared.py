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
from dubito.judge.client import MODEL_HEADER, NO_NLI
from dubito.judge.nli import NliJudge
from dubito.judge.verifier import LocalVerifier
from dubito.workers.judging import route
from dubito.workers.nli.service import PAIRS, TEXTS
from dubito.workers.verifier import CLAIMS, ClaimsRequest


def create_shared_app(
    verifier: LocalVerifier, judge: NliJudge | None, model: str, key: str | None
) -> Starlette:
    """Return the app that serves both, with health probes, a key check and `model` named on replies."""

    async def healthy(_: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def ready(_: Request) -> Response:
        is_up = judge is None or judge.is_up
        return JSONResponse({"status": "ready"}) if is_up else JSONResponse({"status": "starting"}, 503)

    work = [route("/verify", ClaimsRequest, CLAIMS, verifier.verify)]
    if judge:
        work += [
            route("/compare", list[Pair], PAIRS, judge.compare),
            route("/embed", list[str], TEXTS, judge.embed),
        ]
    else:
        work += [Route(path, PlainTextResponse(NO_NLI.message, 501)) for path in ("/compare", "/embed")]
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
