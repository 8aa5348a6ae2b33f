"""The labels of a request whose output format is a choice from a list."""

from typing import Any

from dubito.wire.objects import ANYTHING, Members, read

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


def enum_in(body: Members) -> tuple[str, ...]:
    """The schema may be the enum itself, or an object with that as its only property, as OpenAI requires."""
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
