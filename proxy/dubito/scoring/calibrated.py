"""What a calibration reads of a report, and what it changes: the score, the thresholds, a prediction set."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from msgspec import UNSET
from msgspec.structs import replace

from dubito.calibration.calibration import SHIPPED_SCORE
from dubito.core.errors import Skipped
from dubito.core.evidence import Context, Evidence, LabelChances, Tokens
from dubito.core.generation import ASSERT_NOTHING, Prompt
from dubito.core.judging import VERIFIER, Judge
from dubito.core.records import Case, Method, Observation, ScoredPart
from dubito.core.report import Claim, PredictionSet, Report
from dubito.core.signals import SignalTable
from dubito.policy.options import AUTO
from dubito.policy.plan import WHITE_BOX_SIGNALS, Plan
from dubito.scoring.engine import Engine, Judges
from dubito.scoring.report import has_faults, picked
from dubito.scoring.scorers import Scorer, digest

_SHORTFALLS = frozenset({"samples", "witnesses", "judge", "claims", "second_opinion"})
_OTHER_EVIDENCE = Skipped("mismatch", "the evidence is less than the calibration was made with")
_NO_SETS = Skipped("not_calibrated", "a prediction set needs a calibration made with --coverage and labels")

AllFlagged = Callable[[], Sequence[Claim]]
"""Gives the report's claims as if all were flagged, so each with its reason."""


def observe(
    report: Report,
    evidence: Evidence,
    table: SignalTable,
    engine: Engine,
    prompt: Prompt,
    plan: Plan,
    in_one_round: bool,
) -> Observation | None:
    """Return what a calibration reads of an uncalibrated report.

    None if a deadline, shedding, a budget or a fault changed the evidence, or if nothing was asserted.
    """
    chances = evidence.find(LabelChances)
    if report.skipped.keys() & _SHORTFALLS or has_faults(report.skipped, plan):
        return None
    if report.kind in ASSERT_NOTHING and not chances:
        return None
    # Logprobs alone may flag a field but never pass one, and a calibration must not either.
    is_checked = report.status == "complete" and (report.kind == "factual" or report.judge is not None)
    claims = (ScoredPart(c.score, c.start, c.end) for c in report.claims if c.score is not None)
    # A calibration must not come to rest on a white-box signal that nobody named, as those may be shed.
    rows = zip(report.claims, table.claims, strict=False)
    claim_signals = tuple(picked(row, plan.signals) for claim, row in rows if claim.score is not None)
    fields = (ScoredPart(field.score) for field in report.fields or () if field.score is not None)
    return Observation(
        method=method_of(plan, prompt.model, engine.scorer),
        case=Case(
            kind=report.kind,
            judge=_judges_of(report, evidence, engine.judges),
            has_logprobs=evidence.find(Tokens) is not None,
            has_labels=chances is not None,
            in_one_round=in_one_round,
            temperature=prompt.temperature,
            has_exact_labels=chances is not None and chances.are_exact,
            has_sources=plan.context == AUTO and evidence.find(Context) is not None,
        ),
        score=report.score if is_checked else None,
        signals=picked(table.answer, plan.signals),
        parts=(*claims, *fields),
        claim_signals=claim_signals if any(claim_signals) else (),
        options=chances.probabilities
        if chances
        else tuple(one.share for one in report.own_alternatives(prompt.model)),
    )


def _judges_of(report: Report, evidence: Evidence, judges: Judges) -> str | None:
    """Name every model that judged, as in `verifier+nli:MODEL`."""
    name = cast("Judge", evidence[Judge]).name
    if report.judge is None or name == judges.lexical.name:
        return report.judge
    name = f"{name}:{judges.model_name}" if judges.model_name else name
    return f"{VERIFIER}+{name}" if report.judge == VERIFIER else name


