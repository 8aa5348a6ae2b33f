"""Providers that don't speak OpenAI's protocol, reached through the litellm library."""

import importlib
import logging
import os
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dubito.core.errors import ApiError
from dubito.wire.errors import error_body, error_object
from dubito.wire.messages import MESSAGES, is_clients_tool
from dubito.wire.objects import encode
from dubito.wire.sse import data_event, named_event
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.serving import given_fields, not_found

# litellm reads these while it is imported.
_SETTINGS = {
    "LITELLM_MODE": "PRODUCTION",  # Otherwise it loads .env.
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "MAX_IMAGE_URL_DOWNLOAD_SIZE_MB": "0",  # No fetching of the URLs in a caller's messages.
}

# litellm takes its own controls (api_base, mock_response, metadata, credentials...) in the same keyword
# arguments as the request. New ones come with every release, so these are lists of what may pass.
_SAMPLING = "model stream stream_options temperature top_p user"
_LEGACY = f"{_SAMPLING} frequency_penalty logit_bias logprobs max_tokens n presence_penalty seed stop"
_MODERN = """parallel_tool_calls prompt_cache_key safety_identifier service_tier store tool_choice tools
    top_logprobs"""
_CHAT = f"""{_LEGACY} {_MODERN} messages audio function_call functions max_completion_tokens modalities
    prediction reasoning_effort response_format thinking top_k verbosity web_search_options"""
_RESPONSES = f"{_SAMPLING} {_MODERN} input include instructions max_output_tokens reasoning text truncation"
_MESSAGES = """model stream temperature top_p top_k messages system max_tokens stop_sequences thinking tools
    tool_choice output_config output_format cache_control"""
_ANTHROPICS = "anthropic_messages"
_ROUTES = {
    "/messages": (_ANTHROPICS, "messages", _MESSAGES),
    "/chat/completions": ("acompletion", "messages", _CHAT),
    "/completions": ("atext_completion", "prompt", f"{_LEGACY} prompt"),
    "/responses": ("aresponses", "input", _RESPONSES),
    "/embeddings": ("aembedding", "input", "model input dimensions encoding_format user"),
}
# A URL as the model's name would get the operator's key. The others log in at a terminal or load weights.
_FORBIDDEN_MODEL = re.compile(r"://|^(chatgpt|github_copilot|petals|vllm)/")
_FORBIDDEN_TOOLS = ("mcp", "file_search")
# These use the machine's own identity, which need not show in the environment.
_CLOUDS = ("bedrock", "sagemaker", "vertex_ai")

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD")
_UNSUPPORTED = re.compile(r"not support parameters: [\[{]([^\]}]*)")


def create_app() -> Starlette:
    """Return the app that serves OpenAI's routes through litellm."""
    os.environ.update(_SETTINGS)
    litellm: Any = importlib.import_module("litellm")
    litellm.telemetry = litellm.drop_params = litellm.modify_params = False
    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").disabled = True  # Its records quote prompts and providers' replies.
    routes = [
        Route(path, _BridgeEndpoint(litellm, function, subject, frozenset(fields.split())), methods=["POST"])
        for path, (function, subject, fields) in _ROUTES.items()
    ]
    handlers = not_found(f"Through litellm there is only POST {', '.join(_ROUTES)}.")
    return Starlette(routes=routes, exception_handlers=handlers)


