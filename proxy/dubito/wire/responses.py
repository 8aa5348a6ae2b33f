"""`/responses`."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from dubito.core.generation import Prompt, Turn
from dubito.wire.api import (
    Output,
    Reading,
    Request,
    Stream,
    attached_in,
    estimate_tokens,
    read_content,
    size_of,
)
from dubito.wire.enums import enum_in
from dubito.wire.objects import FLAG, INTEGER, NUMBER, TEXT, Members, first_set, is_set, raw, read
from dubito.wire.response_output import read_output, without_logprobs
from dubito.wire.response_stream import ResponseStream
from dubito.wire.tools import Format, hosted_tool, schemas_in

_INCLUDE_LOGPROBS = "message.output_text.logprobs"
# A stored `prompt` may bring hosted tools with it.
_SIDE_EFFECTS = ("background", "conversation", "prompt")


class _Item(Struct):
    type: str = "message"
    role: str = "tool"
    content: Any = None
    output: Any = None
    arguments: Any = None


class _TextOptions(Struct):
    format: Format | None = None


_INPUT = Decoder(str | list[_Item])
_TEXT_OPTIONS = Decoder(_TextOptions)
_NAMES = Decoder(list[str])


class Responses:
    path = "/responses"
    length_field = "max_output_tokens"
    lacks = frozenset({"n", "seed"})

    def read_request(self, body: Members, model: str) -> Request:
        given = read(body.get("input"), _INPUT) or []
        items = [_Item(role="user", content=given)] if isinstance(given, str) else given
        if instructions := read(body.get("instructions"), TEXT):
            items = [_Item(role="system", content=instructions), *items]
        spoken = [item for item in items if item.type == "message" or item.output is not None]
        contents = [read_content(item.content or item.output) for item in spoken]
        turns = tuple(Turn(item.role, text) for item, (text, _) in zip(spoken, contents, strict=True))
        layout = (read(body.get("text"), _TEXT_OPTIONS) or _TextOptions()).format or Format()
        attachments = sum(count for _, count in contents)
        attached = attached_in(body.get("input"), attachments)
        prompt_tokens = estimate_tokens(
            *(turn.text for turn in turns),
            *(item.arguments for item in items if isinstance(item.arguments, str)),
            other_bytes=size_of(body, "tools", "text"),
            attachments=attachments,
        )
        has_stored_part = is_set(body.get("previous_response_id")) or any(
            item.type == "item_reference" for item in items
        )
        schemas, temperature = schemas_in(body, "text", "tools"), read(body.get("temperature"), NUMBER)
        return Request(
            self,
            body,
            Prompt(model, turns, layout.is_json, schemas, enum_in(body), temperature, attached),
            stream=bool(read(body.get("stream"), FLAG)),
            choices=1,
            prompt_tokens=None if has_stored_part else prompt_tokens,
            max_tokens=read(body.get("max_output_tokens"), INTEGER),
            side_effect=first_set(body, _SIDE_EFFECTS) or hosted_tool(body),
            is_plain_text=not has_stored_part
            and not first_set(body, ("tools", *_SIDE_EFFECTS))
            and all(item.type == "message" for item in items)
            and not attachments,
        )

    def asks_for_logprobs(self, body: Members) -> bool:
        return _INCLUDE_LOGPROBS in _included(body) or bool(read(body.get("top_logprobs"), INTEGER))

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        others = [name for name in _included(body) if name != _INCLUDE_LOGPROBS]
        return {"include": raw([*others, _INCLUDE_LOGPROBS]), "top_logprobs": raw(top)}

    def read_reply(self, body: Members, reading: Reading) -> tuple[Members, Output]:
        return without_logprobs(body) if reading.hide_logprobs else body, read_output(body, reading.filtered)

    def stream(self, request: Request, reading: Reading) -> Stream:
        return ResponseStream(reading)


def _included(body: Members) -> list[str]:
    return read(body.get("include"), _NAMES) or []


RESPONSES = Responses()
