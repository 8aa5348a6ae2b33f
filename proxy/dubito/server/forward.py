"""Routes that Dubito does not score: the request and the reply pass untouched."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence

from starlette.types import Message

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_REQUEST_BYTES
from dubito.server.client import JSON, Client
from dubito.server.context import RequestContext
from dubito.upstream.target import model_in_path
from dubito.upstream.transport import Call, Headers, Reply, end_to_end, for_rewritten_request, header
from dubito.upstream.upstream import Upstream, choose, list_models
from dubito.wire.objects import TEXT, encode, object_in, read
from dubito.workers.disconnect import unless_disconnected

_HELD_BYTES = 1024 * 1024
# What may be forwarded under an enforcing policy. Batches, stored replies and unknown routes all may not.
_PREFIX = r"(?:/v1|/openai|/openai/v1)(?:/deployments/[\w.:@-]+)?"
_GIVES_NO_ANSWER = re.compile(
    rf"GET {_PREFIX}/models(?:/[\w.:@/-]+)?|POST {_PREFIX}/(?:embeddings|moderations|rerank|tokenize"
    r"|messages/count_tokens"
    r"|responses/input_tokens|images/(?:generations|edits|variations)|audio/(?:speech|transcriptions))"
    r"|OPTIONS .*"
)
_OF_STORED_REPLY = re.compile(
    r"(?:/v1|/openai|/openai/v1)/(?:responses|chat/completions)/(?!input_tokens$|compact$)[^/]+(?:/\w+)?"
)
_MODEL_IN_FORM = re.compile(rb'; name="model"\r\n(?:[^\r\n]+\r\n)*\r\n([^\r\n]{1,256})\r\n')


async def forward(context: RequestContext) -> None:
    """Pass a request to its upstream, unless it could bring an answer past an enforcing policy."""
    client, upstreams, method = context.client, context.services.upstreams, context.client.scope["method"]
    route = f"{method} {client.scope['path']}"
    if not context.tenant.policies.allows(route) and not _GIVES_NO_ANSWER.fullmatch(route):
        message = f"{route[:200]} could return an unchecked answer, and is not in the policy's allow_routes."
        raise ApiError(403, "route_not_allowed", message)
    await context.count_request()
    is_chunked = bool(header(client.headers, b"transfer-encoding"))
    # Uploads are streamed, so that they have no limit. With several upstreams, the body says where they go.
    most_held = _HELD_BYTES if len(upstreams) == 1 else MAX_REQUEST_BYTES
    if is_chunked or (client.declared_size or 0) > most_held:
        return await _forward_upload(client, _upstream_for(upstreams, client, b""))
    body = await client.body()
    if len(upstreams) > 1 and (method, client.scope["path"]) == ("GET", "/v1/models"):
        models = await list_models(upstreams, for_rewritten_request(client.headers))
        return await client.reply(200, [JSON], encode({"object": "list", "data": models}))
    if len(upstreams) > 1 and _OF_STORED_REPLY.fullmatch(client.scope["path"]) and not _model_in_body(body):
        call = Call(method, client.route, client.headers, body, is_opaque=True)
        return await unless_disconnected(client.receive, _relay_stored(context, call))
    upstream = _upstream_for(upstreams, client, body)
    call = Call(method, client.route, upstream.headers_for(client.headers), body, is_opaque=True)
    return await unless_disconnected(client.receive, relay(client, upstream, call))


async def relay(client: Client, upstream: Upstream, call: Call, added_headers: Headers = ()) -> None:
    """Make a call, and pass its reply to the client as it comes."""
    await _pass_on(client, await upstream.transport.send(call), added_headers)


async def _relay_stored(context: RequestContext, call: Call) -> None:
    await _pass_on(context.client, await context.services.stored_replies.send(context.caller, call))


async def _pass_on(client: Client, reply: Reply, added_headers: Headers = ()) -> None:
    try:
        headers = [*end_to_end(reply.headers), *added_headers]
        if b"event-stream" in header(headers, b"content-type"):
            headers = unbuffered(headers)
        await client.begin_reply(reply.status, headers)
        while part := await reply.read_some():
            await client.send(part)
        await client.send(b"", is_last=True)
    finally:
        reply.close()


def unbuffered(headers: Headers) -> list[tuple[bytes, bytes]]:
    """Add the header that keeps nginx from collecting a stream's events before it passes them on."""
    return [*(pair for pair in headers if pair[0] != b"x-accel-buffering"), (b"x-accel-buffering", b"no")]


async def _forward_upload(client: Client, upstream: Upstream) -> None:
    uploaded = asyncio.Event()

    async def parts() -> AsyncIterator[bytes]:
        async for part in client.body_parts():
            yield part
        uploaded.set()

    async def receive_after_upload() -> Message:
        await uploaded.wait()
        return await client.receive()

    headers = upstream.headers_for(client.headers)
    call = Call(client.scope["method"], client.route, headers, parts(), is_opaque=True)
    await unless_disconnected(receive_after_upload, relay(client, upstream, call))


def _upstream_for(upstreams: Sequence[Upstream], client: Client, body: bytes) -> Upstream:
    """By the model that the request names. One that names none goes to the first upstream."""
    if len(upstreams) == 1 and "*" in upstreams[0].models:
        return upstreams[0]
    model = _model_in_body(body) or model_in_path(client.scope["path"])
    return choose(upstreams, model) if model else upstreams[0]


def _model_in_body(body: bytes) -> str | None:
    if body.startswith(b"--"):
        match = _MODEL_IN_FORM.search(body)
        return match[1].decode(errors="replace") if match else None
    return read((object_in(body) or {}).get("model"), TEXT)
