"""The judge as an HTTP app. `POST /compare` turns a JSON list of pairs into relations, and `/embed` texts
into vectors."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dubito.core.errors import Unavailable
from dubito.core.judging import Pair
from dubito.core.limits import megabytes
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.nli.queue import Model, Overloaded, PairQueue

T = TypeVar("T")
Embed = Callable[[Sequence[str]], list[list[float]]]

# Thousands of pairs of the greatest length that the model reads.
MAX_BODY_BYTES = 16 * 2**20

_CLIENT_LEFT = 499


def create_app(model: Model, embed: Embed | None = None) -> Starlette:
    routes = [route("/compare", list[Pair], "pairs", PairQueue(model).compare)]
    if embed:
        # A thread of its own, so that downloading the embedding model holds up no pairs.
        thread = ThreadPoolExecutor(max_workers=1)
        routes.append(
            route(
                "/embed", list[str], "texts", lambda texts: asyncio.wrap_future(thread.submit(embed, texts))
            )
        )
    return Starlette(routes=routes)


def route(path: str, shape: type[T], items: str, work: Callable[[T], Awaitable[object]]) -> Route:
    async def respond(request: Request) -> Response:
        try:
            given = msgspec.json.decode(await _body(request), type=shape)
            result = await unless_disconnected(request.receive, work(given))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return PlainTextResponse(f"expected a JSON list of {items}: {error}", HTTPStatus.BAD_REQUEST)
        except Overloaded:
            return PlainTextResponse("too much work is queued", HTTPStatus.TOO_MANY_REQUESTS)
        except OSError:
            return PlainTextResponse("the model could not be loaded", HTTPStatus.SERVICE_UNAVAILABLE)
        except Unavailable as error:
            is_busy = error.skipped.code == "overloaded"
            status = HTTPStatus.TOO_MANY_REQUESTS if is_busy else HTTPStatus.SERVICE_UNAVAILABLE
            return PlainTextResponse(error.skipped.message, status)
        except ClientDisconnect:
            return Response(status_code=_CLIENT_LEFT)
        return Response(msgspec.json.encode(result), media_type="application/json")

    return Route(path, respond, methods=["POST"])


async def _body(request: Request) -> bytearray:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over {megabytes(MAX_BODY_BYTES)}")
    return body
