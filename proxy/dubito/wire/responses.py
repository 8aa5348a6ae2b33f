"""OpenAI's Responses protocol."""

from collections.abc import Sequence
from io import StringIO
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped, Unavailable
from dubito.core.generation import Generation, Messages, Prompt, Turn
from dubito.core.report import Report
from dubito.wire.api import (
    Output,
    ReadOptions,
    Request,
    Stream,
    Writer,
    attached_in,
    estimate_tokens,
    read_content,
    read_effort,
    size_of,
)
from dubito.wire.chat import as_chat, objects_in, plain_format, plain_message, with_turns
from dubito.wire.errors import error_body, has_error
from dubito.wire.objects import (
    ANYTHING,
    FLAG,
    INTEGER,
    NULL,
    NUMBER,
    TEXT,
    TRUE,
    Members,
    each_members,
    encode,
    first_set,
    is_object,
    is_set,
    may_be_lenient,
    members,
    raw,
    read,
)
from dubito.wire.response_draft import ResponseDraft, TextDelta
from dubito.wire.response_writer import ResponseWriter, error_event
from dubito.wire.schemas import Format, contract_in, enum_in, hosted_tool, schemas_in
from dubito.wire.sse import ServerSentEvent

_INCLUDE_LOGPROBS = "message.output_text.logprobs"
# A stored `prompt` may bring hosted tools with it.
_SIDE_EFFECTS = ("background", "conversation", "prompt")
_STORED = ("previous_response_id", "conversation", "prompt")
_BRING_TOOLS = ("additional_tools", "tool_search_output")
_NOT_PLAIN_TEXT = "on /v1/responses it needs a request of plain text, with none stored"
_SHAPING = ("instructions", "input", "tools", "tool_choice")
_NOT_IN_CHAT = Skipped(
    "unsupported", "the request has a file, a tool or an item that a chat request cannot hold"
)
_TERMINAL = ("response.completed", "response.incomplete", "response.done")
_NAMES = Decoder(list[str])
# What a response has in these fields when nobody asked for logprobs.
_UNASKED = {"logprobs": Raw(b"[]"), "top_logprobs": Raw(b"0")}
_WITH_LOGPROBS = frozenset({*_UNASKED, "response", "item", "part", "output", "content"})


class _InputItem(Struct):
    type: str | None = "message"
    role: str = "tool"
    content: Any = None
    output: Any = None
    arguments: Any = None

    @property
    def is_stored(self) -> bool:
        """Whether it stands for text that only the upstream can read. A reference need not name its type."""
        is_bare = self.type in (None, "message") and self.content is None
        return is_bare or self.type in ("item_reference", "compaction")


class _TextOptions(Struct):
    format: Format | None = None


_INPUT = Decoder(str | list[_InputItem])
_TEXT_DELTA = Decoder(TextDelta)
_TEXT_OPTIONS = Decoder(_TextOptions)


