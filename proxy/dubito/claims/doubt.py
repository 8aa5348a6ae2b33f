"""What the model's own tokens and samples say of each claim, before any context is read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims import reasons
from dubito.claims.dissent import DISPUTE, SILENCE, inputs_of
from dubito.claims.matching import SUREST, ClaimMatch
from dubito.claims.opening import Opening
from dubito.claims.reasons import Reason
from dubito.claims.samples import ClaimSupport
from dubito.claims.triage import FactualSteps
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.checkpoints import checkpoint
from dubito.core.evidence import (
    Backing,
    Claims,
    ClaimTokens,
    ComparedTexts,
    Context,
    Evidence,
    Samples,
    TokenDoubt,
)
from dubito.core.generation import Prompt
from dubito.core.signals import Signals, SignalTable
from dubito.policy.plan import Plan

_DISPUTED = 0.5
_BY_A_WORD = 0.75
# Where samples are long, that they open otherwise only ranks an answer, and draws no more of them.
_RANKING = 0.34


class Doubt(Struct, frozen=True):
    """The evidence of tokens and samples against one claim."""

    score: float | None
    dispute: float = 0.0
    """The part of it that still counts if the context supports the claim."""
    reasons: Callable[[], list[Reason | None]] = list
    is_whole_answer: bool = False
    """It is the direct answer, or a conclusion, and has the score of the answer as a whole."""
    is_step: bool = False


DoubtReader = Callable[[str, Evidence, SignalTable, Fusion, str, float | None], Iterator[Doubt]]


def by_facts(
    text: str, evidence: Evidence, table: SignalTable, fusion: Fusion, judge: str, whole: float | None
) -> Iterator[Doubt]:
    """Yield the doubt on each claim, as scorer 2 does. `whole` is the score of the direct answer."""
    claims, kinds = evidence.find(Claims), evidence.find(ClaimKinds)
    if claims is None or kinds is None:
        yield from [Doubt(None)] * len(table.claims)
        return
    tokens, support, texts = (
        evidence.find(ClaimTokens),
        evidence.find(ClaimSupport),
        evidence.find(ComparedTexts),
    )
    facts, backing = evidence.find(FactualSteps), evidence.find(Backing)
    conclusion = texts.conclusion if texts and claims.kind == "factual" else None
    last = max(
        (at for at, span in enumerate(claims.spans) if conclusion and span.start < conclusion.end), default=0
    )
    for at, (span, row) in enumerate(zip(claims.spans, table.claims, strict=True)):
        checkpoint()
        matches, token = support.items[at] if support else (), tokens.items[at] if tokens else None
        doubt = _by_samples(text, row, matches, kinds, fusion, judge) or _by_tokens(text, token, kinds, at)
        as_answer = partial(
            reasons.against_answer, text, matches if doubt.dispute >= _DISPUTED else (), backing, token
        )
        if conclusion and at == last:
            doubt = Doubt(whole, doubt.dispute, as_answer, is_whole_answer=True)
        elif conclusion and not (facts and span in facts.spans):
            doubt = Doubt(None, is_step=True)
        elif at == 0 and not conclusion and claims.kind == "factual":
            samples, question = evidence.find(Samples), cast("Prompt", evidence[Prompt]).question
            opening = Opening(text, span, question, kinds, samples.items if samples else ())
            if cast("Plan", evidence[Plan]).labels:
                doubt = Doubt(whole, doubt.dispute, as_answer, is_whole_answer=True)
            elif opening.is_the_answer(has_sources=evidence.find(Context) is not None):
                score = None if whole is None else opening.score(whole, backing)
                doubt = _at_least(Doubt(score, doubt.dispute, as_answer, is_whole_answer=True), doubt.dispute)
            elif doubt.score is not None and whole is not None and samples:
                doubt = replace(doubt, score=max(doubt.score, _RANKING * kinds.closed * whole))
            if objection := opening.objection():
                doubt = _at_least(
                    replace(doubt, reasons=partial(list, [objection.reason])), SUREST * objection.share
                )
        yield doubt


def _at_least(doubt: Doubt, dispute: float) -> Doubt:
    """A sentence may give the answer that the samples give, and yet have something that they dispute."""
    if doubt.score is None or dispute < _DISPUTED:
        return doubt
    return replace(doubt, score=max(doubt.score, dispute), dispute=max(doubt.dispute, dispute))


def _by_samples(
    text: str, row: Signals, matches: Sequence[ClaimMatch], kinds: ClaimKinds, fusion: Fusion, judge: str
) -> Doubt | None:
    if not matches:
        return None
    dispute, silence = (
        fusion.score("claim", inputs_of(group, row), judge, len(matches)) or 0.0
        for group in (DISPUTE, SILENCE)
    )
    # Another plain word may be a synonym, and denies a claim only if one alone can be right.
    denials = (
        m.conflict * (_BY_A_WORD * kinds.closed if m.rival else 1)
        for m in matches
        if m.denies and m.conflicts
    )
    dispute = max(dispute, SUREST * sum(denials) / len(matches))
    why = partial(reasons.against_claim, text, matches, is_disputed=dispute >= min(silence, _DISPUTED))
    return Doubt(max(dispute, silence), dispute, why)


def _by_tokens(text: str, token: TokenDoubt | None, kinds: ClaimKinds, at: int) -> Doubt:
    """The chance of another fact, as far as only one would do. Each further claim needs more of it."""
    if token is None:
        return Doubt(None)
    score = SUREST * kinds.weight_of(at) * math.pow(-math.expm1(-token.nll), 1 + math.log1p(at))
    return Doubt(score, 0.0, partial(reasons.against_tokens, text, token))
