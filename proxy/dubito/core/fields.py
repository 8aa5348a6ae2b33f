"""Evidence about the fields of JSON output and of tool calls."""

from msgspec import Struct


class FieldEvidence(Struct, frozen=True):
    path: str
    """A JSON Pointer into the output or the arguments. For a call, the empty one is the choice of tool."""
    tool_call_id: str | None
    agreement: tuple[float, ...]
    """For each sample, how far it has the same value there, from 0 to 1."""
    nll: float | None
    """Of the value's own tokens."""
    grounding: float | None
    """How much of the value is found in the context, from 0 to 1, if that can be told."""


class Fields(Struct, frozen=True):
    items: tuple[FieldEvidence, ...]
