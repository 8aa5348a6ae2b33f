"""An evaluation from start to end: answer, grade and score, then the figures and their caveats."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from dubito.core.errors import SetupError
from dubito.offline import metrics
from dubito.offline.evaluation.results import (
    AnswerResult,
    Detection,
    Evaluation,
    ProfileResult,
    SignalResult,
    WitnessResult,
)
from dubito.offline.labelling import FileJob, Resources, answer_and_grade, score_rows
from dubito.offline.outcomes import FAULTS, OVERLOOKED, Outcome, labelled_claims
from dubito.offline.records import Record
from dubito.offline.witnesses import recorded_witnesses
from dubito.policy.plan import Plan


class ProfileRun(Struct, frozen=True):
    plan: Plan
    outcomes: Sequence[Outcome]
    """One for each record."""


async def evaluate(job: FileJob, records: Sequence[Record], resources: Resources) -> Evaluation:
    """Measure how well each of the job's plans, and each signal, detects the wrong answers."""
    records, notes = await answer_and_grade(job, records, resources)
    _require_both_classes(records, notes)
    runs = []
    for plan in job.plans:
        outcomes, scorer = await score_rows(job, records, plan, resources)
        runs.append(ProfileRun(plan, outcomes))
    witnesses = await _each_witness(job, records, resources)
    return Evaluation(
        witnesses=witnesses,
        answer_cost=_mean([outcome.answer_cost for outcome in runs[0].outcomes]),
        file=job.file.name,
        models=sorted({record.model for record in records if record.model}),
        count=len(records),
        wrong=sum(not record.correct for record in records),
        labels=dict(Counter(record.graded_by for record in records).most_common()),
        grader=job.grading_model,
        context=any(run.plan.has_strict_context for run in runs),
        scorer=scorer,
        profiles=[profile_result(records, run) for run in runs],
        signals=signal_results(records, runs),
        notes=[*notes, *resources.notes, *caveats(records, runs)],
        answers=[
            AnswerResult(
                record.id,
                bool(record.correct),
                record.graded_by,
                {run.plan.profile: run.outcomes[index].score for run in runs},
            )
            for index, record in enumerate(records)
        ],
    )


async def _each_witness(job: FileJob, records: Sequence[Record], resources: Resources) -> list[WitnessResult]:
    """Measure the cheapest profile that has witnesses without any, and then with each alone."""
    plan = next((plan for plan in job.plans if plan.witnesses), None)
    if plan is None or not metrics.has_both_classes(is_wrong := np.array(_is_wrong(records))):
        return []
    results, alone = [], None
    for name in (None, *(name for name in plan.witnesses if name in recorded_witnesses(records))):
        outcomes, _ = await score_rows(job, records, plan.with_witnesses([name] if name else ()), resources)
        scores = [outcome.score for outcome in outcomes]
        alone = _ranked(scores) if alone is None else alone
        flagged = np.array([score is not None and score >= plan.threshold for score in scores])
        results.append(
            WitnessResult(
                model=name,
                profile=plan.profile,
                answers=detection(scores, _is_wrong(records)),
                gain_interval=metrics.gain_interval(_ranked(scores), alone, is_wrong) if name else None,
                wrong_flagged=float(flagged[is_wrong].mean()),
                right_flagged=float(flagged[~is_wrong].mean()),
                samples_per_answer=fmean(outcome.samples for outcome in outcomes),
                cost_per_answer=_mean([outcome.cost for outcome in outcomes]),
            )
        )
    return results


def _require_both_classes(records: Sequence[Record], notes: Sequence[str]) -> None:
    """Long answers may all be wrong somewhere, and their claims still be worth measuring."""
    claim_labels = {claim.correct for record in records for claim in record.claims or ()}
    has_mixed_claims = len(claim_labels) > 1 or any(record.unsupported for record in records)
    if len({record.correct for record in records}) == 1 and not has_mixed_claims:
        kind, fix = ("right", "Add harder questions") if records[0].correct else ("wrong", "Check the labels")
        problem = (
            f"Every answer ({len(records):,}) is {kind}, and detection is measured on right and wrong ones."
        )
        raise SetupError(" ".join([problem, f"{fix}, or use more rows.", *notes]))


