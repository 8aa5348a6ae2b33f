"""A fitted classifier's routes: chat completions whose answer is a label, and the draws behind them."""

import random
from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated

from msgspec import Meta, Struct, json
from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from torch import Tensor

from dubito.core.errors import ApiError
from dubito.wire.sse import data_event
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.embedded.c_lora.classifier import Classifier, mean_of
from dubito.workers.embedded.c_lora.drawer import Drawer
from dubito.workers.embedded.errors import refusal
from dubito.workers.embedded.replies import ChatReply, usage
from dubito.workers.embedded.request import ChatRequest, Message, parse
from dubito.workers.embedded.sampling import choose
from dubito.workers.embedded.transcript import Piece, Token, Transcript

_FINGERPRINT = "dubito-c-lora"
_CLIENT_LEFT = 499


class _DrawsRequest(Struct, frozen=True):
    messages: Annotated[list[Message], Meta(min_length=1)]
    cache_salt: str = ""


def serve_classifier(name: str, classifier: Classifier) -> Starlette:
    drawer, labels = Drawer(classifier), classifier.task.labels

    async def chat(body: bytes) -> Response:
        request = parse(body, ChatRequest)
        drawn = await drawer.draw(_input(request.messages), request.cache_salt)
        pieces = _answers(labels, mean_of(drawn.logprobs), request)
        reply, used = ChatReply(request, name, _FINGERPRINT), usage(drawn.prompt_tokens, request.n)
        if not request.stream:
            return Response(json.encode(reply.whole(pieces, used)), media_type="application/json")
        chunks = [*reply.opening(), *(chunk for piece in pieces for chunk in reply.chunks(piece))]
        if request.stream_options.include_usage:
            chunks.append(reply.usage_chunk(used))
        events = map(data_event, (*map(json.encode, chunks), b"[DONE]"))
        return Response(b"".join(events), media_type="text/event-stream")

    async def draws(body: bytes) -> Response:
        request = parse(body, _DrawsRequest)
        drawn = await drawer.draw(_input(request.messages), request.cache_salt)
        return JSONResponse({"labels": labels, "draws": drawn.logprobs.exp().tolist()})

    card = {"id": name, "object": "model", "created": 0, "owned_by": "dubito"}
    routes = [
        _post("/chat/completions", chat),
        _post("/draws", draws),
        Route("/models", JSONResponse({"object": "list", "data": [card]}), methods=["GET"]),
        Route("/models/{name:path}", JSONResponse(card), methods=["GET"]),
    ]
    return Starlette(routes=routes, exception_handlers={404: _no_such_route, 405: _no_such_route})


def _post(path: str, answer: Callable[[bytes], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await unless_disconnected(request.receive, answer(await request.body()))
        except ApiError as error:
            return refusal(error)
        except ClientDisconnect:
            return Response(status_code=_CLIENT_LEFT)

    return Route(path, endpoint, methods=["POST"])


def _no_such_route(_: Request, __: Exception) -> Response:
    message = "A C-LoRA classifier serves only POST /chat/completions, POST /draws and GET /models."
    return refusal(ApiError(404, "unknown_url", message))


def _input(messages: Sequence[Message]) -> str:
    asked = [message for message in messages if message.role == "user"]
    if not asked or not (text := asked[-1].for_template()["content"].strip()):
        message = "A C-LoRA classifier labels the last user message, and it is missing or empty."
        raise ApiError(400, "invalid_value", message, "messages")
    return text


def _answers(labels: Sequence[str], logprobs: Tensor, request: ChatRequest) -> list[Piece]:
    """A label is one token, however the model would spell it."""
    tokens = [Token(label.encode(), label, lp) for label, lp in zip(labels, logprobs.tolist(), strict=True)]
    likeliest = tuple(sorted(tokens, key=lambda token: -token.logprob)[: request.top_logprobs])
    chances = random.Random(None if request.seed is None else str(request.seed))
    pieces = []
    for index in range(request.n):
        token = replace(tokens[choose(logprobs, request, chances.random())], alternatives=likeliest)
        pieces.append(Transcript(index, request.stops).add(token, "stop"))
    return list(filter(None, pieces))
