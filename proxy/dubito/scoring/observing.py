"""From a report before calibration to what a calibration reads of it."""

import hashlib

import msgspec

from dubito.calibration.fusion import Fusion
from dubito.core.evidence import LabelChances, Tokens
from dubito.core.generation import Prompt
from dubito.core.records import Case, Method, Observation, ScoredPart
from dubito.core.report import Report
from dubito.policy.plan import Plan
from dubito.scoring.assessment import ASSERT_NOTHING, has_faults
from dubito.scoring.gather import Evidence
from dubito.scoring.stopping import BANDS

_SHORTFALLS = frozenset({"samples", "judge", "claims"})


def observe(
    report: Report, evidence: Evidence, plan: Plan, rules: str, judge: str, in_one_round: bool, prompt: Prompt
) -> Observation | None:
    """None if a deadline, shedding, a budget or a fault changed the evidence, or nothing was asserted."""
    chances = evidence.find(LabelChances)
    if report.skipped.keys() & _SHORTFALLS or has_faults(report.skipped, plan):
        return None
    if report.kind in ASSERT_NOTHING and not chances:
        return None
    # Logprobs alone may flag a field but never pass one, and a calibration must not either.
    is_checked = report.status == "complete" and (report.kind == "factual" or report.judge is not None)
    claims = (ScoredPart(c.score, c.start, c.end) for c in report.claims if c.score is not None)
    fields = (ScoredPart(field.score) for field in report.fields or () if field.score is not None)
    return Observation(
        method=method_of(plan, prompt.model, rules),
        case=Case(
            kind=report.kind,
            judge=report.judge and judge,
            has_logprobs=evidence.find(Tokens) is not None,
            has_labels=chances is not None,
            in_one_round=in_one_round,
            temperature=prompt.temperature,
            has_exact_labels=chances is not None and chances.are_exact,
        ),
        score=report.score if is_checked else None,
        # A calibration must not come to rest on a white-box signal that nobody named, as those may be shed.
        signals={name: value for name, value in report.signals.items() if name in plan.signals},
        parts=(*claims, *fields),
        options=chances.probabilities if chances else tuple(other.share for other in report.alternatives),
    )


def method_of(plan: Plan, model: str, rules: str) -> Method:
    return Method(
        model=model,
        profile=plan.profile,
        first_samples=plan.first_samples,
        max_samples=plan.max_samples,
        samples_wait=plan.samples_wait,
        sample_temperature=plan.sample_temperature,
        stopping_threshold=plan.stopping_threshold,
        has_context=plan.context is not False,
        splits_sentences=plan.splits_sentences,
        rules=rules,
        prompts=_digest(plan.prompts.prompts) if plan.prompts else None,
    )


def rules_digest(fusion: Fusion) -> str:
    return _digest((fusion, BANDS))


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]
