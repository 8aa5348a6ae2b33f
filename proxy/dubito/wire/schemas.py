"""What a request's tools and output format mean for scoring."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.generation import Contract, Tool
from dubito.wire.objects import ANYTHING, NULL, TEXT, Members, is_object, members, read

# The model only asks for these, and the client runs them. Any other kind may run on the server.
_CLIENT_TOOLS = frozenset({"function", "custom", "local_shell", "apply_patch"})
# Where each API and server takes a JSON schema, or the list itself.
_SCHEMAS = (
    ("response_format", "json_schema", "schema"),
    ("response_format", "schema"),
    ("text", "format", "schema"),
    ("structured_outputs", "json"),
    ("guided_json",),
    ("json_schema",),
)
_LISTS = (("structured_outputs", "choice"), ("guided_choice",))


class Format(Struct):
    """A request's output format."""

    type: str = "text"

    @property
    def is_json(self) -> bool:
        return self.type != "text"


class _ToolKind(Struct):
    """Only a tool's type, so that no flaw in the rest can hide a side effect."""

    type: str = "function"
    tools: "list[_ToolKind] | None" = None

    @property
    def is_hosted(self) -> bool:
        if self.type == "namespace":  # It only groups other tools.
            return any(tool.is_hosted for tool in self.tools or ())
        return self.type not in _CLIENT_TOOLS


class _Tool(Struct):
    """A tool, a group of tools, or a `tool_choice`, which is written like them."""

    type: str = "function"
    tools: "list[_Tool] | None" = None
    name: str | None = None
    parameters: Raw = NULL
    function: "_Tool | None" = None
    custom: "_Tool | None" = None
    allowed_tools: "_Tool | None" = None
    mode: str | None = None

    def each(self) -> "Iterator[_Tool]":
        """Yield the tools that it stands for. Chat nests a tool under its type, and Responses does not."""
        if inner := self.function or self.custom or self.allowed_tools:
            yield from inner.each()
        elif self.tools is not None:
            yield from (one for tool in self.tools for one in tool.each())
        else:
            yield self

    @property
    def is_named(self) -> bool:
        return bool(self.name) and self.type in ("function", "custom")


_KINDS = Decoder(list[_ToolKind])
_TOOLS = Decoder(list[_Tool])
_CHOICE = Decoder(str | _Tool)


def contract_in(body: Members, has_other_tools: bool = False) -> Contract:
    """Return what a request's tools, `tool_choice` and output format lay down."""
    listed = [*(read(body.get("tools"), _TOOLS) or ()), *(read(body.get("functions"), _TOOLS) or ())]
    tools = [one for tool in listed for one in tool.each()]
    named = tuple(Tool(tool.name or "", _schema(tool.parameters)) for tool in tools if tool.is_named)
    allowed, needs_call = _limits(read(body.get("tool_choice") or body.get("function_call"), _CHOICE))
    is_open = has_other_tools or not named or len(named) < len(tools)
    return Contract(named, is_open, allowed, needs_call and not is_open, _output_schema(body))


def are_tools(data: bytes) -> bool:
    """Whether JSON is a list of tools, with a name for each function."""
    listed = read(data, _TOOLS)
    tools = (one for tool in listed or () for one in tool.each())
    return listed is not None and all(tool.name or tool.type != "function" for tool in tools)


def _limits(choice: str | _Tool | None) -> tuple[tuple[str, ...] | None, bool]:
    """The tools that a `tool_choice` allows, and whether one of them must be called."""
    if not isinstance(choice, _Tool):
        return () if choice == "none" else None, choice == "required"
    if not all(tool.is_named for tool in choice.each()):
        return None, False
    return tuple(tool.name or "" for tool in choice.each()), (choice.allowed_tools or choice).mode != "auto"


def _output_schema(body: Members) -> bytes:
    for first, *rest in _SCHEMAS:
        found = body.get(first)
        for name in rest:
            found = members(found).get(name) if found and is_object(found) else None
        if found and (schema := _schema(found)):
            return schema
    return b""


def _schema(given: Raw) -> bytes:
    """vLLM also takes a schema as a string of JSON."""
    return bytes(given) if is_object(given) else (read(given, TEXT) or "").encode(errors="replace")


def schemas_in(body: Members, *names: str) -> tuple[bytes, ...]:
    """Return these members as JSON, for those that the request has."""
    return tuple(bytes(body[name]) for name in names if name in body)


def hosted_tool(body: Members) -> str | None:
    """Name the side effect of a request with a tool that may run on the server."""
    tools = read(body.get("tools"), _KINDS) or []
    return "a hosted tool" if any(tool.is_hosted for tool in tools) else None


def enum_in(body: Members) -> tuple[str, ...]:
    """Return the labels to choose from, if the output format is a choice from a list.

    The schema may be the enum itself, or an object with that as its only property, as OpenAI requires.
    """
    for first, *rest in (*_LISTS, *_SCHEMAS):
        if first in body and (found := _at(read(body[first], ANYTHING), rest)):
            labels = found if isinstance(found, list) else _members(found)
            if isinstance(labels, list) and len(labels) > 1 and all(isinstance(one, str) for one in labels):
                return tuple(dict.fromkeys(labels))
    return ()


def _members(root: Any) -> Any:
    properties = _at(root, ["properties"])
    schema = (
        next(iter(properties.values())) if isinstance(properties, dict) and len(properties) == 1 else root
    )
    if isinstance(reference := _at(schema, ["$ref"]), str):
        schema = _at(root, reference.split("/")[1:])
    return _at(schema, ["enum"])


def _at(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value
