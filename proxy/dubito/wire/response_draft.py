"""What a response says, read from its `output` and from every event that leads up to it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Literal

from msgspec import Raw, Struct
from msgspec.structs import replace

from dubito.core.generation import Generation
from dubito.wire.objects import (
    INTEGER,
    NULL,
    TEXT,
    Members,
    is_empty,
    is_object,
    is_set,
    items,
    members,
    read,
)
from dubito.wire.parts import (
    REASONING,
    Kind,
    Part,
    Version,
    distinct,
    generation_of,
    is_prose,
    is_reasoning,
    read_call,
    read_text,
    text_of,
    unknown,
)
from dubito.wire.tokens import LogprobEntry, read_entries

# The record of what the server has done by itself, and of the tools' results: no client acts on these.
_SERVERS_OWN = re.compile(
    r"(?:web|file|x|tool)_search|code_interpreter|image_generation|mcp_(?!approval_request)|compaction"
    r"|clock_|video_|current_time|configuration_update|additional_tools|program|steer|\w+_call_output"
)
# The events that bring an answer in pieces, by the middle of their type, and the member that has it whole.
_PIECES: dict[str, tuple[Kind, str]] = {
    "output_text": ("text", "text"),
    "content_part": ("text", "text"),
    "refusal": ("refusal", "refusal"),
    "audio.transcript": ("transcript", "transcript"),
    "function_call_arguments": ("call", "arguments"),
    "custom_tool_call_input": ("call", "input"),
    "shell_call_command": ("call", "command"),
    "apply_patch_call_operation_diff": ("call", "diff"),
}
_CARRIERS = ("text", "content", "refusal", "transcript", "arguments", "input", "output", "choices")
_UNFINISHED = ("queued", "in_progress", "failed", "cancelled")


class TextDelta(Struct, gc=False):
    """The event that nearly all of a stream is made of."""

    type: Literal["response.output_text.delta"]
    delta: str
    output_index: int | None = None
    item_id: str | None = None
    sequence_number: Raw = NULL
    logprobs: Raw = NULL
    error: None = None


class _Item(Struct, eq=False):
    """An item of a stream, with what its events have said about it."""

    id: str = ""
    call: Part = Part("call")
    phases: set[str] = set()
    opening: dict[Kind, str] = {}
    """What it came with, before any delta."""


class ResponseDraft:
    """A response as it is put together. Its deltas make a version, and so does each repeat of them."""

    def __init__(self) -> None:
        self._items: dict[int | str | None, _Item] = {}
        self._deltas: list[tuple[_Item, Kind, str]] = []
        self._entries: list[LogprobEntry] = []
        self._repeats: defaultdict[object, list[tuple[_Item, Part]]] = defaultdict(list)
        self._seen: defaultdict[object, int] = defaultdict(int)
        self._snapshots: list[Version] = []
        self._previews: list[Part] = []

    def add_text(self, event: TextDelta) -> None:
        """Take in a piece of text."""
        place = event.item_id if event.output_index is None else event.output_index
        if (item := self._items.get(place)) is None:
            item = self._items[place] = _Item()
        self._deltas.append((item, "text", event.delta))
        if is_set(event.logprobs):
            self._entries += read_entries(event.logprobs)

    def add(self, kind: str, event: Members) -> None:
        """Take in any other event. The final response is left for `generations`."""
        family, _, stage = kind.removeprefix("response.").rpartition(".")
        if "response" in event and is_object(event["response"]):
            versions = _versions_in(members(event["response"]))
            if stage in ("created", "queued", "in_progress"):
                self._previews += [part for version in versions for part in version]
            else:
                self._snapshots += versions
        if "item" in event:
            item = members(event["item"]) if is_object(event["item"]) else event["item"]
            self._add_whole(kind, event, _read_item(item), item if isinstance(item, dict) else None)
        if is_reasoning(family):
            self._previews.append(REASONING)
        elif family == "audio":
            self._previews.append(Part("extra"))
        elif not _SERVERS_OWN.match(family):
            self._add_piece(kind, family, event)

    def generations(self, response: Members, filtered: bool) -> list[Generation]:
        """Return the answer, given the final response, and each other version that differs from it."""
        final, *others = _versions_in(response)
        if self._items or self._snapshots or self._previews:
            others += self._streamed(final, response)
        versions = [final, *filter(None, others)]
        status = text_of(response, "status")
        if not any(versions) and (status in _UNFINISHED or not _has_list(response)):
            return []
        # The final response is the answer, unless it leaves out some of what was streamed.
        first = max(versions, key=_extent) if others else final
        entries = [entry for part in first if is_set(part.logprobs) for entry in read_entries(part.logprobs)]
        answer = generation_of(first, entries or self._entries, filtered, status == "incomplete")
        return distinct(answer, versions)

    def _item(self, event: Members, is_new: bool = False) -> _Item:
        place: int | str | None = read(event.get("output_index"), INTEGER)
        place = read(event.get("item_id"), TEXT) if place is None else place
        if is_new or place not in self._items:
            self._items[place] = _Item()
        return self._items[place]

    def _add_piece(self, kind: str, family: str, event: Members) -> None:
        sort, whole = _PIECES.get(family, ("unknown", ""))
        if "part" in event:
            self._add_whole(kind, event, read_text(event["part"]))
        if whole in event:
            self._add_whole(kind, event, _read_piece(event[whole], sort))
        if "delta" in event:
            self._deltas += [(self._item(event), p.kind, p.text) for p in _read_piece(event["delta"], sort)]
        is_new = sort == "unknown" and kind.startswith("response.")
        for name in (name for name in event if name not in (whole, "delta", "obfuscation", "item_id")):
            if name in _CARRIERS or (is_new and is_prose(read(event[name], TEXT))):
                self._previews += unknown(event[name])

    def _add_whole(self, kind: str, event: Members, parts: list[Part], about: Members | None = None) -> None:
        item = self._item(event, is_new=kind == "response.output_item.added")
        if about:
            item.id = text_of(about, "id")
            item.phases |= {text_of(about, "phase")} - {""}
            item.call = next((part for part in parts if part.kind == "call"), item.call)
        if kind.endswith(".added"):
            parts = [_labelled(item, part) for part in parts]
            self._previews += parts
            item.opening |= {"text" if p.kind == "commentary" else p.kind: p.text for p in parts}
            return
        # An event that comes again for the same place starts another version.
        place = (kind, item, bytes(event.get("content_index") or b""))
        self._repeats[kind, self._seen[place]] += [(item, part) for part in parts]
        self._seen[place] += 1

    def _streamed(self, final: Version, response: Members) -> list[Version]:
        if any(part.kind == "commentary" for part in final):
            self._learn_phases(response)
        repeats = [[_labelled(item, part) for item, part in parts] for parts in self._repeats.values()]
        versions = [*self._from_deltas(), *repeats, *self._snapshots]
        # The events of a call's arguments lack its name.
        calls = {p.text: p for version in (final, *versions, self._previews) for p in version if p.name}
        if calls:
            versions = [
                [calls.get(p.text, p) if p.kind == "call" and not p.name else p for p in one]
                for one in versions
            ]
        # What an item opens with is only the start of what it says later.
        later = [part for version in (final, *versions) for part in version]
        unique = {(one.kind, one.name, one.text): one for one in self._previews}.values()
        previews = (one for one in unique if not any(_begins(one, part) for part in later))
        return [*versions, *([part] for part in previews)]

    def _learn_phases(self, response: Members) -> None:
        """Some gateways give a message's phase only in the final response."""
        for position, about in enumerate(items(response.get("output"))):
            item = self._items.get(position)
            if item and isinstance(about, dict) and item.id in ("", text_of(about, "id")):
                item.phases |= {text_of(about, "phase")} - {""}

    def _from_deltas(self) -> Iterator[Version]:
        """Yield what a client has that adds each delta to its item, and one that prints them as they come."""
        by_item: defaultdict[tuple[_Item, Kind], list[str]] = defaultdict(list)
        printed = []
        for (item, kind), run in groupby(self._deltas, key=itemgetter(0, 1)):
            by_item[item, kind].append(text := "".join([delta[2] for delta in run]))
            if kind == "text":
                printed.append(_labelled(item, Part(kind, text)))
        joined = []
        for (item, kind), texts in by_item.items():
            text, opening = "".join(texts), item.opening.get(kind, "")
            is_repeated = opening == "{}" or text.startswith(opening)
            joined.append(_labelled(item, Part(kind, text if is_repeated else opening + text)))
        yield joined
        yield printed


