"""The interface behind which every judge stands."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from dubito.core.errors import Unavailable

Vector = tuple[float, ...]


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
    """Says whether one text entails or contradicts another: by word rules, or by a model."""

    @property
    def name(self) -> str: ...

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        """Return one relation for each pair, in order, or raise `Unavailable`."""


@runtime_checkable
class Embedder(Protocol):
    """A judge that also has an embedding model."""

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """Return a vector of length 1 for each text, in order, or raise `Unavailable`."""


def embedder_of(judge: Judge) -> Embedder:
    """Return the judge as an embedder, or raise `Unavailable` if it is none."""
    if not isinstance(judge, Embedder):
        raise Unavailable("unsupported", f"embeddings come with the nli judge, and {judge.name} is in use")
    return judge
