"""Ask a model about the findings that words leave in doubt."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from dubito.core.finding import Finding
from dubito.core.judging import Judge, Pair, Relation
from dubito.core.offload import offload
from dubito.core.support import Findings
from dubito.judge.lexical import LexicalJudge
from dubito.policy.plan import Plan

# About a second of the default model on two cores, for each of the samples and the context.
PAIR_BUDGET = 40
_SETTLED = 0.9
_CHARACTERS_PER_CLAIM = 500


async def with_verdicts(claims: Findings, judge: Judge, plan: Plan) -> Findings:
    """`thorough` has every claim judged, and other profiles the least supported, within a budget."""
    if judge.name == LexicalJudge.name:
        return claims
    size = len(claims) * _CHARACTERS_PER_CLAIM
    asks_all = plan.profile == "thorough"
    chosen = await offload(
        size, lambda: dict(enumerate(map(_pairs, claims))) if asks_all else _neediest(claims)
    )
    pairs = await offload(size, lambda: list(dict.fromkeys(p for wanted in chosen.values() for p in wanted)))
    relations = await judge.compare(pairs) if pairs else []
    return await offload(size, lambda: _judged(claims, chosen, dict(zip(pairs, relations, strict=True))))


def _pairs(findings: Sequence[Finding]) -> list[Pair]:
    return [finding.pair for finding in findings if finding.pair]


def _neediest(claims: Findings) -> dict[int, list[Pair]]:
    support = {at: fmean(f.by_words.entailment for f in found) for at, found in enumerate(claims) if found}
    chosen, left = {}, PAIR_BUDGET
    for at in sorted(support, key=support.__getitem__):
        pairs = _pairs([finding for finding in claims[at] if not _is_settled(finding)])
        if 0 < len(set(pairs)) <= left:
            chosen[at] = pairs
            left -= len(set(pairs))
    return chosen


def _is_settled(finding: Finding) -> bool:
    return max(finding.by_words.entailment, finding.conflict) >= _SETTLED


def _judged(claims: Findings, chosen: dict[int, list[Pair]], verdicts: dict[Pair, Relation]) -> Findings:
    """Within a judged claim, the words' verdict stands in where the model was not needed."""
    return tuple(
        tuple(replace(f, by_model=verdicts.get(f.pair, f.by_words) if f.pair else f.by_words) for f in found)
        if chosen.get(at)
        else found
        for at, found in enumerate(claims)
    )
