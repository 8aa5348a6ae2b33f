"""The client's request with other messages."""

from typing import Any

from msgspec import Raw

from dubito.core.errors import Unavailable
from dubito.core.generation import Message, Messages, Turn
from dubito.wire.api import Request
from dubito.wire.chat import CHAT
from dubito.wire.completions import COMPLETIONS
from dubito.wire.objects import ANYTHING, Members, each_members, raw, read

_OF_A_RESPONSE = ("model", "cache_salt", "lora_path", "user", "provider")


def varied(request: Request, messages: Messages) -> Request:
    """A legacy request stays one, since its model may have no chat template. Any other becomes chat."""
    model, turns = request.prompt.model, request.prompt.turns
    if request.api is COMPLETIONS:
        if not turns[0].text:
            raise Unavailable("unsupported", "the prompt is a batch or a list of token ids")
        text = "\n\n".join(message.text for message in messages) + "\n" * (len(messages) > 1)
        return COMPLETIONS.read_request({**request.body, "prompt": raw(text)}, model)
    if request.api is CHAT:
        given = each_members(request.body.get("messages"))
        written = [_written(message, given, turns) for message in messages]
        return CHAT.read_request({**request.body, "messages": raw(written)}, model)
    if not request.is_plain_text or request.prompt.wants_json:
        raise Unavailable(
            "unsupported", "on /v1/responses it needs a request of plain text, with none stored"
        )
    body = {name: request.body[name] for name in _OF_A_RESPONSE if name in request.body}
    if request.max_tokens:
        body["max_completion_tokens"] = raw(request.max_tokens)
    return CHAT.read_request({**body, "messages": raw([_plain(message) for message in messages])}, model)


def _written(message: Message, given: list[Members], turns: tuple[Turn, ...]) -> Members:
    if message.stands_for is None:
        return _plain(message)
    own = given[message.stands_for]
    if message.text == turns[message.stands_for].text:
        return own
    return {**own, "content": _with_text(own.get("content"), message.text)}


def _plain(message: Message) -> Members:
    return {"role": raw(message.role), "content": raw(message.text)}


def _with_text(content: Raw | None, text: str) -> Raw:
    parts: Any = read(content, ANYTHING)
    others = [p for p in parts if isinstance(p, dict) and "text" not in p] if isinstance(parts, list) else []
    return raw([*others, {"type": "text", "text": text}] if others else text)