class Responses:
    """The `Api` of `/responses`."""

    path = "/responses"
    answer_field = "output"
    lacks = frozenset({"n", "seed"})
    takes_messages = stores_replies = True
    error_body = staticmethod(error_body)

    def read_request(self, body: Members, model: str) -> Request:
        given = read(body.get("input"), _INPUT) or []
        items = [_InputItem(role="user", content=given)] if isinstance(given, str) else given
        if instructions := read(body.get("instructions"), TEXT):
            items = [_InputItem(role="system", content=instructions), *items]
        spoken = [item for item in items if item.type == "message" or item.output is not None]
        contents = [read_content(item.content or item.output) for item in spoken]
        turns = tuple(Turn(item.role, text) for item, (text, _) in zip(spoken, contents, strict=True))
        layout = (read(body.get("text"), _TEXT_OPTIONS) or _TextOptions()).format or Format()
        attachments = sum(count for _, count in contents)
        attached = attached_in(body.get("input"), attachments)
        calls = tuple(item.arguments for item in items if isinstance(item.arguments, str))
        prompt_tokens = estimate_tokens(
            *(turn.text for turn in turns),
            *calls,
            other_bytes=size_of(body, "tools", "text"),
            attachments=attachments,
        )
        has_stored_part = bool(first_set(body, _STORED)) or any(item.is_stored for item in items)
        is_plain_text = all(item.type == "message" for item in items) and not (
            has_stored_part or attachments or layout.is_json or first_set(body, ("tools", *_SIDE_EFFECTS))
        )
        schemas, temperature = schemas_in(body, "text", "tools"), read(body.get("temperature"), NUMBER)
        has_other_tools = is_set(body.get("prompt")) or any(item.type in _BRING_TOOLS for item in items)
        prompt = Prompt(
            model,
            turns,
            layout.is_json,
            schemas,
            enum_in(body),
            temperature,
            attached,
            has_stored_part,
            contract_in(body, has_other_tools),
            calls,
        )
        return Request(
            self,
            body,
            prompt,
            stream=bool(read(body.get("stream"), FLAG)),
            choices=1,
            prompt_tokens=None if has_stored_part else prompt_tokens,
            max_tokens=read(body.get("max_output_tokens"), INTEGER),
            side_effect=first_set(body, _SIDE_EFFECTS) or hosted_tool(body),
            reasoning_effort=read_effort(body),
            is_more_than_text=hosted_tool(body) is not None,
            why_not_varied=None if is_plain_text else _NOT_PLAIN_TEXT,
        )

    def with_messages(self, request: Request, messages: Messages) -> Request:
        return as_chat(request, messages)

    def continued(self, request: Request, said: str, told: str) -> Request:
        given = request.body.get("input")
        text = read(given, TEXT)
        turns = each_members(given) if text is None else [{"role": raw("user"), "content": raw(text)}]
        return with_turns(request, "input", turns, said, told)

    def as_plain_chat(self, request: Request) -> dict[str, Any]:
        if request.prompt.is_partial:
            raise Unavailable(
                "unsupported", "part of the prompt is stored upstream, where a witness cannot see it"
            )
        body = {name: read(request.body.get(name), ANYTHING) for name in _SHAPING}
        given = body["input"]
        items = [{"role": "user", "content": given}] if isinstance(given, str) else objects_in(given)
        lead = [{"role": "system", "content": body["instructions"]}] if body["instructions"] else []
        layout = (read(request.body.get("text"), _TEXT_OPTIONS) or _TextOptions()).format or Format()
        plain = {"messages": _as_messages([*lead, *items]), **plain_format(request.prompt, layout)}
        if tools := objects_in(body["tools"]):
            plain["tools"] = list(map(_as_function, tools))
        if choice := tools and body["tool_choice"]:
            plain["tool_choice"] = _as_function(choice) if isinstance(choice, dict) else choice
        return plain

    def length_field(self, body: Members, preferred: str | None, is_refused: bool = False) -> str:
        return "max_output_tokens"

    def asks_for_logprobs(self, body: Members) -> bool:
        return _INCLUDE_LOGPROBS in _included(body) or bool(read(body.get("top_logprobs"), INTEGER))

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        others = [name for name in _included(body) if name != _INCLUDE_LOGPROBS]
        return {"include": raw([*others, _INCLUDE_LOGPROBS]), "top_logprobs": raw(top)}

    def read_reply(self, body: Members, options: ReadOptions) -> tuple[Members, Output]:
        output = _read_output(ResponseDraft(), body, options)
        return _without_logprobs(body) if options.hide_logprobs else body, output

    def stream_fields(self) -> Members:
        return {"stream": TRUE}

    def stream(self, request: Request, options: ReadOptions) -> Stream:
        return ResponseStream(options)

    def writer(self, request: Request, output: Output) -> Writer:
        return ResponseWriter(output)

    def blank(self, event: Members) -> dict[str, Any] | None:
        is_text = read(event.get("type"), TEXT) == "response.output_text.delta"
        return {**event, "delta": "", "logprobs": []} if is_text else None

    def closes_text(self, event: Members) -> bool:
        return (read(event.get("type"), TEXT) or "").endswith(".done")

    def rewrite(
        self, request: Request, output: Output, texts: Sequence[str], report: Report, as_stream: bool
    ) -> bytes:
        writer = ResponseWriter(replace(output, rest=()), report.id.replace("unc_", "msg_"))
        events = writer.text(texts[0])
        whole = replace(output, generations=[Generation("")])
        return (
            events + writer.end(whole, report, "changed")
            if as_stream
            else encode(writer.response(whole, report))
        )


