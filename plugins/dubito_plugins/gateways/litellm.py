"""A guardrail for LiteLLM's proxy. See docs/guides/integrations.md.

LiteLLM already has the answer, so it is played back to Dubito's middleware as if an upstream gave it. That
way every policy applies as it does in the proxy. All other calls go to LiteLLM's router.
"""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any
from urllib.parse import quote, urlsplit

import litellm
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from litellm.types.guardrails import GuardrailEventHooks
from litellm.types.utils import ModelResponse, ModelResponseStream
from litellm.utils import get_non_default_completion_params
from openai import APIError
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from dubito.middleware import DubitoMiddleware
from dubito.server.flow import UNSCORED
from dubito.upstream.asgi import CLIENTS_SCOPE, AsgiTransport
from dubito.upstream.transport import Call, Reply, read_all, without_identity
from dubito.wire.sse import EventParser

_CHAT = "/v1/chat/completions"
_PLAYED_BACK, _CLIENTS_DATA = "dubito.answer", "dubito.data"
_FIELDS = frozenset(CompletionCreateParamsStreaming.__annotations__) - {"metadata"} | {"thinking"}
# These say where a call goes and with what key, so they stay out of the body that Dubito reads.
_OF_THE_CONNECTION = ("api_key", "api_base", "base_url", "api_version", "organization")
_PASS_THROUGH, _ROUTED_THROUGH = "pass_through_endpoint", "allm_passthrough_route"


class DubitoGuardrail(CustomGuardrail):
    """A LiteLLM guardrail that applies Dubito's policy to each chat completion."""

    def __init__(self, dubito: dict[str, Any] | None = None, **kwargs: Any) -> None:
        """`dubito` holds the arguments of `DubitoMiddleware`."""
        super().__init__(**kwargs)
        self._dubito = AsgiTransport(DubitoMiddleware(_as_upstream, **dubito or {}))
        litellm.logging_callback_manager.add_litellm_callback(_RouteGate(self))

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: UserAPIKeyAuth, response: Any
    ) -> Any:
        if not _is_chat(data):
            await self.require_allowed(data, user_api_key_dict)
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
        if not _is_chat(request_data):
            await self.require_allowed(request_data, user_api_key_dict)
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
                            raise _exception(422 if "uncertainty" in fields else 502, fields)
                        yield ModelResponseStream(**fields)

    async def require_allowed(self, data: dict[str, Any], key: UserAPIKeyAuth) -> None:
        """Only chat is scored here. An enforcing policy refuses other routes that could give an answer."""
        route = _route_of(data) or quote(key.request_route or "")
        if not route.startswith(("/v1/", "/openai/")):  # The middleware guards no others.
            route = f"/v1/{route.lstrip('/')}"
        method = data.get("proxy_server_request", {}).get("method", "POST")
        (await self._play_back(route, {}, key, Response(), method)).close()

    async def _play_back(
        self, route: str, data: dict[str, Any], key: UserAPIKeyAuth, answer: Response, method: str = "POST"
    ) -> Reply:
        body = json.dumps(_body_of(data)).encode()
        # LiteLLM's digest of the caller's key keeps each caller's cached samples apart.
        call = Call(method, route, [(b"authorization", f"Bearer {key.api_key}".encode())], body)
        scope = {
            "type": "http",
            "headers": [],
            _PLAYED_BACK: [answer],
            _CLIENTS_DATA: data,
            UNSCORED: not data,
        }
        token = CLIENTS_SCOPE.set(scope)
        try:
            reply = await self._dubito.send(call)
        finally:
            CLIENTS_SCOPE.reset(token)
        if reply.status != 200:
            raise _exception(reply.status, json.loads(await read_all(reply)))
        return reply


class _RouteGate(CustomLogger):
    """Refuses a route before it is called. On a pass-through, LiteLLM runs callbacks but no guardrail."""

    def __init__(self, guardrail: DubitoGuardrail) -> None:
        super().__init__()
        self.guardrail_id = id(guardrail)  # LiteLLM drops a callback whose public fields equal another's.
        self._guardrail = guardrail

    async def async_pre_call_hook(
        self, user_api_key_dict: UserAPIKeyAuth, cache: Any, data: dict[str, Any], call_type: str
    ) -> None:
        guardrail = self._guardrail
        if guardrail not in litellm.callbacks:  # It was deleted or replaced.
            return
        if call_type == _PASS_THROUGH:
            data = await _vouched_for(data, user_api_key_dict)
        elif "mcp" in call_type or not _route_of(data) or (call_type != _ROUTED_THROUGH and _is_chat(data)):
            return  # A tool, a call of LiteLLM's own, or one that will be scored.
        if guardrail.should_run_guardrail(data, GuardrailEventHooks.post_call):
            await guardrail.require_allowed(data, user_api_key_dict)


