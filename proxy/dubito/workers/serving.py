"""What the workers that speak OpenAI's protocol share: reading a body, error replies and common routes."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from dubito.core.errors import ApiError
from dubito.wire.errors import error_body
from dubito.workers.disconnect import CLIENT_LEFT, unless_disconnected


def given_fields(body: bytes) -> dict[str, Any]:
    """Return the fields of a JSON object that are not null, or raise `ApiError`."""
    try:
        fields = msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ApiError(400, "invalid_json", f"The body must be a JSON object: {error}") from None
    return {name: value for name, value in fields.items() if value is not None}


def error_response(error: ApiError, headers: Mapping[str, str] | None = None) -> Response:
    """Return `error` as a reply in OpenAI's shape."""
    return Response(error_body(error), error.status, headers, "application/json")


def not_found(message: str) -> dict[int, Callable[[Request, Exception], Response]]:
    """Return exception handlers that answer an unknown path or method with `message`."""
    return dict.fromkeys((404, 405), lambda *_: error_response(ApiError(404, "unknown_url", message)))


def post_route(path: str, answer: Callable[[bytes], Awaitable[Response]]) -> Route:
    """Return a route that passes the body to `answer`, and cancels it if the client leaves."""

    async def endpoint(request: Request) -> Response:
        try:
            return await unless_disconnected(request.receive, answer(await request.body()))
        except ApiError as error:
            return error_response(error)
        except ClientDisconnect:
            return Response(status_code=CLIENT_LEFT)

    return Route(path, endpoint, methods=["POST"])


def model_routes(name: str) -> list[Route]:
    """Return the routes under `GET /models` of a server that has one model."""
    card = {"id": name, "object": "model", "created": 0, "owned_by": "dubito"}
    return [
        Route("/models", JSONResponse({"object": "list", "data": [card]}), methods=["GET"]),
        Route("/models/{name:path}", JSONResponse(card), methods=["GET"]),
    ]
