"""The report's `explanation`: why the model is unsure, and what would settle it."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

Variation = Literal["clarifications", "demonstrations", "prompts"]
Cause = Literal["ambiguous_question", "missing_knowledge", "demonstrations", "prompt", "none"]

FINDINGS: dict[Cause, str] = {
    "ambiguous_question": "The question can be read in several ways, which get different answers.",
    "demonstrations": "The answer depends on which examples the prompt shows, and in what order.",
    "prompt": "The answer depends on how the system prompt is worded.",
    "missing_knowledge": "The model does not know the answer.",
    "none": "The model keeps to its answer.",
}
REMEDIES: dict[Cause, str] = {
    "ambiguous_question": "Asking the user would settle it.",
    "demonstrations": "More examples like this input, balanced by label, would settle it.",
    "prompt": "A system prompt that says what to do in this case would settle it.",
    "missing_knowledge": "A source with the facts, or a stronger model, would settle it.",
    "none": "",
}


class Variant(Struct, frozen=True):
    """One variant of the request, and the answer that it gets most often."""

    text: str | None
    """The reading of the question, the examples' outputs in order, or the prompt's number."""
    answer: str | None
    """Its commonest."""
    share: float


class EntropySplit(Struct, frozen=True):
    """The entropy of the answers under one kind of variation, in nats."""

    total: float
    between: float
    within: float
    p_value: float
    """How often chance alone would make the variants differ as much."""
    samples: int
    variants: tuple[Variant, ...]


class Explanation(Struct, frozen=True, kw_only=True):
    """The cause of the model's doubt, with the evidence for it."""

    cause: Cause
    summary: str
    question: str | UnsetType | None = UNSET
    decomposition: dict[Variation, EntropySplit]

    def without_answers(self) -> "Explanation":
        """Return it without what the model said under the variants."""
        return self._with_variants(answer=None)

    def without_text(self) -> "Explanation":
        """Return it with its figures only."""
        question = UNSET if self.question is UNSET else None
        return replace(self._with_variants(text=None, answer=None), question=question)

    def _with_variants(self, **changes: None) -> "Explanation":
        decomposition = {
            name: replace(split, variants=tuple(replace(variant, **changes) for variant in split.variants))
            for name, split in self.decomposition.items()
        }
        summary = f"{FINDINGS[self.cause]} {REMEDIES[self.cause]}".strip()
        return replace(self, summary=summary, decomposition=decomposition)
