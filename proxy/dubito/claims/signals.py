"""The signals from which scorer 1 fuses a claim's score."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, TypeVar

from dubito.claims.matching import ClaimMatch, closest
from dubito.claims.samples import ClaimSupport
from dubito.core.evidence import ClaimKeyWords, Claims, KeyWords
from dubito.core.generation import Generation, Span
from dubito.core.judging import Relation
from dubito.core.signals import ClaimSignal

E = TypeVar("E", bound=Callable[..., ClaimSignal])

ESTIMATORS: dict[str, Callable[..., Any]] = {}
KEY_DOUBT = "claim.key_doubt"

# A power that keeps a signal near 0 until support is all but gone. Rewording alone takes much of it away.
_STEEP = 4
_LEAST_PROBABILITY = 1e-3


def _signal(estimator: E) -> E:
    """List an estimator under the name by which weights refer to it."""
    ESTIMATORS[f"claim.{estimator.__name__}"] = estimator
    return estimator


@_signal
def disagreement(support: ClaimSupport) -> ClaimSignal:
    """How far the samples' words fail to entail the claim."""
    return _each(support, _disagreement)


@_signal
def unsupported(support: ClaimSupport) -> ClaimSignal:
    """The same, but high only where next to no support is left."""
    return _each(support, lambda matches: _disagreement(matches) ** _STEEP)


@_signal
def surroundings(support: ClaimSupport) -> ClaimSignal:
    """How unsupported all claims are. A model that invents one claim is often inventing the rest."""
    shares = [_disagreement(matches) for matches in support.items if matches]
    overall = fmean(shares) ** _STEEP if shares else 0.0
    return _each(support, lambda _: overall)


@_signal
def absent(support: ClaimSupport) -> ClaimSignal:
    """The mean share of the claim's terms that a sample has nowhere."""
    return _each(support, lambda matches: sum(match.absent for match in matches) / len(matches))


@_signal
def missing(support: ClaimSupport) -> ClaimSignal:
    """The squared share of samples that lack the claim's least repeated name or number."""

    def share(matches: Sequence[ClaimMatch]) -> float:
        counts = Counter(span for match in matches for span in match.missing)
        return (max(counts.values(), default=0) / len(matches)) ** 2

    return _each(support, share)


@_signal
def conflict(support: ClaimSupport) -> ClaimSignal:
    """How surely the samples say the same with another value or a negation."""
    return _each(support, lambda matches: sum(match.conflict for match in matches) / len(matches))


@_signal
def judged_unsupported(support: ClaimSupport) -> ClaimSignal:
    """`unsupported`, less as far as the judge finds the claim entailed: other words are mere rewording."""

    def doubt(matches: Sequence[ClaimMatch]) -> float | None:
        best = max((verdict.entailment for verdict in _verdicts(matches)), default=None)
        return None if best is None else (1 - best) * _disagreement(matches) ** _STEEP

    return _each(support, doubt)


@_signal
def judged_odds(support: ClaimSupport) -> ClaimSignal:
    """The judge's log odds of contradiction against entailment, from -1 to 1. They rank neutral ones too."""

    def odds(verdict: Relation) -> float:
        ratio = (verdict.contradiction + _LEAST_PROBABILITY) / (verdict.entailment + _LEAST_PROBABILITY)
        return math.log(ratio) / -math.log(_LEAST_PROBABILITY)

    return _each(support, lambda matches: fmean(map(odds, found)) if (found := _verdicts(matches)) else None)


@_signal
def key_doubt(answer: Generation, claims: Claims, key_words: ClaimKeyWords) -> ClaimSignal:
    """One minus the probability of the claim's key words. It is bounded, so it cannot outweigh samples."""

    def doubt(claim: Span, words: KeyWords) -> float:
        text, nll, weakest = answer.text, words.nll, words.weakest
        is_name = text[weakest.start].isupper() and weakest.start > claim.start
        if not is_name and not any(map(str.isdigit, weakest.of(text))):
            # It is the least likely of n words, whose NLL grows like ln n even if nothing is in doubt.
            nll = max(0.0, nll - math.log(len(claim.of(text).split())))
        return -math.expm1(-nll)

    pairs = zip(claims.spans, key_words.items, strict=True)
    return ClaimSignal([doubt(claim, words) if words else None for claim, words in pairs])


def _each(support: ClaimSupport, measure: Callable[[Sequence[ClaimMatch]], float | None]) -> ClaimSignal:
    return ClaimSignal([measure(matches) if matches else None for matches in support.items])


def _disagreement(matches: Sequence[ClaimMatch]) -> float:
    return 1 - sum(match.by_words.entailment for match in matches) / len(matches)


def _verdicts(matches: Sequence[ClaimMatch]) -> list[Relation]:
    return [match.by_model for match in closest(matches) if match.by_model]