def method_of(plan: Plan, model: str, scorer: Scorer) -> Method:
    """Return how this plan gathers and scores evidence, as a calibration records it."""
    plan = plan.for_model(model)
    return Method(
        model=model,
        profile=plan.profile,
        first_samples=plan.first_samples,
        max_samples=plan.max_samples,
        samples_wait=plan.samples_wait,
        sample_temperature=plan.sample_temperature,
        stopping_threshold=plan.stopping_threshold,
        has_context=plan.has_strict_context,
        auto_context=plan.context == AUTO,
        splits_sentences=plan.splits_sentences,
        scorer=scorer.version,
        rules=scorer.rules,
        prompts=digest(plan.prompts.prompts) if plan.prompts else None,
        second_opinion=plan.second_opinion,
        witnesses=plan.witnesses,
        witness_samples=plan.witness_samples,
    )


def calibrated(report: Report, seen: Observation | None, plan: Plan, all_flagged: AllFlagged) -> Report:
    """Apply the plan's calibration to a report, or say in it why that does not hold."""
    calibration = plan.calibration
    if plan.labels and not (calibration and calibration.sets and calibration.sets.of == "labels"):
        report = report.skipping(prediction_set=_NO_SETS)
    if calibration is None or (seen is None and report.kind in ASSERT_NOTHING):
        return report
    if seen is None:
        return report.skipping(calibration=_OTHER_EVIDENCE)
    if difference := calibration.difference(seen):
        return report.skipping(calibration=Skipped("mismatch", difference))
    # These come and go with the load, and the threshold was not certified for a score without them.
    if lost := [
        name for name in calibration.inputs if name in WHITE_BOX_SIGNALS and name not in seen.signals
    ]:
        return report.skipping(calibration=Skipped("mismatch", f"the calibration needs {lost[0]}"))

    if calibration.sets and (chosen := calibration.set_of(seen)):
        names = plan.labels or [other.text or "" for other in report.alternatives]
        found = PredictionSet(tuple(names[at] for at in chosen), calibration.sets.coverage)
        report = replace(report, prediction_set=found)
    if seen.score is None:
        return report
    if (probability := calibration.probability(seen)) is not None:
        threshold = plan.threshold if plan.has_own_threshold else calibration.threshold
        report = replace(report, score=probability, calibrated=True, threshold=threshold)
    if (claim_threshold := calibration.part_threshold(seen, plan.threshold)) is None:
        # A lone claim takes the answer's score and flag.
        return _with_flags(report, [report.score or 0.0], report.threshold, all_flagged)
    if (fit := calibration.claim_regression) and report.kind == "factual":
        all_flagged = partial(
            _naming_signals, all_flagged, sorted(fit.weights.keys() - {SHIPPED_SCORE}), plan
        )
    return _with_flags(report, calibration.part_scores(seen), claim_threshold, all_flagged)


def _naming_signals(all_flagged: AllFlagged, signals: Sequence[str], plan: Plan) -> list[Claim]:
    """Where the shipped score saw nothing against a claim, its reasons would mislead."""
    reason = f"the calibration flags it, weighing {' and '.join(signals)}"
    return [
        replace(claim, reason=reason, focus=UNSET)
        if claim.score is not None and claim.score < plan.threshold
        else claim
        for claim in all_flagged()
    ]


def _with_flags(
    report: Report, part_scores: Sequence[float], threshold: float, all_flagged: AllFlagged
) -> Report:
    """`part_scores` are those of the claims that have one, in order."""
    given = iter(part_scores)
    scores = [None if claim.score is None else next(given) for claim in report.claims]
    flags = [own is not None and own >= threshold for own in scores]
    is_any_new = any(flag and not claim.flagged for claim, flag in zip(report.claims, flags, strict=True))
    claims = tuple(
        claim if own is None else replace(claim if flag else _unflagged(claim), score=own)
        for claim, own, flag in zip(
            all_flagged() if is_any_new else report.claims, scores, flags, strict=True
        )
    )
    has_flagged_part = any(flags) or any(field.flagged for field in report.fields or ())
    fails = has_flagged_part or (report.score or 0) >= report.threshold
    return replace(report, claims=claims, verdict="flag" if fails else "pass")


def _unflagged(claim: Claim) -> Claim:
    return replace(claim, flagged=False, reason=None, focus=UNSET)
