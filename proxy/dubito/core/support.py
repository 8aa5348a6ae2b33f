"""Evidence about how the samples bear on each claim."""

from msgspec import Struct

from dubito.core.judging import Relation


class ClaimPassages(Struct, frozen=True):
    """For each claim, what each sample that got that far says on the matter: empty if nothing."""

    items: tuple[tuple[str, ...], ...]


class ClaimSupport(Struct, frozen=True):
    """For each claim, how each of its passages bears on it."""

    items: tuple[tuple[Relation, ...], ...]