def _as_messages(items: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Write input items as chat messages. Reasoning is left out, as only its own model can read it."""
    messages: list[dict[str, Any]] = []
    for item in items:
        kind = item.get("type") or "message"
        if kind == "message":
            content = list(map(_as_part, objects_in(item.get("content")))) or item.get("content")
            messages.append(plain_message({"role": item.get("role"), "content": content}))
        elif kind == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            function = {"name": item.get("name"), "arguments": item.get("arguments")}
            call = {"id": item.get("call_id"), "type": "function", "function": function}
            messages[-1].setdefault("tool_calls", []).append(call)
        elif kind == "function_call_output":
            text = read_content(item.get("output"))[0]
            messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": text})
        elif kind != "reasoning":
            raise Unavailable.of(_NOT_IN_CHAT)
    return messages


def _as_part(part: dict[str, Any]) -> dict[str, Any]:
    if isinstance(text := part.get("text", part.get("refusal")), str):
        return {"type": "text", "text": text}
    if not part.get("image_url"):
        raise Unavailable.of(_NOT_IN_CHAT)
    return {"type": "image_url", "image_url": {"url": part["image_url"]}}


def _as_function(tool: dict[str, Any]) -> dict[str, Any]:
    if tool.get("type") != "function":
        raise Unavailable.of(_NOT_IN_CHAT)
    return {
        "type": "function",
        "function": {n: tool[n] for n in ("name", "description", "parameters") if tool.get(n)},
    }


def _included(body: Members) -> list[str]:
    return read(body.get("include"), _NAMES) or []


RESPONSES = Responses()


def _read_output(draft: ResponseDraft, response: Members, options: ReadOptions) -> Output:
    versions = draft.generations(response, options.filtered)
    return Output.of([versions], response) if versions else Output([], None)


def _without_logprobs(value: Members) -> Members:
    """A response, an event, an item or a part, as it would be had Dubito not asked for logprobs."""
    cleaned = dict(value)
    for name in value.keys() & _WITH_LOGPROBS:
        if not is_set(member := value[name]):
            continue
        if name in _UNASKED:
            cleaned[name] = _UNASKED[name]
        elif name in ("response", "item", "part") and is_object(member):
            cleaned[name] = raw(_without_logprobs(members(member)))
        elif name in ("output", "content") and (children := each_members(member)):
            cleaned[name] = raw([_without_logprobs(child) for child in children])
    return cleaned


class ResponseStream:
    """A `Stream` of Responses events, which holds the terminal event back for the report."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._draft = ResponseDraft()
        self._response: Members = {}
        self._text = StringIO()
        self._items: list[Members] = []
        self._terminal: tuple[ServerSentEvent, Members] | None = None
        self._held: list[bytes] = []
        self._sequence_number: Raw | None = Raw(b"-1")
        self.is_complete = False
        self.has_failed = False

    @property
    def texts(self) -> Sequence[str]:
        return [self._text.getvalue()]

    def feed(self, event: ServerSentEvent) -> bytes:
        if event.data is None:
            return event.raw
        if delta := read(event.data, _TEXT_DELTA):
            self._draft.add_text(delta)
            self._text.write(delta.delta)
            self._sequence_number = delta.sequence_number
            if self._options.hide_logprobs and is_set(delta.logprobs):
                hidden = members(event.data) | {"logprobs": _UNASKED["logprobs"]}
                return self._in_turn(event.with_data(encode(hidden)))
            is_strict = not may_be_lenient(event.data)
            return self._in_turn(event.raw if is_strict else event.with_data(encode(members(event.data))))
        received = members(event.data)
        kind = read(received.get("type"), TEXT) or ""
        self._sequence_number = received.get("sequence_number")
        self.has_failed |= kind in ("error", "response.failed") or has_error(received)
        payload = _without_logprobs(received) if self._options.hide_logprobs else received
        if kind in _TERMINAL and not self.is_complete and is_object(received.get("response", NULL)):
            self._draft.add(kind, {name: value for name, value in received.items() if name != "response"})
            self._response, self._terminal = members(received["response"]), (event, payload)
            self.is_complete = True
            return b""
        self._draft.add(kind, received)
        if kind == "response.created" and not self.is_complete and is_object(received.get("response", NULL)):
            self._response = members(received["response"]) | {"output": Raw(b"[]")}
        elif kind == "response.output_item.added" and is_object(received.get("item", NULL)):
            self._items.append(members(received["item"]))
        is_unchanged = payload == received and not may_be_lenient(event.data)
        return self._in_turn(event.raw if is_unchanged else event.with_data(encode(payload)))

    def pass_unread(self, event: ServerSentEvent) -> bytes:
        return self._in_turn(event.raw)

    def output(self) -> Output:
        output = _read_output(self._draft, self._response, self._options)
        shown = _without_logprobs(output.envelope) if self._options.hide_logprobs else output.envelope
        return replace(output, envelope=shown, rest=tuple(self._items))

    def release(self, report: Report) -> bytes:
        if self._terminal is None:
            return b""
        (event, payload), self._terminal = self._terminal, None
        response = {**members(payload["response"]), "uncertainty": raw(report)}
        return event.with_data(encode({**payload, "response": response})) + b"".join(self._held)

    def error_event(self, error: ApiError) -> bytes:
        return error_event(error, (read(self._sequence_number, INTEGER) or 0) + 1)

    def _in_turn(self, relayed: bytes) -> bytes:
        """What follows the terminal event stays behind it."""
        if self._terminal is None:
            return relayed
        self._held.append(relayed)
        return b""
