"""The embedded model's HTTP app: chat and legacy completions, and teacher forcing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec import json
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dubito.core.errors import ApiError
from dubito.wire.errors import error_body
from dubito.wire.sse import data_event
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.embedded.batch import GenerationJob
from dubito.workers.embedded.c_lora.app import serve_classifier
from dubito.workers.embedded.c_lora.file import FILE_NAME, load_classifier
from dubito.workers.embedded.forcing import force
from dubito.workers.embedded.model import LoadedModel, load
from dubito.workers.embedded.replies import ChatBuilder, ChoiceDelta, CompletionBuilder, ReplyBuilder, usage
from dubito.workers.embedded.request import ChatRequest, CompletionRequest, ForcingRequest, parse
from dubito.workers.embedded.scheduler import Scheduler
from dubito.workers.serving import error_response, model_routes, post_route


def create_app(model: str) -> Starlette:
    """Return the app for a Hugging Face name, or a model's or adapter's folder. Requests may use any name."""
    adapter = Path(model).expanduser() / FILE_NAME
    if adapter.is_file():
        return serve_classifier(model, load_classifier(adapter))
    return _serve_chat_model(model, load(model))


def _serve_chat_model(name: str, model: LoadedModel) -> Starlette:
    scheduler = Scheduler(model)
    endpoint = partial(_CompletionEndpoint, name, model, scheduler)
    routes = [
        Route("/chat/completions", endpoint(ChatRequest), methods=["POST"]),
        Route("/completions", endpoint(CompletionRequest), methods=["POST"]),
        post_route("/readings", partial(_force, model, scheduler)),
        *model_routes(name),
    ]
    return Starlette(routes=routes, exception_handlers={404: _no_such_route, 405: _no_such_route})


@dataclass(frozen=True)
class _CompletionEndpoint:
    name: str
    model: LoadedModel
    scheduler: Scheduler
    shape: type[ChatRequest] | type[CompletionRequest]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            body = await Request(scope, receive).body()
            try:
                await unless_disconnected(receive, self._answer(body, scope, receive, send))
            except ApiError as error:
                await error_response(error)(scope, receive, send)

    async def _answer(self, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        request: ChatRequest | CompletionRequest = parse(body, self.shape)
        prompt = await asyncio.to_thread(self.model.prompt, request)
        reply = (
            ChatBuilder(request, self.name)
            if isinstance(request, ChatRequest)
            else CompletionBuilder(request, self.name)
        )
        with self.scheduler.generate(prompt, request) as (job, deltas):
            if request.stream:
                events = _events(reply, job, deltas)
                await StreamingResponse(events, media_type="text/event-stream").stream_response(send)
                return
            finished = [delta async for delta in deltas]
        whole = reply.whole(finished, usage(len(prompt), job.completion_tokens))
        await Response(json.encode(whole), media_type="application/json")(scope, receive, send)


async def _force(model: LoadedModel, scheduler: Scheduler, body: bytes) -> Response:
    request = parse(body, ForcingRequest)
    prompt, texts = await asyncio.to_thread(model.continuations, request)
    found = await scheduler.run(force(model, prompt, texts, request))
    return Response(json.encode(found), media_type="application/json")


def _no_such_route(request: Request, _: Exception) -> Response:
    # The path is not quoted: it starts with the worker's secret.
    if "/responses" in request.url.path:
        message = "The embedded model has no Responses API. Use chat completions instead."
    else:
        message = "The embedded model serves only POST /chat/completions, POST /completions and GET /models."
    return error_response(ApiError(404, "unknown_url", message))


async def _events(
    reply: ReplyBuilder, job: GenerationJob, deltas: AsyncIterator[ChoiceDelta]
) -> AsyncIterator[bytes]:
    for chunk in reply.opening():
        yield data_event(json.encode(chunk))
    try:
        async for delta in deltas:
            for chunk in reply.chunks(delta):
                yield data_event(json.encode(chunk))
    except ApiError as error:
        yield data_event(error_body(error))
        return
    if job.options.stream_options.include_usage:
        yield data_event(json.encode(reply.usage_chunk(usage(len(job.prompt), job.completion_tokens))))
    yield data_event(b"[DONE]")