def _versions_in(response: Members) -> list[Version]:
    """Return its `output`, and the `output_text` that some gateways add, unless that is the same."""
    output = [part for item in items(response.get("output")) for part in _read_item(item)]
    if not (summary := read_text(response.get("output_text"))):
        return [output]
    written = "".join(part.text for part in output if part.kind in ("text", "commentary"))
    return [output] if "".join(part.text for part in summary) == written else [output, summary]


def _read_item(item: Members | Raw) -> list[Part]:
    if isinstance(item, Raw):
        return unknown(item)
    kind = text_of(item, "type")
    if is_reasoning(kind):
        return [REASONING]
    if _SERVERS_OWN.match(kind):
        return []
    if kind.endswith(("_call", "_request")):
        return read_call(item)
    if kind not in ("message", ""):
        return unknown(item)
    said = read_text(item.get("content"), "commentary" if text_of(item, "phase") == "commentary" else "text")
    return said or unknown({name: item[name] for name in item if name not in ("phase", "content")}, "extra")


def _read_piece(value: Raw, kind: Kind) -> list[Part]:
    if kind == "call" and is_object(value) and not is_empty(value):
        return [Part(kind, bytes(value).decode(errors="replace"))]
    return read_text(value, kind)


def _labelled(item: _Item, part: Part) -> Part:
    if part.kind == "call" and not part.name:
        return replace(item.call, text=part.text)
    return replace(part, kind="commentary") if part.kind == "text" and item.phases == {"commentary"} else part


def _begins(preview: Part, part: Part) -> bool:
    is_alike = preview.kind == part.kind or (preview.kind, part.kind) == ("commentary", "text")
    return is_alike and (part.text.startswith(preview.text) or preview.text == "{}")


def _extent(version: Version) -> tuple[bool, int]:
    kinds = [part.kind for part in version if part.kind in ("text", "commentary", "call", "refusal")]
    return "text" in kinds or "call" in kinds, len(kinds)


def _has_list(response: Members) -> bool:
    return "output" in response and memoryview(response["output"])[0] == ord("[")
