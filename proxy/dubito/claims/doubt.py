"""What the model's own tokens and samples say of each claim, before any context is read."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median, median_high
from typing import cast

from msgspec import Struct

from dubito.calibration.fusion import Fusion
from dubito.claims import reasons
from dubito.claims.dissent import DISPUTE, SILENCE, inputs_of
from dubito.claims.matching import SUREST, ClaimMatch, disputed
from dubito.claims.reasons import Reason
from dubito.claims.samples import ClaimSupport
from dubito.claims.signals import KEY_DOUBT
from dubito.claims.triage import FactualSteps
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.checkpoints import checkpoint
from dubito.core.evidence import (
    Agreement,
    Backing,
    ClaimKeyWords,
    Claims,
    ClaimTokens,
    ComparedTexts,
    Evidence,
    KeyWords,
    Samples,
    TokenDoubt,
)
from dubito.core.generation import Prompt
from dubito.core.judging import Relation
from dubito.core.signals import Signals, SignalTable
from dubito.policy.plan import Plan
from dubito.text.question import read_question
from dubito.text.terms import keys_of

_LIKELY = 0.5
_BELOW = 0.2
_BARE_WORDS, _FEW_TERMS = 6, 2
# In characters: a name or a phrase, and about two sentences.
_BARE, _BRIEF = 50, 250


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
    """Yield the doubt on each claim, as scorer 2 does."""
    claims, kinds, facts = evidence.find(Claims), evidence.find(ClaimKinds), evidence.find(FactualSteps)
    if claims is None or kinds is None:
        yield from [Doubt(None)] * len(table.claims)
        return
    tokens, support = evidence.find(ClaimTokens), evidence.find(ClaimSupport)
    texts, backing = evidence.find(ComparedTexts), evidence.find(Backing)
    conclusion, direct = texts.conclusion if texts and claims.kind == "factual" else None, None
    if conclusion:
        direct = max((at for at, span in enumerate(claims.spans) if span.start < conclusion.end), default=0)
    elif claims.kind == "factual" and claims.spans:
        direct, whole = _direct_answer(claims.spans[0].of(text), kinds, evidence, whole)
    for at, (span, row) in enumerate(zip(claims.spans, table.claims, strict=True)):
        checkpoint()
        matches, token = support.items[at] if support else (), tokens.items[at] if tokens else None
        dispute, silence = (_fused(group, row, fusion, judge, len(matches)) for group in (DISPUTE, SILENCE))
        dispute = max(dispute, _denied(matches, kinds))
        is_disputed = dispute >= _LIKELY
        if at == direct:
            # A sentence may give the answer that the samples give, and add a figure that they dispute.
            score = max(whole, dispute) if whole is not None and is_disputed and not conclusion else whole
            why = partial(reasons.against_answer, text, matches if is_disputed else (), backing, token)
            yield Doubt(score, dispute, why, is_whole_answer=True)
        elif conclusion and not (facts and span in facts.spans):
            yield Doubt(None, is_step=True)
        elif matches:
            why = partial(reasons.against_claim, text, matches, is_disputed or dispute >= silence)
            yield Doubt(max(dispute, silence), dispute, why)
        elif token:
            yield Doubt(_by_tokens(token, kinds, at), 0.0, partial(reasons.against_tokens, text, token))
        else:
            yield Doubt(None)


def _direct_answer(
    first: str, kinds: ClaimKinds, evidence: Evidence, whole: float | None
) -> tuple[int | None, float | None]:
    """Return 0 if the first claim is the request's one short answer, and the score that it then takes.

    The samples' length shows whether there is such an answer, so the answer's later text need not be read.
    """
    if cast("Plan", evidence[Plan]).labels:
        return 0, whole
    asked, samples, backing = kinds.request, evidence.find(Samples), evidence.find(Backing)
    question = cast("Prompt", evidence[Prompt]).question
    added = set(keys_of(first)) - read_question(question).given
    is_terse = len(added) <= _FEW_TERMS or len(first.split()) <= _BARE_WORDS
    is_pointed = asked.question >= _LIKELY and kinds.weight_of(0) >= _LIKELY
    length = median(len(sample.text) for sample in samples.items) if samples else 0
    if length > _BARE and asked.account >= _LIKELY and not question.rstrip().endswith(("?", "？")):
        return None, None  # An account may open with any of its facts.
    if whole and backing and length > _BARE and median_high(backing.degrees) >= _LIKELY:
        # Where half of the samples' sentences back it, the rest most likely only word it otherwise.
        whole = min(whole, _LIKELY - (1 - whole) * _BELOW)
    if is_terse and (length <= _BRIEF or (is_pointed and len(added) <= _FEW_TERMS)):
        # To "Name a fruit", each sample may rightly give another.
        return 0, whole and whole * min(1, (1 - asked.open - asked.fiction) / _LIKELY)
    is_direct = length <= _BRIEF and (kinds.closed >= _LIKELY if samples else is_pointed)
    return 0 if is_direct else None, whole


def _fused(group: str, row: Signals, fusion: Fusion, judge: str, samples: int) -> float:
    return (fusion.score("claim", inputs_of(group, row), judge, samples) or 0.0) if samples else 0.0


def _denied(matches: Sequence[ClaimMatch], kinds: ClaimKinds) -> float:
    """The share of samples that plainly deny a claim. Another word does so only if one alone is right."""
    plain = (m.conflict * (kinds.closed if m.rival else 1) for m in matches if m.denies and m.conflicts)
    return SUREST * sum(plain) / len(matches) if matches else 0.0


def _by_tokens(token: TokenDoubt, kinds: ClaimKinds, at: int) -> float:
    """The chance of another fact, as far as only one would do. Each further claim needs more of it."""
    return SUREST * kinds.weight_of(at) * math.pow(-math.expm1(-token.nll), 1 + math.log1p(at))


def by_wording(
    text: str, evidence: Evidence, table: SignalTable, fusion: Fusion, judge: str, whole: float | None
) -> Iterator[Doubt]:
    """Yield the doubt on each claim, as scorer 1 does."""
    claims, facts = evidence.find(Claims), evidence.find(FactualSteps)
    tokens, support = evidence.find(ClaimKeyWords), evidence.find(ClaimSupport)
    texts, agreement = evidence.find(ComparedTexts), evidence.find(Agreement)
    spans = claims.spans if claims else ()
    key_words = tokens.items if tokens else (None,) * len(spans)
    matches = support.items if support else ((),) * len(spans)
    holder = None
    if claims and claims.kind == "factual" and (len(spans) == 1 or (texts and texts.conclusion)):
        end = texts.conclusion.end if texts and texts.conclusion else len(text)
        holder = max((at for at, span in enumerate(spans) if span.start < end), default=0)
    for at, (span, row, words, found) in enumerate(zip(spans, table.claims, key_words, matches, strict=True)):
        checkpoint()
        why = partial(_reasons, text, words, found)
        if at == holder:
            yield Doubt(whole, disputed(found), partial(why, agreement.on_answer if agreement else ()), True)
        elif holder is not None and not (facts and span in facts.spans):
            yield Doubt(None, is_step=True)
        else:
            relations = [match.relation for match in found]
            yield Doubt(_own_score(row, found, fusion, judge), disputed(found), partial(why, relations))


def _own_score(row: Signals, matches: Sequence[ClaimMatch], fusion: Fusion, judge: str) -> float | None:
    """Tokens can only add doubt. Deep in a passage they are sure of whatever its start committed them to."""
    if not matches:
        return fusion.score("claim", row, judge, 0)
    by_samples = {name: value for name, value in row.items() if name != KEY_DOUBT}
    scores = (fusion.score("claim", signals, judge, len(matches)) for signals in (by_samples, row))
    known = [score for score in scores if score is not None]
    return max(*known, disputed(matches)) if known else None


def _reasons(
    text: str, words: KeyWords | None, matches: Sequence[ClaimMatch], relations: Sequence[Relation]
) -> list[Reason | None]:
    return [
        reasons.from_samples(text, matches, relations),
        reasons.from_tokens(text, words, is_only_evidence=not relations),
    ]
