"""Which of an answer's values the conversation clears, and which it should have had and lacks."""

from collections.abc import Sequence

from msgspec import Struct

from dubito.core.checkpoints import with_checkpoints
from dubito.core.evidence import Context
from dubito.fields.conversation import Conversation
from dubito.fields.dates import moment_in
from dubito.fields.leaves import Leaf
from dubito.fields.roles import Role
from dubito.policy.options import FieldRule

# A small number under "id" in JSON output mostly counts the output's own items.
_LARGEST_RUNNING_NUMBER = 99


class Finding(Struct, frozen=True):
    """What the conversation says of one value."""

    is_grounded: bool | None = None
    absence: str | None = None
    """Why it counts against the value that the conversation lacks it."""
    is_unstated: bool = False
    """The conversation lacks it, but the model may know it or have worked it out."""


_UNTOLD, _FOUND, _UNSTATED = Finding(), Finding(True), Finding(is_unstated=True)
_NOT_IN_CONTEXT = Finding(False, "the context does not have this value")
_INVENTED_ID = Finding(False, "this id or address appears nowhere in the conversation")
_INVENTED_DATE = Finding(False, "the source does not have this date")
_INVENTED_AMOUNT = Finding(False, "the source does not have this amount, and its figures do not add up to it")


def ground(
    leaves: Sequence[Leaf],
    roles: Sequence[Role],
    rules: Sequence[FieldRule | None],
    conversation: Conversation,
    context: Context | None,
    has_context: bool,
    is_call: bool,
) -> list[Finding]:
    """Return a finding for each leaf. Without `has_context`, only the policy's strict ones are looked up."""
    is_strict = context is not None and context.is_strict
    found = [
        _strictly(leaf.value, role, conversation, is_named=rule == "strict")
        if is_strict or rule == "strict"
        else _loosely(leaf.value, role, conversation)
        if has_context and rule is None
        else _UNTOLD
        for leaf, role, rule in with_checkpoints(zip(leaves, roles, rules, strict=True))
    ]
    if is_call or is_strict:
        return found
    # JSON that mostly copies the conversation is an extraction. Other JSON is the model's own knowledge.
    copied = sum(one is _FOUND and role != "prose" for one, role in zip(found, roles, strict=True))
    lacking = sum(one in (_UNSTATED, _INVENTED_ID) for one in found)
    if copied < max(lacking, 1 if context else 2):
        return [_UNSTATED if one is _INVENTED_ID and not context else one for one in found]
    return _as_extraction(leaves, roles, found, conversation)


def _strictly(value: object, role: Role, conversation: Conversation, is_named: bool) -> Finding:
    """A field that the policy names is held to the context even if its value looks like a label."""
    has = conversation.has_id(value) if role == "id" else conversation.has(value)
    if (
        has is None
        and is_named
        and role == "value"
        and isinstance(value, str)
        and value
        and not moment_in(value)
    ):
        has = conversation.mentions(value)
    return _UNTOLD if has is None else _FOUND if has else _NOT_IN_CONTEXT


def _loosely(value: object, role: Role, conversation: Conversation) -> Finding:
    if role in ("label", "code"):
        return _UNTOLD
    is_id = role == "id" or (role == "value" and isinstance(value, str) and conversation.has_ids_like(value))
    has = conversation.has_id(value) if is_id else conversation.has(value)
    if has:
        return _FOUND
    if has is None or role in ("prose", "setting") or not conversation.is_whole:
        return _UNTOLD
    return _INVENTED_ID if is_id else _UNSTATED


def _as_extraction(
    leaves: Sequence[Leaf], roles: Sequence[Role], found: Sequence[Finding], conversation: Conversation
) -> list[Finding]:
    """An extraction's dates and amounts come from its source too, unless they are worked out from it."""
    findings, known = [], list[float]()
    for leaf, role, finding in with_checkpoints(zip(leaves, roles, found, strict=True)):
        figure = _figure(leaf.value)
        if finding is _INVENTED_ID and figure is not None and figure <= _LARGEST_RUNNING_NUMBER:
            finding = _UNTOLD
        elif finding is _UNSTATED and role == "amount" and figure is not None:
            finding = _UNTOLD if conversation.implies(figure, known) else _INVENTED_AMOUNT
        elif finding is _UNSTATED and (moment := moment_in(str(leaf.value))) and moment.day:
            finding = finding if conversation.has_period or moment.time else _INVENTED_DATE
        if figure is not None and role != "id" and finding in (_FOUND, _UNTOLD):
            known.append(figure)
        findings.append(finding)
    return findings


def _figure(value: object) -> float | None:
    try:
        return float(str(value).lstrip("$€£¥₹").replace(",", ""))
    except ValueError:
        return None
