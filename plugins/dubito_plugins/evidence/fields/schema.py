"""Values that a request's schemas offer, which the model chooses and does not copy from the context."""

import json
from collections.abc import Iterator, Sequence

from dubito_plugins.evidence.fields.leaves import values


def offered(schemas: Sequence[bytes]) -> frozenset[object]:
    """Every `enum` member, `const` and `default`, wherever it stands, so that no `$ref` need be followed."""
    return frozenset(value for schema in schemas for value in _offered(json.loads(schema)))


def _offered(schema: object) -> Iterator[object]:
    for path, value in values(schema):
        is_offered = path[-1:] in (("const",), ("default",)) or path[-2:-1] == ("enum",)
        if is_offered and isinstance(value, str | int | float) and not isinstance(value, bool):
            yield value
