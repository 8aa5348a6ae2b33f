"""From evidence and signals to the scores and the report of one answer. All of it is pure."""

from collections import Counter
from collections.abc import Sequence
from typing import cast

from msgspec import UNSET, Struct
from msgspec.structs import replace

from dubito.claims.samples import ClaimSupport
from dubito.claims.splitting import AtomicClaims
from dubito.claims.triage import Sentences
from dubito.claims.verifier import Grounding
from dubito.core.errors import Skipped
from dubito.core.evidence import (
    ClaimKeyWords,
    Claims,
    ComparedTexts,
    Context,
    Evidence,
    Fields,
    Meanings,
    Samples,
)
from dubito.core.generation import ASSERT_NOTHING, Generation, Prompt, Span, Unchecked
from dubito.core.judging import VERIFIER, ClaimReader, Judge
from dubito.core.report import Claim, CompetingAnswer, Field, Report, Status, Verdict
from dubito.core.signals import Signals, SignalTable
from dubito.policy.plan import Plan
from dubito.scoring.partial_context import UNSEEN, unscore_claims, unscore_fields
from dubito.scoring.scorers import Scorer
from dubito.text.excerpts import shortened
from dubito.text.final_answer import FinalAnswer
from dubito.witnesses.scores import heard_fields, witness_alternatives
from dubito.witnesses.testimony import Testimony

REPORT_NEEDS = (Claims, ClaimKeyWords, Fields, Meanings, ClaimSupport, Grounding)
"""The evidence that a report is made of, beside the signals."""
FAULTS = frozenset({"upstream_error", "deadline", "plugin_failed"})
"""The codes of evidence that was lost, as against evidence that the request or the server cannot give."""

# These may hold anything, so a guardrail must not take them for an answer that asserts nothing.
_ALL_UNCHECKED = {
    "unreadable": Skipped("unreadable", "part of the answer is in a form that Dubito cannot read"),
    "code": Skipped("code_only", "all that the answer says is in a code block, which is not checked"),
    "commentary": Skipped("reasoning_only", "the answer is only commentary, which is not checked"),
}
_ONLY_REASONING = Skipped("reasoning_only", "the model ended while it reasoned, and that is not checked")
_BESIDE_THE_POINT = frozenset({"not_requested", "asserts_nothing", "no_claims"})
_SHOWN_CHARACTERS = 500
# Longer answers differ from their samples as wholes, even when they are right.
_BRIEF_CLAIMS = 3


class AnswerScore(Struct, frozen=True):
    """An answer's score before calibration, with those of its claims and fields."""

    score: float | None
    why_unscored: Skipped | None
    """Why it, or a part of it, has no score."""
    claims: tuple[Claim, ...] = ()
    fields: tuple[Field, ...] = ()


def score_answer(evidence: Evidence, table: SignalTable, scorer: Scorer, threshold: float) -> AnswerScore:
    """Score an answer by its worst claim or field."""
    found, samples, answer = (
        evidence.find(Claims),
        evidence.find(Samples),
        cast("Generation", evidence[Generation]),
    )
    if found is None:
        return AnswerScore(None, evidence.why_absent(Claims))
    if found.kind in ASSERT_NOTHING:
        return AnswerScore(None, _why_no_claims(answer, evidence) or ASSERT_NOTHING[found.kind])
    judge, data = cast("Judge", evidence[Judge]).name, evidence.find(Fields)
    texts = evidence.find(ComparedTexts)
    whole = scorer.fusion.score("answer", table.answer, judge, len(texts.samples) if texts else 0)
    claims, decisive = scorer.score_claims(
        answer.text, evidence, table, scorer.fusion, judge, threshold, whole
    )
    fields = scorer.score_fields(data, table, scorer.fusion, threshold) if data else ()
    if testimony := evidence.find(Testimony):
        fields = heard_fields(fields, testimony, scorer.fusion, threshold)
    as_scored = decisive, fields
    if (context := evidence.find(Context)) and context.is_partial and context.is_strict:
        claims, decisive = unscore_claims(claims), unscore_claims(decisive)
        fields = unscore_fields(fields, data) if data else ()
    why = UNSEEN if (decisive, fields) != as_scored else _why_unchecked(found, decisive, fields, evidence)
    if any(part.reason == "unreadable" for part in answer.unchecked):
        why = _ALL_UNCHECKED["unreadable"]
    parts: list[Claim | Field] = [*decisive, *fields]
    scores = [part.score for part in parts if part.score is not None]
    # One flagged part flags the answer, but it passes only if all were checked.
    score = max(scores) if scores and (why is None or any(part.flagged for part in parts)) else None
    is_brief = not testimony and found.kind == "factual" and 1 < len(decisive) <= _BRIEF_CLAIMS
    if score is not None and whole is not None and samples and is_brief and not evidence.find(Context):
        # Samples may back each claim and still answer otherwise. That ranks the answer, and never flags it.
        score += max(0, 0.5 - score) * whole
    return AnswerScore(score, why, claims, fields)


