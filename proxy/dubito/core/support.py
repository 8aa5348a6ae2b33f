"""Evidence about how the samples bear on each claim."""

from msgspec import Struct

from dubito.core.finding import ClaimMatch

Findings = tuple[tuple[ClaimMatch, ...], ...]
"""For each claim of a text, what each other text that got that far says on it."""


class ClaimPassages(Struct, frozen=True):
    """What the words show, before a model is asked."""

    items: Findings
    of_samples: tuple[Findings, ...] = ()
    """Each sample's own claims, tested against the answer and the other samples, if a signal needs that."""


class ClaimSupport(Struct, frozen=True):
    """The same, with the model's verdicts on the claims that it was asked about."""

    items: Findings
    of_samples: tuple[Findings, ...] = ()
