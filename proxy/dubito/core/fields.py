"""Evidence about the fields of JSON output and of tool calls."""

from msgspec import Struct


class FieldEvidence(Struct, frozen=True):
    path: str
    """A JSON Pointer into the output or the arguments. For a call, the empty one is the choice of tool."""
    tool_call_id: str | None
    agreement: tuple[float, ...] = ()
    """For each sample, how far it has the same value there, from 0 to 1."""
    nll: float | None = None
    """Of the value's own tokens."""
    is_grounded: bool | None = None
    """Whether the context has the value, if that can be told."""
    is_broken: bool = False
    """The output or the arguments are not valid JSON."""


class Fields(Struct, frozen=True):
    items: tuple[FieldEvidence, ...]
