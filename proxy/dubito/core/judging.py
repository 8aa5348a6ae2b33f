"""The interfaces behind which every judge stands: one compares two texts, one reads claims in a context."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct

from dubito.core.errors import Unavailable
from dubito.core.generation import Span

Vector = tuple[float, ...]

VERIFIER = "verifier"
"""The name of the judge that is a `ClaimReader`."""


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
        problem = f"embeddings come with the nli judge, and {judge.name} is in use. Set judge: nli"
        raise Unavailable("unsupported", problem)
    return judge


class Reading(Struct, frozen=True):
    """How a context bears on one claim. The three probabilities sum to 1."""

    supported: float
    contradicted: float
    not_found: float
    quote: str | None
    """The statement of the context that shares most with the claim, if any shares a term."""
    doubtful: Span
    """The words of the answer that are most in doubt. Always given, so read it only for a doubted claim."""


class ClaimReader(Protocol):
    """A model that reads claims against a context. As evidence it may be absent, so ask for it `| None`."""

    async def read(
        self,
        question: str,
        passages: Sequence[str],
        answer: str,
        spans: Sequence[Span],
        statements: Mapping[Span, str] | None = None,
    ) -> list[Reading]:
        """Return a reading for each of these claims of the answer, in order, or raise `Unavailable`.

        A span in `statements` is read as that sentence. No reading depends on later text or on another.
        """
