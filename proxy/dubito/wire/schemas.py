"""What a request's tools and output format mean for scoring."""

from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from dubito.wire.objects import ANYTHING, Members, read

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


class _Tool(Struct):
    type: str = "function"
    tools: "list[_Tool] | None" = None

    @property
    def is_hosted(self) -> bool:
        if self.type == "namespace":  # It only groups other tools.
            return any(tool.is_hosted for tool in self.tools or ())
        return self.type not in _CLIENT_TOOLS


_TOOLS = Decoder(list[_Tool])


def schemas_in(body: Members, *names: str) -> tuple[bytes, ...]:
    """Return these members as JSON, for those that the request has."""
    return tuple(bytes(body[name]) for name in names if name in body)


def hosted_tool(body: Members) -> str | None:
    """Name the side effect of a request with a tool that may run on the server."""
    tools = read(body.get("tools"), _TOOLS) or []
    return "a hosted tool" if any(tool.is_hosted for tool in tools) else None


def enum_in(body: Members) -> tuple[str, ...]:
    """Return the labels to choose from, if the output format is a choice from a list.

    The schema may be the enum itself, or an object with that as its only property, as OpenAI requires.
    """
    for first, *rest in (*_LISTS, *_SCHEMAS):
        if first in body and (found := _at(read(body[first], ANYTHING), rest)):
            members = found if isinstance(found, list) else _members(found)
            if isinstance(members, list) and len(members) > 1 and all(isinstance(m, str) for m in members):
                return tuple(dict.fromkeys(members))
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
