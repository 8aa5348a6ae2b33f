"""The judge as an HTTP app: `POST /compare` takes a JSON list of pairs and returns a list of relations."""

from http import HTTPStatus

import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from dubito.core.judging import Pair
from dubito.judge.nli_queue import Model, Overloaded, PairQueue
from dubito.worker.disconnect import unless_disconnected

_CLIENT_LEFT = 499


def create_app(model: Model) -> Starlette:
    queue = PairQueue(model)

    async def compare(request: Request) -> Response:
        try:
            pairs = msgspec.json.decode(await request.body(), type=list[Pair])
            relations = await unless_disconnected(request.receive, queue.compare(pairs))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return PlainTextResponse(f"expected a JSON list of pairs: {error}", HTTPStatus.BAD_REQUEST)
        except Overloaded:
            return PlainTextResponse("too much work is queued", HTTPStatus.TOO_MANY_REQUESTS)
        except ClientDisconnect:
            return Response(status_code=_CLIENT_LEFT)
        return Response(msgspec.json.encode(relations), media_type="application/json")

    return Starlette(routes=[Route("/compare", compare, methods=["POST"])])
