"""Scorer 2's signals on a claim: how the samples dispute it, and how they pass over it in silence.

Each group has a model of its own. No signal reads a later claim. To add one, write it here, and refit.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from statistics import fmean
from typing import TypeVar

from dubito.claims.conflicts import ValueMatch
from dubito.claims.matching import ClaimMatch, columns
from dubito.claims.samples import ClaimSupport
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.signals import ClaimSignal, Signals, Stage

E = TypeVar("E", bound=Callable[..., ClaimSignal])
Matches = Sequence[ClaimMatch]
Column = Sequence[ValueMatch]

ESTIMATORS: dict[str, Stage] = {}
DISPUTE, SILENCE = "dispute.", "silence."

# A power that keeps a signal near 0 until support is all but gone. Rewording alone takes much of it away.
_STEEP = 4
_FILLED = 0.6
_NAMED, _UNNAMED, _DIGRESSION = 0.6, 0.85, 0.4


def inputs_of(group: str, row: Signals) -> Signals:
    """Return what a group's model reads of a claim's signals. Silence counts as far as words were due."""
    weight = row.get("claim.expected", 0.0) if group == SILENCE else 1.0
    own = {name: weight * value for name, value in row.items() if name.startswith(group)}
    return own | {"claim.early": row["claim.early"]}


def _signal(group: str) -> Callable[[E], E]:
    def listed(estimator: E) -> E:
        ESTIMATORS[group + estimator.__name__] = estimator
        return estimator

    return listed


@_signal("claim.")
def early(kinds: ClaimKinds) -> ClaimSignal:
    """Minus the log of the claim's place. Any claim flags its answer, so each further one needs more."""
    return ClaimSignal([-math.log1p(at) for at in range(len(kinds.facts))])


@_signal("claim.")
def expected(support: ClaimSupport, kinds: ClaimKinds) -> ClaimSignal:
    """How far a sample should have said it too, from 0 to 1: a fact, in an account of particulars.

    Of one person or place there is only so much to say, and an explanation can be put in any number of ways.
    """
    specific = _so_far(support, lambda matches: any(value.is_firm for value in matches[0].values)).values
    # What an answer adds to a plain question is a digression, and each sample has its own.
    asked = kinds.request
    in_full = 1 - _DIGRESSION * asked.question / ((asked.question + asked.account) or 1)

    def weight(at: int, share: float) -> float:
        if _rivalry(support.items[at]) >= _FILLED:
            return kinds.weight_of(at)  # The samples do speak of it, each with another value.
        particular = min(1, _NAMED + share) if kinds.has_name else _UNNAMED * share**2
        return kinds.weight_of(at) * (in_full if at else 1) * particular

    return ClaimSignal([None if share is None else weight(at, share) for at, share in enumerate(specific)])


@_signal(DISPUTE)
def consensus(support: ClaimSupport) -> ClaimSignal:
    """The share of samples that put the same other value in a slot. Where any would do, they scatter."""
    return _of_disputed(support, _consensus)


@_signal(DISPUTE)
def common_rival(support: ClaimSupport) -> ClaimSignal:
    """How surely one sample fills the slot with a value that all of them have somewhere."""
    return _of_disputed(support, _common_rival)


@_signal(DISPUTE)
def lone_value(support: ClaimSupport) -> ClaimSignal:
    """The squared share of samples that have the disputed value nowhere."""
    return _of_disputed(support, _lone)


@_signal(DISPUTE)
def figure(support: ClaimSupport) -> ClaimSignal:
    """1 if the disputed value is a date or a number. A sentence has room for more names than figures."""
    return _of_disputed(support, _is_figure)


@_signal(SILENCE)
def rivalry(support: ClaimSupport) -> ClaimSignal:
    """The share of samples that fill the slot of one of the claim's values with any other."""
    return _each(support, _rivalry)


