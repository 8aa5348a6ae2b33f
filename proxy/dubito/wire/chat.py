"""OpenAI's Chat Completions protocol."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.generation import Message, Messages, Prompt, Turn
from dubito.wire.api import Request, attached_in, estimate_tokens, read_content, read_effort, size_of
from dubito.wire.choices import ChoicesApi
from dubito.wire.objects import (
    ANYTHING,
    FLAG,
    INTEGER,
    NULL,
    NUMBER,
    TRUE,
    Members,
    each_members,
    first_set,
    is_set,
    raw,
    read,
)
from dubito.wire.schemas import Format, contract_in, enum_in, hosted_tool, schemas_in

# Each makes the server search or act on its own.
_SIDE_EFFECTS = ("web_search_options", "plugins", "mcp_servers", "background", "conversation")
_GRAMMARS = ("structured_outputs", "guided_json", "json_schema")
_KEPT_IN_CHAT = ("model", "cache_salt", "lora_path", "user", "provider")
_STANDARD = ("messages", "stop", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")


class _InputMessage(Struct):
    role: str = ""
    content: Any = None
    tool_calls: Raw = NULL
    function_call: Raw = NULL


_MESSAGES = Decoder(list[_InputMessage])
_FORMAT = Decoder(Format)


class Chat(ChoicesApi):
    """The `Api` of `/chat/completions`."""

    path = "/chat/completions"
    takes_messages = True

    def read_request(self, body: Members, model: str) -> Request:
        messages = read(body.get("messages"), _MESSAGES) or []
        contents = [read_content(message.content) for message in messages]
        turns = tuple(Turn(m.role, text) for m, (text, _) in zip(messages, contents, strict=True))
        layout = read(body.get("response_format"), _FORMAT) or Format()
        schemas = schemas_in(body, "response_format", "tools", "functions", *_GRAMMARS)
        wants_json = layout.is_json or first_set(body, _GRAMMARS) is not None
        temperature, attachments = read(body.get("temperature"), NUMBER), sum(count for _, count in contents)
        attached = attached_in(body.get("messages"), attachments)
        made = (calls for m in messages for calls in (m.tool_calls, m.function_call) if is_set(calls))
        prompt = Prompt(
            model,
            turns,
            wants_json,
            schemas,
            enum_in(body),
            temperature,
            attached,
            contract=contract_in(body),
            earlier_calls=tuple(bytes(calls).decode(errors="replace") for calls in made),
        )
        return Request(
            self,
            body,
            prompt,
            stream=bool(read(body.get("stream"), FLAG)),
            choices=read(body.get("n"), INTEGER) or 1,
            prompt_tokens=estimate_tokens(
                *(turn.text for turn in turns),
                other_bytes=size_of(body, "tools", "functions", "response_format")
                + sum(len(message.tool_calls) for message in messages),
                attachments=attachments,
            ),
            max_tokens=read(body.get("max_completion_tokens"), INTEGER)
            or read(body.get("max_tokens"), INTEGER),
            side_effect=first_set(body, _SIDE_EFFECTS) or hosted_tool(body),
            reasoning_effort=read_effort(body),
        )

    def asks_for_logprobs(self, body: Members) -> bool:
        return is_set(body.get("logprobs")) or bool(read(body.get("top_logprobs"), INTEGER))

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        return {"logprobs": raw(top)} if as_count else {"logprobs": TRUE, "top_logprobs": raw(top)}

    def length_field(self, body: Members, preferred: str | None, is_refused: bool = False) -> str:
        older, newer = "max_tokens", "max_completion_tokens"
        usual = preferred or (newer if newer in body else older)
        return (older if usual == newer else newer) if is_refused else usual

    def with_messages(self, request: Request, messages: Messages) -> Request:
        given = each_members(request.body.get("messages"))
        written = [_written(message, given, request.prompt.turns) for message in messages]
        return self.read_request({**request.body, "messages": raw(written)}, request.prompt.model)

    def continued(self, request: Request, said: str, told: str) -> Request:
        return with_turns(request, "messages", each_members(request.body.get("messages")), said, told)

    def as_plain_chat(self, request: Request) -> dict[str, Any]:
        body = {
            name: read(request.body[name], ANYTHING) for name in _STANDARD if is_set(request.body.get(name))
        }
        body["messages"] = [plain_message(message) for message in objects_in(body.get("messages"))]
        if "tools" in body:
            body["tools"] = [_only(tool, "type", "function", "custom") for tool in objects_in(body["tools"])]
        layout = read(request.body.get("response_format"), _FORMAT) or Format()
        return body | plain_format(request.prompt, layout)


CHAT = Chat()


def with_turns(request: Request, name: str, given: Sequence[object], said: str, told: str) -> Request:
    """Return a request whose member `name` lists the `given` turns, and then the model's and the user's."""
    turns = [*given, {"role": "assistant", "content": said}, {"role": "user", "content": told}]
    return request.api.read_request({**request.body, name: raw(turns)}, request.prompt.model)


def as_chat(request: Request, messages: Messages) -> Request:
    """Return a chat request, as only that API has the fields that samples and white-box calls use."""
    body = {name: request.body[name] for name in _KEPT_IN_CHAT if name in request.body}
    if request.max_tokens:
        body["max_completion_tokens"] = raw(request.max_tokens)
    body["messages"] = raw([{"role": message.role, "content": message.text} for message in messages])
    return CHAT.read_request(body, request.prompt.model)


def objects_in(listed: Any) -> list[dict[str, Any]]:
    """Return the objects in a list, or none if it is anything else."""
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def plain_message(message: dict[str, Any]) -> dict[str, Any]:
    """Return a chat message without what one server alone knows, such as reasoning or cache markers."""
    plain = _only(message, "role", "content", "name", "tool_call_id", "function_call")
    if plain.get("role") == "developer":
        plain["role"] = "system"
    if parts := objects_in(plain.get("content")):
        text, attachments = read_content(parts)
        plain["content"] = (
            [_only(part, "type", str(part.get("type"))) for part in parts] if attachments else text
        )
    if calls := objects_in(message.get("tool_calls")):
        plain["tool_calls"] = [_only(call, "id", "type", "function", "custom") for call in calls]
    return plain


def plain_format(prompt: Prompt, layout: Format) -> dict[str, Any]:
    """Return the standard `response_format` for a request's schema, however that was given."""
    if schema := read(prompt.contract.output or None, ANYTHING):
        return {
            "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        }
    return {"response_format": {"type": "json_object"}} if layout.is_json else {}


def _only(members: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: members[name] for name in names if name in members}


def _written(message: Message, given: list[Members], turns: tuple[Turn, ...]) -> Members:
    if message.stands_for is None:
        return {"role": raw(message.role), "content": raw(message.text)}
    own = given[message.stands_for]
    if message.text == turns[message.stands_for].text:
        return own
    return {**own, "content": _with_text(own.get("content"), message.text)}


def _with_text(content: Raw | None, text: str) -> Raw:
    parts: Any = read(content, ANYTHING)
    others = [p for p in parts if isinstance(p, dict) and "text" not in p] if isinstance(parts, list) else []
    return raw([*others, {"type": "text", "text": text}] if others else text)
