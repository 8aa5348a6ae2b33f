"""Ask a model judge about the matches that words leave in doubt."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from dubito.claims.matching import ClaimMatch, ClaimMatches, closest
from dubito.core.judging import Judge, Pair, Relation
from dubito.judge.lexical import LexicalJudge
from dubito.judge.llm import LlmJudge
from dubito.policy.plan import Plan
from dubito.workers.offload import offload

# About a second of the default model on two cores, for each of the samples and the context.
PAIR_BUDGET = 40
_SETTLED = 0.9
_CHARACTERS_PER_CLAIM = 500


async def with_verdicts(
    claims: ClaimMatches, judge: Judge, plan: Plan, every_sample: bool = False
) -> ClaimMatches:
    """Add the judge's verdicts: under `thorough` for every claim, and else for the least supported few."""
    if judge.name == LexicalJudge.name:
        return claims
    size, is_chat_model = len(claims) * _CHARACTERS_PER_CLAIM, judge.name == LlmJudge.name

    def choose() -> dict[int, list[Pair]]:
        asks_all = plan.profile == "thorough"
        scored = claims if is_chat_model else [closest(found) for found in claims]
        chosen = range(len(claims)) if asks_all else _within_budget(claims, scored)
        return {at: _pairs((claims if every_sample else scored)[at], asks_all) for at in chosen}

    chosen = await offload(size, choose)
    pairs = await offload(size, lambda: list(dict.fromkeys(p for wanted in chosen.values() for p in wanted)))
    verdicts = dict(zip(pairs, await judge.compare(pairs) if pairs else [], strict=True))
    return await offload(
        size,
        lambda: tuple(
            tuple(_judged(f, chosen[at], verdicts, is_chat_model) for f in found) if chosen.get(at) else found
            for at, found in enumerate(claims)
        ),
    )


def _pairs(matches: Sequence[ClaimMatch], settled_too: bool = False) -> list[Pair]:
    return [f.pair for f in matches if f.pair and (settled_too or not _is_settled(f))]


def _within_budget(claims: ClaimMatches, scored: Sequence[Sequence[ClaimMatch]]) -> list[int]:
    support = {at: fmean(f.by_words.entailment for f in found) for at, found in enumerate(claims) if found}
    chosen, left = [], PAIR_BUDGET
    for at in sorted(support, key=support.__getitem__):
        if 0 < (count := len(set(_pairs(scored[at])))) <= left:
            chosen.append(at)
            left -= count
    return chosen


def _is_settled(match: ClaimMatch) -> bool:
    return max(match.by_words.entailment, match.conflict) >= _SETTLED


def _judged(
    match: ClaimMatch, asked: list[Pair], verdicts: dict[Pair, Relation], is_trusted: bool
) -> ClaimMatch:
    """Within a judged claim, the words' verdict stands in where the model was not asked."""
    if match.pair is None or match.pair not in asked:
        return replace(match, by_model=match.by_words)
    verdict = verdicts[match.pair]
    # The NLI model finds contradictions too readily for its word alone to count as a dispute.
    conflict = verdict.contradiction if is_trusted and verdict.contradicts else 0.0
    return replace(match, by_model=verdict, conflict=max(match.conflict, conflict))