_CURVE_POINTS = 50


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


def profile_result(records: Sequence[Record], run: ProfileRun) -> ProfileResult:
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


def signal_results(records: Sequence[Record], runs: Sequence[ProfileRun]) -> list[SignalResult]:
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
    name: str, skipped_as: str, scores: Sequence[float | None], records: Sequence[Record], run: ProfileRun
) -> SignalResult:
    reasons = (
        outcome.skipped.get(skipped_as) or outcome.skipped.get("score")
        for score, outcome in zip(scores, run.outcomes, strict=True)
        if score is None
    )
    return SignalResult(
        name=name,
        profile=run.plan.profile,
        answers=detection(scores, _is_wrong(records)),
        unscored_reasons=_tally(why.message if why else "no reason was given" for why in reasons),
        samples_per_answer=fmean(outcome.samples for outcome in run.outcomes),
        seconds_per_answer=fmean(outcome.seconds for outcome in run.outcomes),
        cost_per_answer=_mean([outcome.cost for outcome in run.outcomes]),
    )


def _claim_detection(records: Sequence[Record], run: ProfileRun) -> Detection | None:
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


def _mean(costs: Sequence[float | None]) -> float | None:
    return None if None in costs else fmean(cost or 0 for cost in costs)


def _tally(items: Iterable[str]) -> dict[str, int]:
    return dict(Counter(items).most_common())


# With fewer in either class, AUROC's interval is wider than the differences between most signals.
_FEW = 30


def caveats(records: Sequence[Record], runs: Sequence[ProfileRun]) -> Iterator[str]:
    wrong = sum(not record.correct for record in records)
    fewest, kind = min((wrong, "wrong"), (len(records) - wrong, "right"))
    if not fewest:
        yield f"No answer is {kind} as a whole, so only claims are measured."
    elif fewest < _FEW:
        yield f"Few answers are {kind} ({fewest}), so the figures and their intervals are rough."
    if any(record.unsupported is not None for record in records) and not any(
        run.plan.context for run in runs
    ):
        yield "The file marks what its context does not support. Give --context to check answers against it."
    for run in runs:
        for caveat in _shortfalls(records, run):
            yield f"{run.plan.profile}: {caveat}."


def _shortfalls(records: Sequence[Record], run: ProfileRun) -> Iterator[str]:
    wanted = run.plan.max_samples
    if short := [len(record.samples) for record in records if len(record.samples) < wanted]:
        have = f"{min(short)} to {max(short)}" if min(short) < max(short) else f"{short[0] or 'none'}"
        yield f"it wants up to {wanted} samples, and used what there is: {have} for {len(short):,} answers"
    for name in run.plan.witnesses:
        if absent := sum(not one.witnesses.get(name) and one.model != name for one in records):
            yield f"the witness {name} has no answer for {absent:,} answers"
    losses = {"judge": "the judge fell back to lexical", "second_opinion": "the second opinion was not had"}
    for name, loss in losses.items():
        reasons = Counter(o.skipped[name].message for o in run.outcomes if name in o.skipped)
        for why, count in reasons.most_common():
            yield f"{loss} on {count:,} of {len(run.outcomes):,} answers: {why}"
    judges = Counter(o.judge for o in run.outcomes if o.judge and o.claims and "judge" not in o.skipped)
    if len(judges) > 1:
        shares = ", ".join(f"{name} {count:,}" for name, count in judges.most_common())
        yield f"the figures mix judges, chosen by each answer's language: {shares}"
    faults = Counter[str]()
    for skipped in (outcome.skipped.items() for outcome in run.outcomes):
        faults.update({why.message for name, why in skipped if why.code in FAULTS and name not in losses})
    for why, count in faults.most_common():
        yield f"on {count:,} of {len(run.outcomes):,} answers, {why}"
