"""The interface behind which every judge stands."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct


class Pair(Struct, frozen=True):
    """Two replies to `question`, which may be empty. Does the premise imply the hypothesis?"""

    question: str
    premise: str
    hypothesis: str


class Relation(Struct, frozen=True):
    """How a premise bears on a hypothesis. What the two leave of 1 is neutral."""

    entailment: float
    contradiction: float

    @property
    def neutral(self) -> float:
        return max(0.0, 1.0 - self.entailment - self.contradiction)

    @property
    def entails(self) -> bool:
        return self.entailment > max(self.contradiction, self.neutral)

    @property
    def contradicts(self) -> bool:
        return self.contradiction > max(self.entailment, self.neutral)


class Judge(Protocol):
    @property
    def name(self) -> str: ...

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        """One relation for each pair, in order. Raises `Unavailable` when it cannot judge."""
