"""What one field's value means, whether it came typed from JSON or as the text of a cell."""

import ast
import contextlib
import json
import warnings
from typing import Any

from dubito.offline.reading.rows import BadInput, shown

# Spreadsheets write TRUE and FALSE in their own language.
_TRUE = "true t yes y 1 1.0 1,0 1.00 correct right wahr ja vrai oui verdadero sí vero waar verdadeiro истина"
_FALSE = "false f no n 0 0.0 0,0 0.00 incorrect wrong falsch nein faux non falso onwaar ложь"
_LABELS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def label(field: str, value: Any) -> bool:
    found = _LABELS.get(str(value).strip().casefold())
    if found is None:
        raise BadInput(f"{field} is {shown(value)}. Write true or false, yes or no, or 1 or 0")
    return found


def text(field: str, value: Any) -> str:
    if isinstance(value, list | dict):
        raise BadInput(f"{field} is {shown(value)}, but must be text. Put it in quotes")
    # Half an emoji cannot be written anywhere, so it becomes one replacement character.
    written = value if isinstance(value, str) else json.dumps(value)
    return written.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def nested(field: str, value: Any) -> Any:
    """A list, an object or a number, which a cell holds as JSON or as Python prints it."""
    if not isinstance(value, str):
        return value
    if (parsed := _literal(value)) is None:
        raise BadInput(f"{field} is {shown(value)}. Write it as JSON")
    return parsed


def messages(value: Any) -> Any:
    """A role that is not understood would hide the question from the judges. The rest is checked later."""
    parsed = nested("messages", value)
    if not isinstance(parsed, list):
        return parsed
    return [{**m, "role": _role(m["role"])} if isinstance(m, dict) and "role" in m else m for m in parsed]


def _role(value: Any) -> str:
    role = str(value).strip().casefold()
    if role not in _ROLES:
        raise BadInput(f"a message's role is {shown(value)}. Write one of {', '.join(_ROLES)}")
    return role


def items(columns: list[Any], is_table: bool) -> list[Any]:
    """The values of a field that may be one, a list, or several columns of either."""
    found = []
    for value in columns:
        if is_table and value.lstrip().startswith("["):
            parsed = _literal(value)
            # "[1, 2]" is more likely one answer than two.
            is_list = isinstance(parsed, list) and all(isinstance(item, str | dict) for item in parsed)
            value = parsed if is_list else value
        found += value if isinstance(value, list) else [value]
    return [item for item in found if item is not None]


def _literal(cell: str) -> Any:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell, strict=False)
    with (
        contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError),
        warnings.catch_warnings(action="ignore"),
    ):
        return json.loads(json.dumps(ast.literal_eval(cell.strip())))
    return None
