"""From evidence to the report on one answer. All of it is pure."""

from collections import Counter

from msgspec import UNSET

from dubito.calibration.fusion import Fusion
from dubito.core.errors import Skipped
from dubito.core.evidence import Claims, ClaimTokens, ComparedTexts, Context, Meanings, Samples
from dubito.core.fields import Fields
from dubito.core.generation import Generation
from dubito.core.grounding import Grounding
from dubito.core.report import Claim, CompetingAnswer, Field, Report, Status, Verdict
from dubito.core.support import ClaimSupport
from dubito.policy.plan import Plan
from dubito.scoring.claims import STEP, score_claims
from dubito.scoring.fields import score_fields
from dubito.scoring.gather import Evidence, estimate
from dubito.scoring.registry import Registry
from dubito.scoring.white_box import with_signals
from dubito.text.markdown import has_fence

ASSERT_NOTHING = {
    "refusal": Skipped("asserts_nothing", "the model declined to answer"),
    "creative": Skipped("asserts_nothing", "the answer is creative writing, which is meant to vary"),
    "no_claims": Skipped("asserts_nothing", "the answer makes no claim that could be checked"),
}
# It may hold anything, so a guardrail must not take it for an answer that asserts nothing.
_CODE = Skipped("code_only", "all that the answer says is in a code block, which is not checked")
FAULTS = frozenset({"upstream_error", "deadline", "plugin_failed"})
_BESIDE_THE_POINT = frozenset({"not_requested", "asserts_nothing", "no_claims"})
_SHOWN_CHARACTERS = 500
# Longer answers differ from their samples as wholes, even when they are right.
_BRIEF_CLAIMS = 3


def report_needs(plan: Plan, has_samples: bool) -> tuple[type, ...]:
    """What a report is made of, beside the signals."""
    of_samples = (Meanings, ClaimSupport) if has_samples else ()
    return (Claims, ClaimTokens, Fields, *of_samples, *(() if plan.context is False else (Grounding,)))


def assess(
    report_id: str,
    answer: Generation,
    evidence: Evidence,
    plan: Plan,
    judge: str,
    shortfalls: dict[str, Skipped],
    registry: Registry,
    fusion: Fusion,
) -> Report:
    """`shortfalls` says what the plan asked for and did not get."""
    signals, skipped = estimate((registry.estimators[name] for name in plan.all_signals), evidence)
    # Nobody needs telling that a signal which they did not name does not apply.
    skipped = {n: why for n, why in skipped.items() if n in plan.signals or why.code not in _BESIDE_THE_POINT}
    found, samples = evidence.find(Claims), evidence.find(Samples)
    sample_count = len(samples.items) if samples else 0
    score, claims, fields = None, tuple[Claim, ...](), tuple[Field, ...]()
    if found is None:
        gap = evidence.why_absent(Claims)
    elif found.kind in ASSERT_NOTHING:
        gap = _CODE if found.kind != "creative" and has_fence(answer.text) else ASSERT_NOTHING[found.kind]
    elif found.kind != "factual":
        data = evidence.find(Fields)
        fields = score_fields(data, fusion, plan.threshold) if data else ()
        score = _worst(fields)
        gap = evidence.why_absent(Fields) or _lack(evidence, "logprobs alone never pass a field")
    else:
        whole = fusion.score("answer", signals, judge, sample_count)
        claims = score_claims(answer.text, evidence, fusion, judge, plan.threshold, whole)
        score, gap = _worst(_answering(claims)), _unchecked(_answering(claims), evidence)
        if samples and 1 < len(_answering(claims)) <= _BRIEF_CLAIMS and not evidence.find(Context):
            score = _raised(score, whole)

    skipped |= shortfalls
    if score is None and gap:
        skipped["score"] = gap
    has_gaps = bool(shortfalls) or any(part.score is None for part in _answering(claims) or fields)
    return Report(
        id=report_id,
        status=_status(score, gap, has_gaps or has_faults(skipped, plan)),
        score=None if score is None else round(score, 4),
        verdict=_verdict(score, plan.threshold),
        threshold=plan.threshold,
        kind=found.kind if found else None,
        judge=judge if samples or evidence.find(Context) else None,
        signals={name: round(value, 6) for name, value in signals.items()},
        skipped=skipped,
        claims=with_signals(claims, evidence),
        fields=fields or UNSET,
        alternatives=_competitors(evidence),
    )


def explained_claims(
    answer: Generation, evidence: Evidence, report: Report, judge: str, fusion: Fusion
) -> tuple[Claim, ...]:
    """The report's claims as if all were flagged, for a calibration that flags more of them."""
    samples = evidence.find(Samples)
    whole = fusion.score("answer", report.signals, judge, len(samples.items) if samples else 0)
    return with_signals(score_claims(answer.text, evidence, fusion, judge, 0, whole), evidence)


def has_faults(skipped: dict[str, Skipped], plan: Plan) -> bool:
    """A white-box signal that nobody named is a bonus, and its loss leaves the score whole."""
    return any(
        why.code in FAULTS and (name in plan.signals or name not in plan.white_box)
        for name, why in skipped.items()
    )


def _answering(claims: tuple[Claim, ...]) -> tuple[Claim, ...]:
    """Worked reasoning is right or wrong by its conclusion, so its unchecked steps are no gap."""
    return tuple(claim for claim in claims if claim.reason != STEP)


def _worst(claims: tuple[Claim | Field, ...]) -> float | None:
    """One flagged claim flags the answer, but only claims that were all checked can pass it."""
    scores = [claim.score for claim in claims if claim.score is not None]
    is_decided = len(scores) == len(claims) or any(claim.flagged for claim in claims)
    return max(scores) if scores and is_decided else None


def _raised(worst: float | None, whole: float | None) -> float | None:
    """Samples may back each claim and still answer otherwise. That ranks an answer, but stays below 0.5."""
    return worst if worst is None or whole is None else worst + max(0, 0.5 - worst) * whole


def _unchecked(claims: tuple[Claim, ...], evidence: Evidence) -> Skipped | None:
    count = sum(claim.score is None for claim in claims)
    if not count:
        return None
    if evidence.find(Context):
        return evidence.why_absent(Grounding)
    absent = evidence.why_absent(ClaimTokens)
    return _lack(evidence, absent.message if absent else f"{count} of {len(claims)} claims lack logprobs")


def _lack(evidence: Evidence, first: str) -> Skipped:
    absent = evidence.why_absent(Samples, Meanings, ClaimSupport)
    second = absent.message if absent else "the samples end too early"
    return Skipped(
        absent.code if absent and absent.code in FAULTS else "no_evidence", f"{first}, and {second}"
    )


def _status(score: float | None, gap: Skipped | None, has_gaps: bool) -> Status:
    if score is not None:
        return "partial" if has_gaps else "complete"
    if gap and gap.code == "deadline":
        return "partial"
    return "failed" if gap and gap.code in FAULTS else "skipped"


def _verdict(score: float | None, threshold: float) -> Verdict:
    if score is None:
        return "unscored"
    return "flag" if round(score, 4) >= threshold else "pass"


def _competitors(evidence: Evidence) -> tuple[CompetingAnswer, ...]:
    gists, meanings = evidence.find(ComparedTexts), evidence.find(Meanings)
    if gists is None or meanings is None:
        return ()
    labels = meanings.of_samples
    counts = Counter({0: 0})
    counts.update(labels)
    return tuple(
        CompetingAnswer(
            _shortened(gists.samples[labels.index(meaning)] if meaning else gists.answer),
            round(count / len(labels), 4),
            served=meaning == 0,
        )
        for meaning, count in counts.most_common()
    )


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"
