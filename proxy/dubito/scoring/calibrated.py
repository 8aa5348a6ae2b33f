"""The report as a calibration changes it: a probability, the certified thresholds, and a prediction set."""

from collections.abc import Callable, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.records import Observation
from dubito.core.report import Claim, PredictionSet, Report
from dubito.policy.plan import WHITE_BOX_SIGNALS, Plan
from dubito.scoring.assessment import ASSERT_NOTHING

_OTHER_EVIDENCE = Skipped("mismatch", "the evidence is less than the calibration was made with")
_NO_SETS = Skipped("not_calibrated", "a prediction set needs a calibration made with --coverage and labels")

Explain = Callable[[], Sequence[Claim]]
"""Gives the report's claims as if all were flagged, so each with its reason."""


def calibrated(report: Report, seen: Observation | None, plan: Plan, explain: Explain) -> Report:
    calibration = plan.calibration
    if plan.labels and not (calibration and calibration.sets and calibration.sets.of == "labels"):
        report = _skipping(report, "prediction_set", _NO_SETS)
    if calibration is None or (seen is None and report.kind in ASSERT_NOTHING):
        return report
    if seen is None:
        return _skipping(report, "calibration", _OTHER_EVIDENCE)
    if difference := calibration.difference(seen):
        return _skipping(report, "calibration", Skipped("mismatch", difference))
    # These come and go with the load, and the threshold was not certified for a score without them.
    if lost := [
        name for name in calibration.inputs if name in WHITE_BOX_SIGNALS and name not in seen.signals
    ]:
        return _skipping(report, "calibration", Skipped("mismatch", f"the calibration needs {lost[0]}"))

    if calibration.sets and (chosen := calibration.set_of(seen)):
        names = plan.labels or [other.text or "" for other in report.alternatives]
        found = PredictionSet(tuple(names[at] for at in chosen), calibration.sets.coverage)
        report = replace(report, prediction_set=found)
    if seen.score is None:
        return report
    if (probability := calibration.probability(seen)) is not None:
        threshold = plan.threshold if plan.names_threshold else calibration.threshold
        report = replace(report, score=probability, calibrated=True, threshold=threshold)
    return _with_flags(report, calibration.part_threshold(seen, plan.threshold), explain)


def _with_flags(report: Report, claim_threshold: float | None, explain: Explain) -> Report:
    """With no `claim_threshold`, the lone claim takes the answer's score and flag."""
    score = report.score or 0.0
    least = report.threshold if claim_threshold is None else claim_threshold
    scores = [score if claim_threshold is None and c.score is not None else c.score for c in report.claims]
    flags = [own is not None and own >= least for own in scores]
    is_any_new = any(flag and not claim.flagged for claim, flag in zip(report.claims, flags, strict=True))
    claims = tuple(
        claim if own is None else replace(claim if flag else _unflagged(claim), score=own)
        for claim, own, flag in zip(explain() if is_any_new else report.claims, scores, flags, strict=True)
    )
    fails = score >= report.threshold or any(flags) or any(field.flagged for field in report.fields or ())
    return replace(report, claims=claims, verdict="flag" if fails else "pass")


def _unflagged(claim: Claim) -> Claim:
    return replace(claim, flagged=False, reason=None, focus=UNSET)


def _skipping(report: Report, name: str, why: Skipped) -> Report:
    return replace(report, skipped=report.skipped | {name: why})
