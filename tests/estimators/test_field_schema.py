"""Where data breaks a request's schema, and that no schema can do harm."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubito.fields.leaves import pointer
from dubito.fields.schema import Schema

TEXT = {"type": "string"}
PETS = {
    "$defs": {
        "cat": {"properties": {"kind": {"const": "cat"}, "lives": {"type": "integer", "maximum": 9}}},
        "dog": {"properties": {"kind": {"const": "dog"}, "friend": {"$ref": "#/$defs/dog"}}},
    },
    "properties": {
        "pets": {"type": "array", "items": {"oneOf": [{"$ref": "#/$defs/cat"}, {"$ref": "#/$defs/dog"}]}},
        "owner": {"anyOf": [{"type": "object", "required": ["name"]}, {"type": "null"}]},
        "code": {"type": "string", "pattern": "^[A-Z]{3}$"},
        "extra": {"properties": {"a": TEXT}, "additionalProperties": TEXT},
        "size": {"allOf": [{"properties": {"width": {}}}, {"properties": {"height": {"default": 1}}}]},
    },
}


def faults(schema, data, is_call=True):
    found = Schema(json.dumps(schema).encode()).faults(data, is_call)
    return {pointer(path): why for path, why in found.items()}


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (
            {"pets": [{"kind": "dog"}, {"kind": "cat", "lives": 10}]},
            "/pets/1/lives",
            "above the schema's max",
        ),
        ({"pets": [{"kind": "cat", "lives": 1.5}]}, "/pets/0/lives", "asks for a whole number, not a number"),
        ({"pets": [{"kind": "eel"}]}, "/pets/0", "none of the forms"),
        ({"pets": [{"kind": "dog", "friend": {"age": 2}}]}, "/pets/0/friend/age", "no such argument"),
        ({"pets": {}}, "/pets", "asks for a list, not an object"),
        ({"owner": {}}, "/owner/name", "missing"),
        ({"code": "abc"}, "/code", "pattern"),
        ({"extra": {"b": 1}}, "/extra/b", "asks for a string"),
        ({"size": {"width": 1, "height": 2, "depth": 3}}, "/size/depth", "no such argument"),
    ],
)
def test_a_fault_is_placed_and_named(data, path, words):
    ((found, why),) = faults(PETS, data).items()
    assert found == path
    assert words in why


def test_valid_data_has_no_fault():
    data = {"pets": [{"kind": "cat", "lives": 9.0}], "owner": None, "code": "OSL", "extra": {"b": "x"}}
    assert faults(PETS, data) == {}


def test_output_may_have_other_keys_unless_the_schema_forbids_them():
    assert faults(PETS, {"other": 1}, is_call=False) == {}
    closed = PETS | {"additionalProperties": False}
    assert faults(closed, {"other": 1}, is_call=False) == {"/other": "the schema has no such property"}


def test_a_default_is_found_through_branches():
    assert Schema(json.dumps(PETS).encode()).slot(("size", "height")).default == 1


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"type": "float"}, 1.5, "x"),
        ({"type": "STRING", "nullable": True}, None, 1),
        ({"type": "array", "enum": ["a", "b"]}, ["a"], ["c"]),
    ],
)
def test_schemas_as_people_write_them_are_understood(schema, right, wrong):
    root = {"type": "dict", "properties": {"x": schema}, "required": ["x"]}
    assert (faults(root, {"x": right}), list(faults(root, {"x": wrong}))) == ({}, ["/x"])


@pytest.mark.parametrize(
    "broken",
    [
        *({"type": "any"}, {"type": 5}, {"type": [None]}, {"enum": "abc"}, {"enum": []}, {"anyOf": []}),
        *({"maxLength": "1"}, {"minLength": True}, {"pattern": "("}, {"pattern": "(?=z)"}, {"allOf": [3]}),
        *({"$ref": "#/nowhere"}, {"$ref": 5}, {"$ref": "#/properties/x"}, {"$id": 5}, "string", None),
    ],
)
def test_a_broken_keyword_is_no_alarm_and_the_rest_still_holds(broken):
    schema = {"required": ["y"], "properties": {"x": broken}}
    assert list(faults(schema, {"x": "some text"})) == ["/y"]


def test_a_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = {"properties": {"x": {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/x.json"}}}
        assert faults(schema, {"x": {"a": 1}}) == {}
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_pattern_that_would_backtrack_for_years_is_still_checked():
    runaway = {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a+)+$"}
    schema = {
        "properties": {"x": runaway},
        "patternProperties": {"^(a+)+$": {}},
        "additionalProperties": False,
    }
    assert list(faults(schema, {"x": "a" * 80 + "!", "a" * 80 + "!": 1})) == ["/x"]


def test_a_schema_that_doubles_at_each_step_is_given_up():
    steps = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    assert faults({"$defs": {**steps, "60": {}}, "$ref": "#/$defs/0"}, {"x": 1}) == {}


KEYWORDS = st.sampled_from(
    [
        "type",
        "properties",
        "items",
        "required",
        "enum",
        "anyOf",
        "allOf",
        "$ref",
        "$id",
        "pattern",
        "minimum",
        "x",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["object", "#", "#/x", "x", "["]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS, inner, max_size=3),
)


@given(st.dictionaries(KEYWORDS, JSON), JSON)
def test_no_schema_raises(schema, data):
    assert all(faults(schema, data).values())
