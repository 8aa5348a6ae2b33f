"""The signals from which the score of a short answer is fused."""

import math
from collections.abc import Iterable
from itertools import combinations
from statistics import fmean

from dubito.core.errors import Unavailable
from dubito.core.evidence import Agreement, ClaimKeyWords, ComparedTexts, Overlaps


def key_nll(claims: ClaimKeyWords) -> float:
    """The NLL of the names and numbers in the claim where it is highest."""
    if not claims.items:
        raise Unavailable("no_claims", "the answer has no claims")
    if None in claims.items:
        raise Unavailable("partial_logprobs", "some of the answer's key words have no logprobs")
    return max(key_words.nll for key_words in claims.items if key_words)


def key_doubt(claims: ClaimKeyWords, texts: ComparedTexts | None) -> float:
    """One minus the probability of those words. It is bounded, so odd wording cannot outweigh the samples."""
    if texts and texts.conclusion:
        raise Unavailable("worked_reasoning", "steps can be put in many ways, and only their result counts")
    return -math.expm1(-key_nll(claims))


def disagreement(agreement: Agreement) -> float:
    """The share of samples that do not entail the answer, each counted by degree."""
    return 1 - fmean(relation.entailment for relation in agreement.on_answer)


def dissent(agreement: Agreement, overlaps: Overlaps) -> float:
    """Like `disagreement`, but a sample that only says less than the answer does not count against it.

    The words tell which samples those are, unless the judge finds that they contradict it.
    """
    rows = overlaps.rows
    return 1 - fmean(
        max(
            judged.entailment,
            max(rows[0][at].entailment, rows[at][0].entailment) * (1 - judged.contradiction),
        )
        for at, judged in enumerate(agreement.on_answer, 1)
    )


def word_disagreement(overlaps: Overlaps) -> float:
    """How little the samples' words overlap with the answer's, whichever judge is in use."""
    return _unshared(overlaps, ((0, at) for at in range(1, len(overlaps.rows))))


def word_dispersion(overlaps: Overlaps, texts: ComparedTexts) -> float:
    """How little the samples' words overlap with each other's."""
    if texts.conclusion:
        # Slips scatter and right results coincide, so samples that agree on another result are no comfort.
        raise Unavailable("worked_reasoning", "only agreement with the answer's own result counts")
    if len(overlaps.rows) < 3:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return _unshared(overlaps, combinations(range(1, len(overlaps.rows)), 2))


def _unshared(overlaps: Overlaps, pairs: Iterable[tuple[int, int]]) -> float:
    """The better direction counts: to say the same and more is not to disagree."""
    rows = overlaps.rows
    return 1 - fmean(max(rows[a][b].entailment, rows[b][a].entailment) for a, b in pairs)
