"""Evidence about whether claims rest on the context."""

from msgspec import Struct

from dubito.core.finding import ClaimMatch


class ContextPassages(Struct, frozen=True):
    """For each claim, what the context's words show."""

    items: tuple[ClaimMatch, ...]


class Grounding(Struct, frozen=True):
    """The same, with the model's verdicts on the claims that it was asked about."""

    items: tuple[ClaimMatch, ...]