async def _vouched_for(body: dict[str, Any], key: UserAPIKeyAuth) -> dict[str, Any]:
    """Return data to choose guardrails by. A pass-through's is the client's body, so it may only opt in."""
    from litellm.proxy.litellm_pre_call_utils import move_guardrails_to_metadata

    metadata = {"user_api_key_metadata": key.metadata, "user_api_key_team_metadata": key.team_metadata}
    lists = (part.get("guardrails") for part in (body, body.get("metadata")) if isinstance(part, dict))
    named = [name for each in lists if isinstance(each, list | dict) for name in each]
    data = {"metadata": metadata, "guardrails": named}
    await move_guardrails_to_metadata(data, "metadata", key)
    return data


def _body_of(data: dict[str, Any]) -> dict[str, Any]:
    """Return the request as its provider gets it: OpenAI's fields, and those that LiteLLM passes on."""
    sent = data.get("proxy_server_request", {}).get("body") or {}
    unread = get_non_default_completion_params({name: data[name] for name in sent if name in data})
    own = {name: value for name, value in data.items() if name in _FIELDS}
    body = {**own, **unread, **_nested_in(data)}
    return {name: value for name, value in body.items() if name not in ("extra_body", "uncertainty")}


def _nested_in(data: dict[str, Any]) -> dict[str, Any]:
    """Return the fields in `extra_body`. Dubito must see them, as samples go without the likes of `top_k`."""
    given = data.get("extra_body") or {}
    own = {name: given[name] for name in given.keys() & _FIELDS - {"model", "messages", "stream"}}
    return own | get_non_default_completion_params(given)


async def _as_upstream(scope: Scope, receive: Receive, send: Send) -> None:
    request, unplayed = Request(scope, receive), scope[_PLAYED_BACK]
    if unplayed and "x-dubito-call" not in request.headers:
        response = unplayed.pop()
    elif scope["path"] == _CHAT:
        response = await _routed(_arguments(await request.json(), scope[_CLIENTS_DATA], request))
    else:  # A white-box call such as /tokenize, which the router would answer with a whole generation.
        response = JSONResponse({"error": {"message": "LiteLLM's router has no such route."}}, 404)
    await response(scope, receive, send)


def _arguments(body: dict[str, Any], data: dict[str, Any], request: Request) -> dict[str, Any]:
    """Return the router's arguments for an extra call, which goes the way of the client's own call."""
    # What was nested stays so. At the top, LiteLLM could take it for a setting that a client may not give.
    if nested := {name: body.pop(name) for name in _nested_in(data) if name in body}:
        body["extra_body"] = nested
    headers = {}
    if body.get("model") == data.get("model"):  # Another model's provider is not meant to get these.
        body |= {name: data[name] for name in _OF_THE_CONNECTION if name in data}
        sent = {**(data.get("headers") or {}), **(data.get("extra_headers") or {})}
        headers = {
            name: value for name, value in sent.items() if without_identity([(name.lower().encode(), b"")])
        }
    if purpose := request.headers.get("x-dubito-call"):
        headers["x-dubito-call"] = purpose
    return body | _with_headers(body["model"], headers)


def _with_headers(model: str, headers: dict[str, str]) -> dict[str, Any]:
    """An argument replaces a deployment's own, which may hold its key, so take one that none of them sets."""
    from litellm.proxy.proxy_server import llm_router

    assert llm_router
    deployments = [each["litellm_params"] for each in llm_router.get_model_list(model_name=model) or ()]
    free = (name for name in ("extra_headers", "headers") if not any(each.get(name) for each in deployments))
    return {name: headers} if (name := next(free, None)) else {}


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


def _is_chat(data: dict[str, Any]) -> bool:
    """A pass-through route may end like chat's, but its reply is the provider's own."""
    call_type = getattr(data.get("litellm_logging_obj"), "call_type", "")
    is_passed_through = call_type in (_PASS_THROUGH, _ROUTED_THROUGH)
    return not is_passed_through and _route_of(data).endswith("/chat/completions")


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
