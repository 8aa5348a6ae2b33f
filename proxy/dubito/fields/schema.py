"""A request's JSON Schema: what it says of each place in the data, and where data breaks it.

A schema is untrusted. Nothing is fetched, patterns match in linear time, the work is bounded, and a
keyword that makes no sense is passed over. It is slow to import, so import it where it is first needed.
"""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from msgspec import UNSET, Struct
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from dubito.core.checkpoints import checkpoint
from dubito.fields.leaves import JsonPath, values

_Node = dict[str, Any]
_Errors = Iterator[ValidationError]

_MOST_STEPS = 100_000
_MOST_BRANCHES = 256
_LONGEST_PATTERN = 500
_STEPS: ContextVar[Iterator[int]] = ContextVar("steps")
_TYPES = {
    "string": "a string",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_PYTHON_TYPES = {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "list": "array",
    "tuple": "array",
    "dict": "object",
}
_REASONS = {
    **dict.fromkeys(("enum", "const"), "it is not one of the values that the schema allows"),
    **dict.fromkeys(("minimum", "exclusiveMinimum"), "it is below the schema's minimum"),
    **dict.fromkeys(("maximum", "exclusiveMaximum"), "it is above the schema's maximum"),
    **dict.fromkeys(("minLength", "minItems"), "it is shorter than the schema allows"),
    **dict.fromkeys(("maxLength", "maxItems"), "it is longer than the schema allows"),
    **dict.fromkeys(("anyOf", "oneOf"), "it has none of the forms that the schema allows"),
    "pattern": "it does not match the schema's pattern",
    "required": "the schema requires it, and it is missing",
}
_NO_SUCH_KEY = "the schema has no such property"
_NO_SUCH_ARGUMENT = "the tool has no such argument"


class Slot(Struct, frozen=True):
    """What a schema says of one place in the data."""

    default: object = UNSET
    is_label: bool = False
    """Its value is chosen from a list."""


class Schema:
    """The schema of an output or of a tool's arguments. One that cannot be read allows anything."""

    def __init__(self, written: bytes) -> None:
        try:
            root = json.loads(written, object_hook=_without_dialect)
        except (ValueError, RecursionError):
            root = None
        self._root: _Node = root if isinstance(root, dict) else {}
        self._resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(self._root))
        self._nodes: dict[JsonPath, list[_Node]] = {}

    def slot(self, path: JsonPath) -> Slot:
        """Return what it says of the value at `path`."""
        nodes = self._at(path)
        default = next((node["default"] for node in nodes if "default" in node), UNSET)
        return Slot(default, any("enum" in node or "const" in node for node in nodes))

    def faults(self, data: object, is_call: bool) -> dict[JsonPath, str]:
        """Return each place where `data` breaks it, with the reason."""
        found = dict.fromkeys(self._undeclared(data), _NO_SUCH_ARGUMENT) if is_call else {}
        _STEPS.set(iter(range(_MOST_STEPS)))
        try:
            for error in _Validator(self._root, registry=Registry()).iter_errors(data):
                found.setdefault(tuple(error.absolute_path), _reason(error))
        except (_TooMuchWork, RecursionError):
            pass
        # Models and frameworks alike write null for an optional argument that they do not use.
        unused = {path for path, value in values(data) if value is None} if is_call and found else ()
        return {path: why for path, why in found.items() if path not in unused or self._is_required(path)}

    def _is_required(self, path: JsonPath) -> bool:
        lists = (node.get("required") for node in self._at(path[:-1]))
        return not path or any(isinstance(names, list) and path[-1] in names for names in lists)

    def _undeclared(self, data: object) -> Iterator[JsonPath]:
        """JSON Schema allows other properties unless it says not. A function takes only those it lists."""
        for path, _ in values(data):
            for depth, key in enumerate(path):
                nodes = self._at(path[:depth])
                listed = [node["properties"] for node in nodes if isinstance(node.get("properties"), dict)]
                is_closed = any(listed) and not any(map(_takes_any_key, nodes))
                is_known = any(key in names for names in listed) or self._is_required(path[: depth + 1])
                if isinstance(key, str) and is_closed and not is_known:
                    yield path[: depth + 1]

    def _at(self, path: JsonPath) -> list[_Node]:
        """Every part of the schema that may apply at `path`, whichever branch the data takes."""
        path = tuple(0 if isinstance(step, int) else step for step in path)
        if path not in self._nodes:
            checkpoint()
            inner = [_inner(node, path[-1]) for node in self._at(path[:-1])] if path else [self._root]
            self._nodes[path] = self._with_branches([*inner])
        return self._nodes[path]

    def _with_branches(self, waiting: list[object]) -> list[_Node]:
        found: dict[int, _Node] = {}
        while waiting:
            if len(found) > _MOST_BRANCHES:
                return []
            if isinstance(node := waiting.pop(), dict) and id(node) not in found:
                found[id(node)] = node
                for keyword in ("allOf", "anyOf", "oneOf"):
                    waiting += node[keyword] if isinstance(node.get(keyword), list) else ()
                waiting += [self._target(node["$ref"])] if "$ref" in node else ()
        return list(found.values())

    def _target(self, reference: Any) -> object:
        try:
            return self._resolver.lookup(reference).contents
        except (Unresolvable, AttributeError, LookupError, TypeError, ValueError):
            return {"additionalProperties": True}


