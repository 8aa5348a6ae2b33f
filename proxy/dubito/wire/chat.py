"""`/chat/completions`."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.generation import Prompt, Turn
from dubito.wire import choices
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
from dubito.wire.choice_stream import ChoiceStream
from dubito.wire.enums import enum_in
from dubito.wire.objects import FLAG, INTEGER, NULL, NUMBER, TRUE, Members, first_set, is_set, raw, read
from dubito.wire.tools import Format, hosted_tool, schemas_in

# Each makes the server search or act on its own.
_SIDE_EFFECTS = ("web_search_options", "plugins", "mcp_servers", "background", "conversation")
_GRAMMARS = ("structured_outputs", "guided_json", "json_schema")


class _Message(Struct):
    role: str = ""
    content: Any = None
    tool_calls: Raw = NULL


_MESSAGES = Decoder(list[_Message])
_FORMAT = Decoder(Format)


class Chat:
    path = "/chat/completions"
    length_field = "max_tokens"
    lacks: frozenset[str] = frozenset()

    def read_request(self, body: Members, model: str) -> Request:
        messages = read(body.get("messages"), _MESSAGES) or []
        contents = [read_content(message.content) for message in messages]
        turns = tuple(Turn(m.role, text) for m, (text, _) in zip(messages, contents, strict=True))
        layout = read(body.get("response_format"), _FORMAT) or Format()
        schemas = schemas_in(body, "response_format", "tools", "functions", *_GRAMMARS)
        wants_json = layout.is_json or first_set(body, _GRAMMARS) is not None
        temperature, attachments = read(body.get("temperature"), NUMBER), sum(count for _, count in contents)
        attached = attached_in(body.get("messages"), attachments)
        return Request(
            self,
            body,
            Prompt(model, turns, wants_json, schemas, enum_in(body), temperature, attached),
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
        )

    def asks_for_logprobs(self, body: Members) -> bool:
        return is_set(body.get("logprobs")) or bool(read(body.get("top_logprobs"), INTEGER))

    def logprob_fields(self, body: Members, top: int, as_count: bool) -> Members:
        return {"logprobs": raw(top)} if as_count else {"logprobs": TRUE, "top_logprobs": raw(top)}

    def read_reply(self, body: Members, reading: Reading) -> tuple[Members, Output]:
        return choices.read_reply(body, reading)

    def stream(self, request: Request, reading: Reading) -> Stream:
        return ChoiceStream(request.choices, reading)


CHAT = Chat()
