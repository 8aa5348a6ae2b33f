"""What a field or a tool is for, as far as its name and its value tell, and what the policy says of it."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Literal

from dubito.fields.comparison import is_free_text
from dubito.fields.leaves import JsonPath
from dubito.policy.options import FieldRule

Role = Literal["label", "id", "amount", "prose", "code", "setting", "value"]
"""A `setting` is the model's to choose, unless the user chose it. Whatever has no other role is a `value`."""


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_PROSE = _words(
    "q query queries search message msg body text content summary description desc reason reasons reasoning "
    "rationale justification explanation thought thoughts note notes comment comments title subject headline "
    "prompt question instructions details feedback reply keyword keywords tags topics"
)
_CODE = _words("command cmd code script patch diff regex pattern")
_SETTING = re.compile(
    r"limit|[nk]|top [nk]|(?:max|num|number of) (?:results|tokens|items|hits|rows|lines)|page size|per page"
    r"|timeout(?: \w+)?|(?:\w+ )?confidence(?: score)?|idempotency \w+|nonce|(?:trace|correlation) id"
)
_ID = _words("id ids uuid guid sku skus iban isbn reference ref")
_NUMBERED = _words("number numbers no num phone")
_AMOUNT = _words("amount total subtotal price cost fee tax vat balance salary revenue discount")
_LOOKS = _words(
    "get list search find lookup look read fetch retrieve query check view show describe inspect browse grep "
    "status info details verify validate authenticate calculate think plan ask clarify confirm"
)
_ADDRESS = re.compile(r"[^\s@]{1,64}@[\w-]{1,64}\.[\w.-]{2,64}")
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")
_LONGEST_ID = 100


def words_of(name: str) -> list[str]:
    """Split a name in snake case, camel case or any other."""
    return [word.lower() for word in _NAME_WORD.findall(name)]


def only_looks(tool: str) -> bool:
    """Whether a tool's name says that it finds something out, and changes nothing."""
    return not _LOOKS.isdisjoint(words_of(tool))


def role_of(path: JsonPath, value: object) -> Role:
    """Return the role of a value that no `enum` lists."""
    words = words_of(next((step for step in reversed(path) if isinstance(step, str)), "")) or [""]
    if _SETTING.fullmatch(" ".join(words)):
        return "setting"
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return "label"
    if _is_id(words[-1], str(value)):
        return "id"
    if not _AMOUNT.isdisjoint(words) and re.fullmatch(r"\W?\d[\d,.]{0,20}", str(value)):
        return "amount"
    if not isinstance(value, str):
        return "value"
    if words[-1] in _CODE and " " in value:
        return "code"
    # An address or a book's title is as long as prose, but most of its words have a capital.
    is_sentence = (
        is_free_text(value) and 2 * sum(not w[0].isupper() for w in value.split()) > value.count(" ") + 1
    )
    return "prose" if words[-1] in _PROSE or is_sentence else "value"


def _is_id(key: str, value: str) -> bool:
    """`primary`, `me` and `bitcoin` are ids that a model may know. One with a digit it cannot."""
    if len(value) > _LONGEST_ID:
        return False
    digits = sum(map(str.isdigit, value))
    if key in _ID:
        return bool(digits) or (value.isupper() and len(value) >= 5)
    is_numbered = key in _NUMBERED and digits >= 3 and len(value) >= 5
    return is_numbered or _ADDRESS.fullmatch(value) is not None


def rule_for(rules: Sequence[tuple[str, FieldRule]], tool: str | None, path: JsonPath) -> FieldRule | None:
    """Return the policy's rule for a field: that of the longest pattern that covers it, and then the last."""
    steps = [str(step) for step in path]
    places = [steps] if tool is None else [steps, [tool, *steps]]
    patterns = ((pattern.split("/")[1:], rule) for pattern, rule in reversed(rules))
    covering = [
        (len(pattern), rule) for pattern, rule in patterns if any(_covers(pattern, p) for p in places)
    ]
    return max(covering, key=lambda found: found[0])[1] if covering else None


def _covers(pattern: Sequence[str], steps: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_covers(pattern[1:], steps[skipped:]) for skipped in range(len(steps) + 1))
    wanted = pattern[0].replace("~1", "/").replace("~0", "~").replace("[", "[[]")
    return bool(steps) and fnmatchcase(steps[0], wanted) and _covers(pattern[1:], steps[1:])
