"""Anthropic's Messages protocol."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from dubito.core.errors import ApiError, Unavailable
from dubito.core.generation import Generation, Messages
from dubito.core.report import Report
from dubito.wire.api import Output, ReadOptions, Request, Stream, Writer, attached_in
from dubito.wire.chat import CHAT, as_chat, objects_in, with_turns
from dubito.wire.message_stream import MessageStream, MessageWriter, error_object, output_of
from dubito.wire.objects import (
    ANYTHING,
    FLAG,
    INTEGER,
    TRUE,
    Members,
    each_members,
    encode,
    first_set,
    raw,
    read,
)
from dubito.wire.parts import is_reasoning, text_of

_SIDE_EFFECTS = ("mcp_servers", "container")
_CLIENT_TOOLS = re.compile(r"custom|(?:bash|text_editor|computer|memory)_\d+")
_SHAPING = ("system", "messages", "tools", "tool_choice", "output_config", "output_format", "thinking")
_CITED = re.compile(rb'"citations"\s*:\s*\{\s*"enabled"\s*:\s*true')
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_NOT_PLAIN_TEXT = "on /v1/messages it needs a request of plain text"
_NOT_IN_CHAT = "the request has a file or a tool that a chat request cannot hold"
_FILE = {"type": "file"}

Json = dict[str, Any]


class MessagesApi:
    """The `Api` of `/messages`. A request is read as the chat request that says the same."""

    path = "/messages"
    answer_field = "content"
    lacks = frozenset({"n", "seed", "logprobs", "store"})
    takes_messages = True
    stores_replies = False

    def read_request(self, body: Members, model: str) -> Request:
        given = _shaping(body)
        plain = _as_chat(given)
        chat = CHAT.read_request({name: raw(value) for name, value in plain.items()}, model)
        prompt, tools, thinking = chat.prompt, objects_in(given["tools"]), _object(given["thinking"])
        temperature = read(body.get("temperature"), ANYTHING)
        prompt = replace(
            prompt,
            temperature=temperature if isinstance(temperature, int | float) else None,
            attached=attached_in(body.get("messages"), len(prompt.attached)),
        )
        is_hosted = not all(map(is_clients_tool, tools))
        thinks, budget = thinking.get("type") not in (None, "disabled"), thinking.get("budget_tokens")
        is_plain = not (prompt.attached or prompt.wants_json or tools)
        return Request(
            self,
            body,
            prompt,
            stream=bool(read(body.get("stream"), FLAG)),
            choices=1,
            prompt_tokens=chat.prompt_tokens,
            max_tokens=read(body.get("max_tokens"), INTEGER),
            side_effect=first_set(body, _SIDE_EFFECTS) or ("a hosted tool" if is_hosted else None),
            reasoning_effort="medium" if thinks else None,
            why_not_varied=None
            if is_plain and all(t.role != "tool" for t in prompt.turns)
            else _NOT_PLAIN_TEXT,
            least_cap=budget + 1 if thinks and isinstance(budget, int) else 0,
            is_more_than_text=is_hosted
            or bool(
                first_set(body, (*_SIDE_EFFECTS, "context_management"))
                or _CITED.search(body.get("messages", b""))
            ),
            needs_reasoning_first=bool(tools),
        )

    def with_messages(self, request: Request, messages: Messages) -> Request:
        return as_chat(request, messages)

    def continued(self, request: Request, said: str, told: str) -> Request:
        return with_turns(request, "messages", each_members(request.body.get("messages")), said, told)

    def as_plain_chat(self, request: Request) -> Json:
        plain = _as_chat(_shaping(request.body))
        has_file = any(_FILE in objects_in(message["content"]) for message in plain["messages"])
        if has_file or any(tool["type"] != "function" for tool in plain.get("tools", ())):
            raise Unavailable("unsupported", _NOT_IN_CHAT)
        for message in plain["messages"]:
            if message["role"] == "tool" and "tool_call_id" not in message:
                message["role"] = "user"
        stop = read(request.body.get("stop_sequences"), ANYTHING)
        return plain | ({"stop": stop} if stop else {})

    def asks_for_logprobs(self, body: Members) -> bool:
        return False

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        return {}

    def length_field(self, body: Members, preferred: str | None, is_refused: bool = False) -> str:
        return "max_tokens"

    def read_reply(self, body: Members, options: ReadOptions) -> tuple[Members, Output]:
        return body, output_of(body)

    def stream_fields(self) -> Members:
        return {"stream": TRUE}

    def stream(self, request: Request, options: ReadOptions) -> Stream:
        return MessageStream()

    def writer(self, request: Request, output: Output) -> Writer:
        return MessageWriter(output)

    def blank(self, event: Members) -> Json | None:
        is_text = _object(read(event.get("delta"), ANYTHING)).get("type") == "text_delta"
        return {**event, "delta": {"type": "text_delta", "text": ""}} if is_text else None

    def closes_text(self, event: Members) -> bool:
        return text_of(event, "type") == "content_block_stop"

    def rewrite(
        self, request: Request, output: Output, texts: Sequence[str], report: Report, as_stream: bool
    ) -> bytes:
        writer = MessageWriter(output)
        if as_stream:
            return writer.text(texts[0]) + writer.end(
                replace(output, generations=[Generation("")]), report, "changed"
            )
        said = {"content": [{"type": "text", "text": texts[0]}], "stop_reason": "end_turn"}
        return encode(writer.message | said | {"uncertainty": report})

    def error_body(self, error: ApiError, report: Report | None = None) -> bytes:
        return encode(error_object(error, report))


MESSAGES = MessagesApi()


def is_clients_tool(tool: Json) -> bool:
    """Whether the model only asks for a tool, and the client runs it. Any other may run on the server."""
    return _CLIENT_TOOLS.fullmatch(str(tool.get("type") or "custom")) is not None


def _shaping(body: Members) -> Json:
    return {name: read(body.get(name), ANYTHING) for name in _SHAPING}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _as_chat(given: Json) -> Json:
    lead = [{"role": "system", "content": given["system"]}] if given["system"] else []
    turns = (*lead, *objects_in(given["messages"]))
    plain: Json = {"messages": [message for turn in turns for message in _as_messages(turn)]}
    if tools := objects_in(given["tools"]):
        choice = _object(given["tool_choice"])
        named = {"type": "function", "function": {"name": choice.get("name")}}
        plain["tools"] = list(map(_as_function, tools))
        plain["tool_choice"] = _CHOICES.get(str(choice.get("type", "auto")), named)
    if schema := _object(_object(given["output_config"]).get("format") or given["output_format"]).get(
        "schema"
    ):
        plain["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema},
        }
    return plain


def _as_function(tool: Json) -> Json:
    if "input_schema" not in tool:
        return {"type": str(tool.get("type"))}
    described = {name: tool[name] for name in ("name", "description") if name in tool}
    return {"type": "function", "function": described | {"parameters": tool["input_schema"]}}


def _as_messages(turn: Json) -> Iterator[Json]:
    """Tool results, and then documents, become messages of their own, ahead of what the user says."""
    parts, calls, documents = list[Json](), list[Json](), list[Json]()
    for block in _blocks(turn.get("content")):
        kind = str(block.get("type"))
        if kind == "tool_use":
            function = {"name": block.get("name"), "arguments": encode(block.get("input")).decode()}
            calls.append({"id": block.get("id"), "type": "function", "function": function})
        elif kind == "tool_result":
            yield {
                "role": "tool",
                "tool_call_id": block.get("tool_use_id"),
                "content": _content(_parts(block)),
            }
        elif kind in ("document", "search_result"):
            documents.append({"role": "tool", "content": _content(_parts(block))})
        elif not is_reasoning(kind):
            parts += _parts(block)
    yield from documents
    if parts or calls:
        message = {"role": str(turn.get("role")), "content": _content(parts)}
        yield message | ({"tool_calls": calls} if calls else {})


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects_in(content)


def _parts(block: Json) -> list[Json]:
    """Return the chat parts that a block holds, at any depth."""
    kind, source = block.get("type"), _object(block.get("source"))
    if kind == "text":
        return [{"type": "text", "text": str(block.get("text") or "")}]
    if kind == "image" and source.get("type") in ("url", "base64"):
        url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
        return [{"type": "image_url", "image_url": {"url": url}}]
    inner = (
        source.get("data") if source.get("type") == "text" else source.get("content", block.get("content"))
    )
    if inner is None and kind != "tool_result":
        return [_FILE]
    about = (*_blocks(block.get("title")), *_blocks(block.get("context")), *_blocks(inner))
    return [part for one in about for part in _parts(one)]


def _content(parts: Sequence[Json]) -> str | Sequence[Json]:
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts
