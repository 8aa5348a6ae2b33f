"""The answer inside a Responses API object."""

from collections.abc import Sequence

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.generation import Generation, ToolCall
from dubito.wire.api import Output, read_token_count
from dubito.wire.logprobs import Entry, read_entries
from dubito.wire.objects import NULL, TEXT, Members, each_members, is_object, is_set, members, raw, read
from dubito.wire.tokens import trusted_tokens

# What a response has in these fields when nobody asked for logprobs.
_UNASKED = {"logprobs": Raw(b"[]"), "top_logprobs": Raw(b"0")}


class _Part(Struct):
    type: str = ""
    text: str | None = None
    logprobs: Raw = NULL


class _Item(Struct):
    type: str = ""
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Raw = NULL
    input: Raw = NULL


_ITEMS = Decoder(list[_Item])


def read_output(response: Members, filtered: bool, streamed: Sequence[Entry] = ()) -> Output:
    """`streamed` are the deltas' logprobs, for servers that leave them out of the final object."""
    items = read(response.get("output"), _ITEMS)
    status = read(response.get("status"), TEXT)
    if items is None or status in ("queued", "in_progress", "failed", "cancelled"):
        return Output([], None)
    parts = [part for item in items if item.type == "message" for part in item.content or []]
    written = [part for part in parts if part.type == "output_text"]
    text = "".join(part.text or "" for part in written)
    entries = [entry for part in written for entry in read_entries(part.logprobs)]
    calls = tuple(
        ToolCall(
            item.call_id or "", item.name or "", read(item.arguments, TEXT) or read(item.input, TEXT) or ""
        )
        for item in items
        if item.type in ("function_call", "custom_tool_call")
    )
    generation = Generation(
        text,
        trusted_tokens(entries or streamed, text, filtered),
        calls,
        refused=any(part.type == "refusal" for part in parts),
        truncated=status == "incomplete",
    )
    return Output([generation], read_token_count(response.get("usage")), response)


def without_logprobs(value: Members) -> Members:
    """A response, an event, an item or a part, as it would be had Dubito not asked for logprobs."""
    cleaned = dict(value)
    for name, member in value.items():
        if not is_set(member):
            continue
        if name in _UNASKED:
            cleaned[name] = _UNASKED[name]
        elif name in ("response", "item", "part") and is_object(member):
            cleaned[name] = raw(without_logprobs(members(member)))
        elif name in ("output", "content") and (children := each_members(member)):
            cleaned[name] = raw([without_logprobs(child) for child in children])
    return cleaned