def _without_dialect(node: _Node) -> _Node:
    """`$schema` would switch the library to Python's backtracking patterns, and a bad `$id` breaks it."""
    dropped = {"$schema": isinstance(node.get("$schema"), str), "$id": not isinstance(node.get("$id"), str)}
    return {key: value for key, value in node.items() if not dropped.get(key)}


def _inner(node: _Node, step: str | int) -> object:
    if isinstance(step, int):
        return None if "prefixItems" in node else node.get("items")
    listed = node.get("properties")
    return listed[step] if isinstance(listed, dict) and step in listed else node.get("additionalProperties")


def _takes_any_key(node: _Node) -> bool:
    may_list_more = node.keys() & {"patternProperties", "unevaluatedProperties", "if", "dependentSchemas"}
    return bool(may_list_more) or node.get("additionalProperties", False) is not False


def _reason(error: ValidationError) -> str:
    if error.validator == "type":
        return error.message
    return _REASONS.get(str(error.validator), _NO_SUCH_KEY)


class _TooMuchWork(BaseException):
    """Ends a validation. It is no `Exception`, so that it is not taken for a broken keyword."""


def _type(validator: Any, wanted: str | list[str], value: object, node: _Node) -> _Errors:
    given = [name.lower() for name in ([wanted] if isinstance(wanted, str) else wanted)]
    names = [_PYTHON_TYPES.get(name, name) for name in given]
    if names and not any(name not in _TYPES or validator.is_type(value, name) for name in names):
        own = next(words for name, words in _TYPES.items() if validator.is_type(value, name))
        yield ValidationError(f"the schema asks for {' or '.join(map(_TYPES.__getitem__, names))}, not {own}")


def _enum(validator: Any, allowed: list[object], value: object, node: _Node) -> _Errors:
    # Schemas that people write often put a list's `enum` on the list, and mean its items.
    is_of_items = isinstance(value, list) and not any(isinstance(one, list) for one in allowed)
    for one in (value if isinstance(value, list) and is_of_items else [value]) if allowed else ():
        yield from Draft202012Validator.VALIDATORS["enum"](validator, allowed, one, node)


def _required(validator: Any, names: list[object], value: object, node: _Node) -> _Errors:
    for name in names if isinstance(value, dict) else ():
        if isinstance(name, str) and isinstance(value, dict) and name not in value:
            yield ValidationError("", path=[name])


def _additional_properties(validator: Any, schema: object, value: object, node: _Node) -> _Errors:
    if isinstance(value, dict) and "patternProperties" not in node:
        for key in (key for key in value if key not in node.get("properties", ())):
            if schema is False:
                yield ValidationError("", path=[key])
            else:
                yield from validator.descend(value[key], schema, path=key)


def _any_of(validator: Any, branches: list[object], value: object, node: _Node) -> _Errors:
    """Where the value's type or tag shows which branch was meant, that branch's errors name the cause."""
    meant = []
    for branch in branches:
        if not (errors := list(validator.descend(value, branch))):
            return
        if not any(map(_rules_out, errors)):
            meant.append(errors)
    if branches:
        yield from meant[0] if len(meant) == 1 else [ValidationError("")]


def _rules_out(error: ValidationError) -> bool:
    allowed = error.validator_value
    is_tag = error.validator == "const" or (
        error.validator == "enum" and isinstance(allowed, list) and len(allowed) == 1
    )
    return (error.validator == "type" and not error.path) or (is_tag and len(error.path) == 1)


def _pattern(validator: Any, pattern: str, value: object, node: _Node) -> _Errors:
    matcher = _matcher(pattern) if isinstance(value, str) and len(pattern) <= _LONGEST_PATTERN else None
    if matcher and not matcher.isinstance_python(value):
        yield ValidationError("")


@lru_cache(maxsize=16)
def _matcher(pattern: str) -> SchemaValidator | None:
    """Rust's engine never backtracks, and so has no look-around."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        return None


def _guarded(check: Callable[..., Any], *shapes: type) -> Callable[..., _Errors]:
    """Make a keyword count its steps, allow OpenAPI's `nullable`, and find nothing if it is broken."""

    def guarded(validator: Any, given: object, value: object, node: _Node) -> _Errors:
        checkpoint()
        if next(_STEPS.get(), None) is None:
            raise _TooMuchWork
        if (shapes and type(given) not in shapes) or (value is None and node.get("nullable")):
            return
        try:
            yield from check(validator, given, value, node) or ()
        except (Unresolvable, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            return

    return guarded


_STANDARD = Draft202012Validator.VALIDATORS
# No keyword here turns a match into an error, as `not` would, so passing over a broken one raises no alarm.
_Validator: Any = validators.create(
    meta_schema={},
    type_checker=Draft202012Validator.TYPE_CHECKER,
    validators={
        **{name: _guarded(_STANDARD[name], int, float) for name in _REASONS if "min" in name.lower()},
        **{name: _guarded(_STANDARD[name], int, float) for name in _REASONS if "max" in name.lower()},
        **{name: _guarded(_STANDARD[name], dict) for name in ("properties", "items")},
        **{name: _guarded(_STANDARD[name], list) for name in ("allOf", "prefixItems")},
        **{name: _guarded(_any_of, list) for name in ("anyOf", "oneOf")},
        "$ref": _guarded(_STANDARD["$ref"], str),
        "const": _guarded(_STANDARD["const"]),
        "type": _guarded(_type, str, list),
        "enum": _guarded(_enum, list),
        "required": _guarded(_required, list),
        "additionalProperties": _guarded(_additional_properties, bool, dict),
        "pattern": _guarded(_pattern, str),
    },
)
