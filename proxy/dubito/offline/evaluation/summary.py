"""From outcomes to figures. All of it is pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from dubito.offline.evaluation import metrics
from dubito.offline.evaluation.claims import OVERLOOKED, labelled_claims
from dubito.offline.evaluation.outcomes import Outcome
from dubito.offline.evaluation.record import Record
from dubito.offline.evaluation.results import Detection, Measured, ProfileResult
from dubito.policy.plan import Plan

_CURVE_POINTS = 50


class Run(Struct, frozen=True):
    plan: Plan
    outcomes: Sequence[Outcome]
    """One for each record."""


def detection(
    scores: Sequence[float | None], is_wrong: Sequence[bool], groups: Sequence[int] | None = None
) -> Detection:
    counts = Detection(count=len(scores), wrong=sum(is_wrong), unscored=scores.count(None))
    if not metrics.has_both_classes(is_wrong) or set(scores) <= {None, OVERLOOKED}:
        return counts
    ranked, labels = _ranked(scores), np.array(is_wrong)
    is_scored = ranked < np.inf
    scored_only = ranked[is_scored], labels[is_scored]
    return replace(
        counts,
        auroc=metrics.auroc(ranked, labels),
        auroc_interval=metrics.bootstrap_interval(ranked, labels, groups=groups),
        auc_pr=metrics.average_precision(ranked, labels),
        prr=metrics.prediction_rejection_ratio(ranked, labels),
        auroc_scored_only=metrics.auroc(*scored_only) if metrics.has_both_classes(scored_only[1]) else None,
    )


def profile_result(records: Sequence[Record], run: Run) -> ProfileResult:
    scores = [outcome.score for outcome in run.outcomes]
    measured = _measured(run.plan.profile, "score", scores, records, run)
    curve = []
    if measured.answers.auroc is not None:
        accuracy = metrics.retained_accuracy(_ranked(scores), _is_wrong(records))
        curve = [float(accuracy[len(scores) * step // _CURVE_POINTS]) for step in range(_CURVE_POINTS)]
    return ProfileResult(
        **asdict(measured),
        judges=_tally(outcome.judge for outcome in run.outcomes if outcome.judge),
        claims=_claim_detection(records, run),
        accuracy_after_rejection=curve,
    )


def signal_results(records: Sequence[Record], runs: Sequence[Run]) -> list[Measured]:
    """Best first. Each has the richest run's values, at the cost of the first run that gave them."""
    results = []
    for name in dict.fromkeys(name for run in runs for name in run.plan.signals):
        having = [run for run in runs if name in run.plan.signals]
        values = [[outcome.signals.get(name) for outcome in run.outcomes] for run in having]
        is_absent = all(value is None for value in values[-1])
        run = having[-1 if is_absent else values.index(values[-1])]
        results.append(_measured(name, name, values[-1], records, run))
    return sorted(results, key=lambda result: (result.answers.auroc is None, -(result.answers.auroc or 0)))


def _measured(
    name: str, skipped_as: str, scores: Sequence[float | None], records: Sequence[Record], run: Run
) -> Measured:
    reasons = (
        outcome.skipped.get(skipped_as) or outcome.skipped.get("score")
        for score, outcome in zip(scores, run.outcomes, strict=True)
        if score is None
    )
    return Measured(
        name=name,
        profile=run.plan.profile,
        answers=detection(scores, _is_wrong(records)),
        unscored_reasons=_tally(why.message if why else "no reason was given" for why in reasons),
        samples_per_answer=fmean(outcome.samples for outcome in run.outcomes),
        seconds_per_answer=fmean(outcome.seconds for outcome in run.outcomes),
    )


def _claim_detection(records: Sequence[Record], run: Run) -> Detection | None:
    claims = [
        (score, is_wrong, number)
        for number, (record, outcome) in enumerate(zip(records, run.outcomes, strict=True))
        for score, is_wrong in labelled_claims(record, outcome.claims)
    ]
    return detection(*zip(*claims, strict=True)) if claims else None


def _ranked(scores: Sequence[float | None]) -> metrics.Floats:
    """What was not checked gives no comfort, so it ties for the most doubtful."""
    return np.array([np.inf if score is None else score for score in scores])


def _is_wrong(records: Sequence[Record]) -> list[bool]:
    return [not record.correct for record in records]


def _tally(items: Iterable[str]) -> dict[str, int]:
    return dict(Counter(items).most_common())