@dataclass(frozen=True)
class _BridgeEndpoint:
    """One route, answered by litellm's `function`. It takes only `fields`, and requires `subject`."""

    litellm: Any
    function: str
    subject: str
    fields: frozenset[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            request = Request(scope, receive)
            await unless_disconnected(receive, self._answer(request, await request.body(), send))

    async def _answer(self, request: Request, body: bytes, send: Send) -> None:
        token = request.headers.get("authorization", "").partition(" ")[2].strip()
        token, is_anthropics = token or request.headers.get("x-api-key", ""), self.function == _ANTHROPICS
        arguments: dict[str, Any] = {}
        try:
            arguments = self._arguments(body)
            key = self._key(arguments["model"], token)
            call = getattr(self.litellm, self.function)
            result = await call(**arguments, api_key=key, num_retries=0, max_retries=0)
        except Exception as error:  # noqa: BLE001 - litellm's errors share no base class
            failure = _translate(error, token, arguments)
            said = MESSAGES.error_body(failure) if is_anthropics else error_body(failure)
            response = Response(said, failure.status, _retry_headers(error), "application/json")
        else:
            if arguments.get("stream"):
                async with aclosing(
                    (_message_events if is_anthropics else self._events)(result, token)
                ) as events:
                    await StreamingResponse(events, media_type="text/event-stream").stream_response(send)
                return
            whole = encode(result) if isinstance(result, dict) else result.model_dump_json(warnings=False)
            response = Response(whole, media_type="application/json")
        await response(request.scope, request.receive, send)

    def _arguments(self, body: bytes) -> dict[str, Any]:
        given = given_fields(body)
        if self.function == _ANTHROPICS:
            given.pop(
                "metadata", None
            )  # To litellm it is a control. In this protocol it only names the user.
        if unknown := [name for name in given if name not in self.fields]:
            raise _unsupported(unknown)
        for name, kinds in (("model", (str,)), (self.subject, (str, list))):
            if not isinstance(given.get(name), kinds):
                raise ApiError(400, "invalid_value", f"'{name}' is missing or has the wrong type.", name)
        if not all(isinstance(message, dict) for message in given.get("messages", [])):
            raise ApiError(400, "invalid_value", "'messages' must be a list of objects.", "messages")
        if not isinstance(given.get("stream", False), bool):
            raise ApiError(400, "invalid_value", "'stream' must be true or false.", "stream")
        for tool in given["tools"] if isinstance(given.get("tools"), list) else []:
            if isinstance(tool, dict) and self._would_run(tool):
                message = f"'tools' of type {tool['type']} are not supported through litellm."
                raise ApiError(400, "unsupported_value", message, "tools")
        # Many clients always send these, and litellm refuses them even when they ask for nothing.
        idle = [name for name in ("frequency_penalty", "presence_penalty") if given.get(name) == 0]
        idle += [
            name for name in ("logprobs", "store") if given.get(name) is False and self.subject != "input"
        ]
        return {name: value for name, value in given.items() if name not in idle}

    def _would_run(self, tool: dict[str, Any]) -> bool:
        """Whether litellm itself might run a tool, and call whatever server that names."""
        return (
            not is_clients_tool(tool)
            if self.function == _ANTHROPICS
            else tool.get("type") in _FORBIDDEN_TOOLS
        )

    def _key(self, model: str, token: str) -> str | None:
        """Return the caller's key, or None if the operator has credentials: SDKs send placeholder keys."""
        provider = ""
        if not _FORBIDDEN_MODEL.search(model):
            with suppress(self.litellm.BadRequestError):
                provider = self.litellm.get_llm_provider(model)[1]
        if not provider:
            message = "No supported provider has this 'model'. Name it like anthropic/claude-sonnet-4-5."
            raise ApiError(404, "model_not_found", message, "model")
        if provider.startswith(_CLOUDS) or os.environ.get(f"{provider.upper()}_API_KEY"):
            return None
        if token.startswith(("os.environ/", "oidc/")):  # To litellm, these say where to look a secret up.
            raise ApiError(401, "invalid_api_key", "This is not a provider's API key.")
        return None if self.litellm.validate_environment(model)["keys_in_environment"] else token or None

    async def _events(self, stream: Any, token: str) -> AsyncGenerator[bytes, None]:
        typed = self.function == "aresponses"
        source = self._chat_stream(stream)
        try:
            async for chunk in stream:
                if source and source.sent_last_chunk and not _provider_finished(source):
                    raise ApiError(502, "stream_cut", "The provider's stream ended before the answer did.")
                data = data_event(chunk.model_dump_json(exclude_unset=typed, warnings=False).encode())
                name = f"event: {getattr(chunk.type, 'value', chunk.type)}\n" if typed else ""
                yield name.encode() + data
            if not typed:
                yield data_event(b"[DONE]")
        except Exception as error:  # noqa: BLE001 - as above
            failure = error_object(_translate(error, token, {}))
            event = {**failure, "type": "error", "error": failure} if typed else {"error": failure}
            yield (b"event: error\n" if typed else b"") + data_event(encode(event))
        finally:
            if close := getattr(source or stream, "aclose", None):
                await close()

    def _chat_stream(self, stream: Any) -> Any:
        """Return the chat stream inside any route's stream. It alone knows how the provider ended."""
        wrapped = (
            getattr(stream, name, None) for name in ("litellm_custom_stream_wrapper", "completion_stream")
        )
        return next((s for s in (stream, *wrapped) if isinstance(s, self.litellm.CustomStreamWrapper)), None)


async def _message_events(stream: Any, token: str) -> AsyncGenerator[bytes, None]:
    try:
        async for event in stream:
            yield named_event(event) if isinstance(event, dict) else event
    except Exception as error:  # noqa: BLE001 - litellm's errors share no base class
        yield b"event: error\n" + data_event(MESSAGES.error_body(_translate(error, token, {})))
    finally:
        if close := getattr(stream, "aclose", None):
            await close()


def _provider_finished(stream: Any) -> bool:
    """Whether the provider itself gave a finish reason. When its stream just ends, litellm makes one up."""
    signs = ("received_finish_reason", "intermittent_finish_reason", "received_any_finish_reason")
    return any(getattr(stream, sign, None) for sign in signs)


def _translate(error: Exception, token: str, arguments: dict[str, Any]) -> ApiError:
    if isinstance(error, ApiError):
        return error
    message = str(getattr(error, "message", error)).partition("Traceback (most recent")[0]
    listed = _UNSUPPORTED.search(message)
    if listed and (names := re.findall(r"'(\w+)'(?=[,:]|$)", listed[1])):
        return _unsupported(names)
    for secret in _secrets(token):
        message = message.replace(secret, "[redacted]")
    if type(error).__name__ == "UnsupportedParamsError":
        message = re.split(r"(?i)to drop", message)[0].strip()  # That advice is for litellm's own users.
        named = (word for word in re.findall(r"\w+", message) if word in arguments and word != "model")
        return ApiError(400, "unsupported_value", message, next(named, None))
    return ApiError(_status(error) or 502, "provider_error", message.strip())


def _status(error: BaseException | None) -> int | None:
    """Return the provider's own status, from the innermost error. litellm rounds it, 529 to 500 for one."""
    if error is None:
        return None
    own = getattr(error, "status_code", None)
    return _status(error.__context__) or (own if own in range(400, 600) else None)


def _secrets(token: str) -> Iterator[str]:
    values = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    return (secret for secret in (token, *values) if len(secret) >= 8)


def _retry_headers(error: Exception) -> dict[str, str]:
    response = getattr(error, "response", None)
    headers = getattr(error, "litellm_response_headers", None) or getattr(response, "headers", {})
    return {name: value for name, value in headers.items() if name.lower().startswith("retry-after")}


def _unsupported(names: list[str]) -> ApiError:
    message = f"Unsupported through litellm for this model: {', '.join(map(repr, names))}."
    return ApiError(400, "unsupported_parameter", message, names[0])
