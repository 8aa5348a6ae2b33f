"""A guardrail for LiteLLM's proxy. See docs/integrations.md.

LiteLLM already has the answer, so it is played back to Dubito's middleware as if an upstream gave it. That
way every policy applies as it does in the proxy. All other calls go to LiteLLM's router.
"""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any
from urllib.parse import urlsplit

from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from litellm.types.utils import ModelResponse, ModelResponseStream
from openai import APIError
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from dubito.middleware import DubitoMiddleware
from dubito.server.flow import UNSCORED
from dubito.upstream.asgi import CLIENTS_SCOPE, AsgiTransport
from dubito.upstream.transport import Call, Reply, read_all
from dubito.wire.sse import EventParser

_CHAT = "/v1/chat/completions"
_PLAYED_BACK = "dubito.answer"
# The rest of a request's data is LiteLLM's own.
_FIELDS = frozenset(CompletionCreateParamsStreaming.__annotations__) - {"metadata"}


class DubitoGuardrail(CustomGuardrail):
    """A LiteLLM guardrail that applies Dubito's policy to each chat completion."""

    def __init__(self, dubito: dict[str, Any] | None = None, **kwargs: Any) -> None:
        """`dubito` holds the arguments of `DubitoMiddleware`."""
        super().__init__(**kwargs)
        self._dubito = AsgiTransport(DubitoMiddleware(_as_upstream, **dubito or {}))

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: UserAPIKeyAuth, response: Any
    ) -> Any:
        if not _route_of(data).endswith("/chat/completions"):
            await self._require_allowed(data, user_api_key_dict)
        elif not data.get("stream"):  # A stream was scored on its way.
            answer = Response(response.model_dump_json(), media_type="application/json")
            reply = await self._play_back(_CHAT, data, user_api_key_dict, answer)
            scored = ModelResponse(**json.loads(await read_all(reply)))
            added = {n.decode(): v.decode() for n, v in reply.headers if n.startswith(b"x-uncertainty-")}
            hidden = response._hidden_params
            scored._hidden_params = hidden | {
                "additional_headers": hidden.get("additional_headers", {}) | added
            }
            return scored
        return response

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: UserAPIKeyAuth, response: Any, request_data: dict[str, Any]
    ) -> AsyncGenerator[ModelResponseStream, None]:
        if not _route_of(request_data).endswith("/chat/completions"):
            await self._require_allowed(request_data, user_api_key_dict)
            async for chunk in response:
                yield chunk
            return
        answer, parser = StreamingResponse(_events(response), media_type="text/event-stream"), EventParser()
        with contextlib.closing(
            await self._play_back(_CHAT, request_data, user_api_key_dict, answer)
        ) as reply:
            while part := await reply.read_some():
                for event in parser.feed(part):
                    if event.data and event.data != b"[DONE]":
                        fields = json.loads(event.data)
                        if "error" in fields:
                            raise _exception(502, fields)
                        yield ModelResponseStream(**fields)

    async def _require_allowed(self, data: dict[str, Any], key: UserAPIKeyAuth) -> None:
        """Only chat is scored here. An enforcing policy refuses other routes that could give an answer."""
        route = _route_of(data)
        if not route.startswith(("/v1/", "/openai/")):  # The middleware guards no others.
            route = f"/v1/{route.lstrip('/')}"
        method = data.get("proxy_server_request", {}).get("method", "POST")
        (await self._play_back(route, {}, key, Response(), method)).close()

    async def _play_back(
        self, route: str, data: dict[str, Any], key: UserAPIKeyAuth, answer: Response, method: str = "POST"
    ) -> Reply:
        body = json.dumps({name: value for name, value in data.items() if name in _FIELDS}).encode()
        # LiteLLM's digest of the caller's key keeps each caller's cached samples apart.
        call = Call(method, route, [(b"authorization", f"Bearer {key.api_key}".encode())], body)
        scope = {"type": "http", "headers": [], _PLAYED_BACK: [answer], UNSCORED: route != _CHAT}
        token = CLIENTS_SCOPE.set(scope)
        try:
            reply = await self._dubito.send(call)
        finally:
            CLIENTS_SCOPE.reset(token)
        if reply.status != 200:
            raise _exception(reply.status, json.loads(await read_all(reply)))
        return reply


async def _as_upstream(scope: Scope, receive: Receive, send: Send) -> None:
    request, unplayed = Request(scope, receive), scope[_PLAYED_BACK]
    if unplayed and "x-dubito-call" not in request.headers:
        response = unplayed.pop()
    elif scope["path"] == _CHAT:
        response = await _routed(await request.json())
    else:  # A white-box call such as /tokenize, which the router would answer with a whole generation.
        response = JSONResponse({"error": {"message": "LiteLLM's router has no such route."}}, 404)
    await response(scope, receive, send)


async def _routed(body: dict[str, Any]) -> Response:
    """The router runs no guardrail, so samples are not scored in their turn."""
    from litellm.proxy.proxy_server import llm_router

    assert llm_router
    try:
        reply = await llm_router.acompletion(
            **body, num_retries=0, disable_fallbacks=True, cache={"no-cache": True, "no-store": True}
        )
    except APIError as error:
        return JSONResponse({"error": {"message": error.message}}, getattr(error, "status_code", 502))
    if body.get("stream"):
        return StreamingResponse(_events(reply), media_type="text/event-stream")
    return Response(reply.model_dump_json(), media_type="application/json")


async def _events(chunks: Any) -> AsyncIterator[str]:
    try:
        async for chunk in chunks:
            yield f"data: {chunk.model_dump_json(exclude_none=True)}\n\n"
    except APIError as error:
        yield f"data: {json.dumps({'error': {'message': error.message}})}\n\n"
    else:
        yield "data: [DONE]\n\n"


def _route_of(data: dict[str, Any]) -> str:
    return str(urlsplit(data.get("proxy_server_request", {}).get("url", "")).path)


def _exception(status: int, body: dict[str, Any]) -> ProxyException:
    error = body["error"]
    return ProxyException(
        error["message"],
        error.get("code") or "upstream_error",
        None,
        status,
        headers={"x-should-retry": "false"} if status == 422 else None,
        provider_specific_fields={"uncertainty": body["uncertainty"]} if "uncertainty" in body else None,
    )
