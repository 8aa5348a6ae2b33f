"""Check claims against the context: the `Verifier` interface, and the verifier made of word rules."""

import math
from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from dubito.calibration.fusion import Fusion
from dubito.claims.entailment import with_verdicts
from dubito.claims.matching import SUREST, ClaimMatch, disputed
from dubito.claims.reference import Reference
from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims
from dubito.core.generation import Generation, Span
from dubito.core.judging import Judge
from dubito.core.report import Support
from dubito.core.signals import Signals
from dubito.policy.plan import Plan
from dubito.workers.offload import offload

Need = Literal["required", "expected", "possible", "optional", "none"]
"""How much a claim needs the context's support, and so what becomes of it without any.

`required`: it is flagged. `expected`: it is flagged unless samples repeat it. `possible`: samples decide, and
without them it cannot pass. `optional`: it is scored as if there were no context. `none`: the same, but it
states no fact, so it passes where there is no evidence at all.
"""

_SUPPORTED_BELOW = 0.5
# However well the rest of it fits, a claim with a number that the context lacks is wrong about this often.
_NEW_NUMBER = 0.6


class Verification(Struct, frozen=True):
    """What a verifier found for one claim."""

    score: float | None
    """None if the claim could not be checked."""
    support: Support
    span: Span | None
    """The words of the answer that the context disputes or lacks, if they can be told."""
    quote: str | None
    """The sentence of the context that bears most on the claim."""
    entailment: float
    """How far the context entails the claim, from 0 to 1."""
    reason: str | None = None
    """Why it is doubted or could not be checked, where the quote and the span do not tell."""
    need: Need = "required"

    @property
    def counts(self) -> bool:
        """Whether its score may be held against the claim."""
        return self.support != "not_found" or self.need in ("required", "expected")


class Verifier(Protocol):
    """Checks claims against a reference. A scorer chooses one by the provider that gives this type."""

    async def verify(self, answer: str, claims: Claims, reference: Reference) -> Sequence[Verification]:
        """Return a verification for each claim, in order, or raise `Unavailable`."""


class Grounding(Struct, frozen=True):
    """For each claim, its verification against the context."""

    items: Sequence[Verification]


async def grounding(
    answer: Generation, claims: Claims, reference: Reference, verifier: Verifier
) -> Grounding:
    """Verify the answer's claims against the context."""
    return Grounding(await verifier.verify(answer.text, claims, reference) if claims.spans else ())


def ungrounded(grounding: Grounding) -> float:
    """One minus the entailment of the claim that the context supports least."""
    if not grounding.items:
        raise Unavailable("no_claims", "the answer has no claims")
    return 1 - min(found.entailment for found in grounding.items)


class RuleVerifier(Struct, frozen=True):
    """Matches each claim's words to the context's. A model judge reads the pairs that they leave in doubt."""

    judge: Judge
    plan: Plan
    fusion: Fusion

    async def verify(self, answer: str, claims: Claims, reference: Reference) -> Sequence[Verification]:
        matches = await offload(len(answer) + reference.size, lambda: reference.matches(answer, claims))
        judged = await with_verdicts(tuple((match,) for match in matches), self.judge, self.plan)
        return await offload(len(answer), lambda: [self._verification(match) for (match,) in judged])

    def _verification(self, match: ClaimMatch) -> Verification:
        score = self.fusion.score("claim", context_signals(match), self.judge.name, 0)
        lacking, entailment = next(iter(match.missing), None), match.relation.entailment
        if score is None or not match.quote:
            return Verification(SUREST, "not_found", lacking, match.quote or None, entailment)
        score = max(score, disputed([match]), _NEW_NUMBER if match.lacks_number else 0.0)
        if score < _SUPPORTED_BELOW:
            return Verification(score, "supported", None, match.quote, entailment)
        if match.conflicts or match.is_denied_by_model:
            span = match.rival.of if match.rival else lacking
            return Verification(score, "contradicted", span, match.quote, entailment)
        return Verification(score, "not_found", lacking, match.quote, entailment)


def rule_verifier(judge: Judge, plan: Plan, fusion: Fusion, _: Reference) -> Verifier:
    """Choose the word rules as the verifier of a request that has a context."""
    return RuleVerifier(judge, plan, fusion)


def context_signals(match: ClaimMatch) -> Signals:
    """Return what the rule verifier weighs of a claim's match in the context."""
    signals = {
        "context.disagreement": 1 - match.by_words.entailment,
        "context.absent": match.absent,
        "context.scattered": match.scattered,
        "context.missing": math.log1p(len(match.missing)),
        "context.stray_numbers": math.log1p(match.stray_numbers),
        "context.conflict": match.conflict**2,
    }
    if match.by_model:
        signals["context.judged_disagreement"] = 1 - match.by_model.entailment
        # New words are mere rewording as far as the model finds the claim entailed.
        signals["context.judged_absent"] = (1 - match.by_model.entailment) * match.absent
        signals["context.judged_denial"] = match.by_model.contradiction * (1 - match.scattered)
    return signals
