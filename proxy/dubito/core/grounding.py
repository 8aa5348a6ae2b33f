"""Evidence about whether claims rest on the context."""

from msgspec import Struct

from dubito.core.judging import Relation


class ContextPassages(Struct, frozen=True):
    """For each claim, the part of the context that bears most on it: empty if none does."""

    items: tuple[str, ...]


class Grounding(Struct, frozen=True):
    """For each claim, how its passage bears on it."""

    items: tuple[Relation, ...]