def build_report(
    report_id: str,
    evidence: Evidence,
    table: SignalTable,
    scorer: Scorer,
    plan: Plan,
    shortfalls: dict[str, Skipped],
) -> Report:
    """Return the report before calibration. `shortfalls` says what the plan asked for and did not get."""
    scored, named = score_answer(evidence, table, scorer, plan.threshold), plan.all_signals
    score = None if scored.score is None else round(scored.score, 4)
    if (atoms := evidence.find(AtomicClaims)) and atoms.shortfall:
        shortfalls = shortfalls | {"claims": atoms.shortfall}
    # Nobody needs telling that a signal which they did not name does not apply.
    skipped = {
        name: why
        for name in named
        if (why := table.skipped.get(name)) and (name in plan.signals or why.code not in _BESIDE_THE_POINT)
    } | shortfalls
    if score is None and scored.why_unscored:
        skipped["score"] = scored.why_unscored
    if plan.too_little_traffic:
        skipped["flag_share"] = plan.too_little_traffic
    has_gaps = bool(shortfalls) or scored.why_unscored is not None or has_faults(skipped, plan)
    found = evidence.find(Claims)
    return Report(
        id=report_id,
        status=_status(score, scored.why_unscored, has_gaps),
        score=score,
        verdict=_verdict(score, plan.threshold),
        threshold=plan.threshold,
        scorer=scorer.version,
        kind=found.kind if found else None,
        judge=_judge_name(evidence),
        signals=picked(table.answer, named),
        skipped=skipped,
        claims=tuple(
            replace(claim, signals={name.removeprefix("claim_"): value for name, value in own.items()})
            if (own := picked(row, named))
            else claim
            for claim, row in zip(scored.claims, table.claims, strict=False)
        ),
        fields=tuple(
            replace(field, signals=own) if (own := picked(row, named)) else field
            for field, row in zip(scored.fields, table.fields, strict=False)
        )
        or UNSET,
        alternatives=_alternatives(evidence),
    )


def _judge_name(evidence: Evidence) -> str | None:
    if evidence.why_absent(ClaimReader):
        is_compared = evidence.find(Samples) or evidence.find(Context) or evidence.find(Testimony)
        return cast("Judge", evidence[Judge]).name if is_compared else None
    return VERIFIER


def picked(row: Signals, names: Sequence[str]) -> Signals:
    """Return the named signals of a row, rounded as they are reported."""
    return {name: round(row[name], 6) for name in names if name in row}


def has_faults(skipped: dict[str, Skipped], plan: Plan) -> bool:
    """Whether evidence was lost. A white-box signal that nobody named is a bonus, and does not count."""
    return any(
        why.code in FAULTS and (name in plan.signals or name not in plan.white_box)
        for name, why in skipped.items()
    )