@_signal(SILENCE)
def missing_figure(support: ClaimSupport) -> ClaimSignal:
    """The squared share of samples that lack the claim's least repeated date or number."""
    return _each(support, lambda matches: _missing(matches, lambda value: value.sort != "name"))


@_signal(SILENCE)
def unsupported(support: ClaimSupport) -> ClaimSignal:
    """How far the samples fail to entail the claim. It is high only where next to no support is left."""
    return _each(support, _unsupported)


@_signal(SILENCE)
def absent(support: ClaimSupport) -> ClaimSignal:
    """The mean share of the claim's terms that a sample has nowhere."""
    return _each(support, lambda matches: _mean([match.absent for match in matches]))


@_signal(SILENCE)
def unsupported_so_far(support: ClaimSupport) -> ClaimSignal:
    """The mean of `unsupported` up to this claim. A model that has begun to invent tends to go on."""
    return _so_far(support, _unsupported)


@_signal(SILENCE)
def missing_so_far(support: ClaimSupport) -> ClaimSignal:
    """The same for each claim's least repeated name or figure, lists and examples aside."""
    return _so_far(support, lambda matches: _missing(matches, lambda value: not value.is_listed))


def most_disputed(matches: Matches) -> Column:
    """Return what the samples say on the value that they dispute most. It is empty if the claim has none."""
    return max(
        columns(matches), key=lambda one: _consensus(one) + _common_rival(one) + _lone(one), default=()
    )


def dispute_of(matches: Matches) -> Signals:
    """Return the signals of the group `DISPUTE` for one claim, by their bare names."""
    column = most_disputed(matches)
    measures = {
        "consensus": _consensus,
        "common_rival": _common_rival,
        "lone_value": _lone,
        "figure": _is_figure,
    }
    return {name: measure(column) if column else 0.0 for name, measure in measures.items()}


def _is_figure(column: Column) -> float:
    return float(column[0].sort != "name")


def _of_disputed(support: ClaimSupport, measure: Callable[[Column], float]) -> ClaimSignal:
    return _each(support, lambda matches: measure(column) if (column := most_disputed(matches)) else 0)


def _consensus(column: Column) -> float:
    votes = defaultdict[str, float](float)
    for value in column:
        for key in value.rival_keys:
            votes[key] += value.sureness
    return _share(max(votes.values(), default=0), len(column))


def _common_rival(column: Column) -> float:
    return max(math.sqrt(value.sureness) * value.repeated**3 for value in column)


def _lone(column: Column) -> float:
    return fmean(value.lacking for value in column) ** 2


def _rivalry(matches: Matches) -> float:
    return max((_mean([value.sureness for value in column]) for column in columns(matches)), default=0)


def _missing(matches: Matches, counts: Callable[[ValueMatch], bool]) -> float:
    chosen = (column for column in columns(matches) if column[0].is_firm and counts(column[0]))
    return max((_mean([value.lacking for value in column]) for column in chosen), default=0) ** 2


def _unsupported(matches: Matches) -> float:
    """Where a model judge finds the claim entailed, other words are mere rewording."""
    judged = max((match.by_model.entailment for match in matches if match.by_model), default=0)
    return (1 - judged) * (1 - fmean(match.by_words.entailment for match in matches)) ** _STEEP


def _each(support: ClaimSupport, measure: Callable[[Matches], float]) -> ClaimSignal:
    return ClaimSignal([measure(matches) if matches else None for matches in support.items])


def _so_far(support: ClaimSupport, measure: Callable[[Matches], float]) -> ClaimSignal:
    values = _each(support, measure).values
    totals = accumulate(value or 0 for value in values)
    counts = accumulate(value is not None for value in values)
    return ClaimSignal(
        [total / count if count else None for total, count in zip(totals, counts, strict=True)]
    )


def _mean(values: Sequence[float]) -> float:
    return _share(sum(values), len(values))


def _share(part: float, samples: int) -> float:
    """One sample of one says less than five of five."""
    return part / (samples + 0.5)
