"""What one text, a sample or the context, says on one claim."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from dubito.core.generation import Span
from dubito.core.judging import Pair, Relation

Sort = Literal["year", "month", "number", "name", "word"]

# From here on, the two sentences share enough to be about the same thing.
_CLEAR_CONFLICT = 0.65
# The NLI model's verdicts on further samples added nothing to detection.
_CLOSEST = 3


class ConflictingValue(Struct, frozen=True, gc=False):
    """Another value in the place of one of the claim's."""

    of: Span
    """The claim's value, in the served text."""
    sort: Sort
    text: str


class ClaimMatch(Struct, frozen=True, gc=False):
    quote: str
    """The sentence that bears most on the claim: empty if none does."""
    pair: Pair | None
    """What a model could be asked about it, if anything."""
    by_words: Relation
    """How the quote bears on the claim, by the lexical judge."""
    conflict: float
    """How surely the quote says the same but for another value or a negation, from 0 to 1."""
    rival: ConflictingValue | None
    missing: tuple[Span, ...]
    """The claim's names and numbers that are nowhere in the text, placed in the served text."""
    absent: float
    """The share of the claim's terms that are nowhere in the text, taken lower for a short claim."""
    scattered: float
    """The share of its neighbouring terms that do not stand together in the sentences that were found."""
    by_model: Relation | None = None
    """Set for all of a claim's findings, or for none. Where the model was not asked, it is `by_words`."""
    lacks_number: bool = False
    """One of `missing` is a number or a date."""
    stray_numbers: int = 0
    """How many of the claim's numbers are not in the quote. Elsewhere they may be about something else."""

    @property
    def conflicts(self) -> bool:
        return self.conflict >= _CLEAR_CONFLICT

    @property
    def relation(self) -> Relation:
        return self.by_model or self.by_words


def closest(findings: Sequence[ClaimMatch]) -> list[ClaimMatch]:
    """The few whose words come nearest to stating the claim, or to disputing it."""
    return sorted(findings, key=lambda f: -max(f.by_words.entailment, f.conflict))[:_CLOSEST]