def in_served_text(report: Report, final: FinalAnswer, evidence: Evidence) -> Report:
    """Move a report's offsets from the final answer to the served text, and list what was not checked."""

    def placed(claim: Claim) -> Claim:
        span, focus = (
            final.in_served(Span(claim.start, claim.end)),
            claim.focus and final.in_served(claim.focus),
        )
        return replace(claim, text=span.of(final.served.text), start=span.start, end=span.end, focus=focus)

    found = evidence.find(Sentences)
    passed_over = (
        (part.reason, final.in_served(part.span)) for part in (found.unchecked if found else ()) if part.span
    )
    unchecked = (*final.unchecked, *(Unchecked(reason, span.start, span.end) for reason, span in passed_over))
    claims = tuple(map(placed, report.claims)) if final.cuts else report.claims
    return replace(report, claims=claims, unchecked=unchecked or UNSET)


def _why_no_claims(answer: Generation, evidence: Evidence) -> Skipped | None:
    """Say why an answer with no claims may yet assert something, if it may."""
    found = evidence.find(Sentences)
    reasons = {part.reason for part in (*answer.unchecked, *(found.unchecked if found else ()))}
    if answer.text.strip() or answer.refused:
        reasons -= {"reasoning", "commentary"}
    if "reasoning" in reasons and "unreadable" not in reasons:
        return _ONLY_REASONING
    return next((why for reason, why in _ALL_UNCHECKED.items() if reason in reasons), None)


def _why_unchecked(
    found: Claims, claims: Sequence[Claim], fields: Sequence[Field], evidence: Evidence
) -> Skipped | None:
    """Say why a part of the answer has no score, if one has none."""
    if found.kind != "factual" and not (fields and all(field.score is not None for field in fields)):
        return evidence.why_absent(Fields) or _lack(evidence, "logprobs alone never pass a field")
    if not (count := sum(claim.score is None for claim in claims)):
        return None
    if context := evidence.find(Context):
        unchecked = f"{count} of {len(claims)} claims could not be checked against the"
        return evidence.why_absent(Grounding) or (
            Skipped("no_evidence", f"{unchecked} context")
            if context.is_strict
            else _lack(evidence, f"{unchecked} request's sources")
        )
    absent = evidence.why_absent(ClaimKeyWords)
    return _lack(evidence, absent.message if absent else f"{count} of {len(claims)} claims lack logprobs")


def _lack(evidence: Evidence, first: str) -> Skipped:
    absent = evidence.why_absent(Samples, Meanings, ClaimSupport)
    second = absent.message if absent else "the samples end too early"
    return Skipped(
        absent.code if absent and absent.code in FAULTS else "no_evidence", f"{first}, and {second}"
    )


def _status(score: float | None, why_unscored: Skipped | None, has_gaps: bool) -> Status:
    if score is not None:
        return "partial" if has_gaps else "complete"
    if why_unscored and why_unscored.code == "deadline":
        return "partial"
    return "failed" if why_unscored and why_unscored.code in FAULTS else "skipped"


def _verdict(score: float | None, threshold: float) -> Verdict:
    if score is None:
        return "unscored"
    return "flag" if score >= threshold else "pass"


def _alternatives(evidence: Evidence) -> tuple[CompetingAnswer, ...]:
    """The meanings among the model's own samples, and then those among each witness's."""
    own, testimony = _own_alternatives(evidence), evidence.find(Testimony)
    if testimony is None or testimony.direct is None:
        return own
    model = cast("Prompt", evidence[Prompt]).model
    return (*(replace(one, model=model) for one in own), *witness_alternatives(testimony.direct))


def _own_alternatives(evidence: Evidence) -> tuple[CompetingAnswer, ...]:
    texts, meanings = evidence.find(ComparedTexts), evidence.find(Meanings)
    if texts is None or meanings is None:
        return ()
    numbers = meanings.of_samples
    counts = Counter({0: 0})
    counts.update(numbers)
    return tuple(
        CompetingAnswer(
            shortened(texts.samples[numbers.index(meaning)] if meaning else texts.answer, _SHOWN_CHARACTERS),
            round(count / len(numbers), 4),
            served=meaning == 0,
        )
        for meaning, count in counts.most_common()
    )
