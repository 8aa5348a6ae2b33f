"""The embedded model's routes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec import json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dubito.core.errors import ApiError
from dubito.wire.errors import error_body
from dubito.wire.sse import data_event
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.embedded.errors import HANDLERS, refusal
from dubito.workers.embedded.job import Job
from dubito.workers.embedded.model import Model
from dubito.workers.embedded.reading import read
from dubito.workers.embedded.replies import ChatReply, CompletionReply, Reply, usage
from dubito.workers.embedded.request import ChatRequest, CompletionRequest, ReadingRequest, parse
from dubito.workers.embedded.scheduler import Scheduler
from dubito.workers.embedded.transcript import Piece


def serve(name: str, model: Model) -> Starlette:
    scheduler = Scheduler(model)
    card = {"id": name, "object": "model", "created": 0, "owned_by": "dubito"}
    routes = [
        Route("/chat/completions", _Endpoint(name, model, scheduler, ChatRequest), methods=["POST"]),
        Route("/completions", _Endpoint(name, model, scheduler, CompletionRequest), methods=["POST"]),
        Route("/readings", partial(_readings, model, scheduler), methods=["POST"]),
        Route("/models", JSONResponse({"object": "list", "data": [card]}), methods=["GET"]),
        Route("/models/{name:path}", JSONResponse(card), methods=["GET"]),
    ]
    return Starlette(routes=routes, exception_handlers=HANDLERS)


@dataclass(frozen=True)
class _Endpoint:
    name: str
    model: Model
    scheduler: Scheduler
    shape: type[ChatRequest] | type[CompletionRequest]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            body = await Request(scope, receive).body()
            try:
                await unless_disconnected(receive, self._answer(body, scope, receive, send))
            except ApiError as error:
                await refusal(error)(scope, receive, send)

    async def _answer(self, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        request: ChatRequest | CompletionRequest = parse(body, self.shape)
        prompt = await asyncio.to_thread(self.model.prompt, request)
        reply = (
            ChatReply(request, self.name)
            if isinstance(request, ChatRequest)
            else CompletionReply(request, self.name)
        )
        with self.scheduler.generate(prompt, request) as (job, pieces):
            if request.stream:
                events = _events(reply, job, pieces)
                await StreamingResponse(events, media_type="text/event-stream").stream_response(send)
                return
            finished = [piece async for piece in pieces]
        whole = reply.whole(finished, usage(len(prompt), job.completion_tokens))
        await Response(json.encode(whole), media_type="application/json")(scope, receive, send)


async def _readings(model: Model, scheduler: Scheduler, http: Request) -> Response:
    try:
        request = parse(await http.body(), ReadingRequest)
        prompt, texts = await asyncio.to_thread(model.continuations, request)
        found = await unless_disconnected(http.receive, scheduler.run(read(model, prompt, texts, request)))
    except ApiError as error:
        return refusal(error)
    except ClientDisconnect:
        return Response()
    return Response(json.encode(found), media_type="application/json")


async def _events(reply: Reply, job: Job, pieces: AsyncIterator[Piece]) -> AsyncIterator[bytes]:
    for chunk in reply.opening():
        yield data_event(json.encode(chunk))
    try:
        async for piece in pieces:
            for chunk in reply.chunks(piece):
                yield data_event(json.encode(chunk))
    except ApiError as error:
        yield data_event(error_body(error))
        return
    if job.options.stream_options.include_usage:
        yield data_event(json.encode(reply.usage_chunk(usage(len(job.prompt), job.completion_tokens))))
    yield data_event(b"[DONE]")
