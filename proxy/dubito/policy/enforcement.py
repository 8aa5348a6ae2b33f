"""What an enforcing policy does with a scored reply. It is pure."""

from collections.abc import Sequence

from msgspec import UNSET, Struct
from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped
from dubito.core.explanation import Explanation
from dubito.core.generation import Generation, Prompt
from dubito.core.report import Claim, Report
from dubito.policy.policy import Policy
from dubito.policy.withholding import asking, redacted, withheld, without_samples
from dubito.text.question import questions_asked

CAUSES = ("samples", "witnesses", "judge", "claims", "score", "context", "calibration")
"""The keys of `skipped` that say why there is less evidence than planned."""

_UNCHECKED = Skipped("no_evidence", "part of the answer could not be checked")
_AMBIGUOUS = "The answer is withheld, as the request is ambiguous."


class ScoredReply(Struct, frozen=True):
    """A reply's answers with their reports."""

    prompt: Prompt
    answers: Sequence[Generation]
    own: Report
    """As the policy asks for it."""
    asked: Report | None = None
    """As the caller asked for it, if that is more."""

    @property
    def size(self) -> int:
        return sum(answer.size for answer in self.answers)

    @property
    def reports(self) -> tuple[Report, ...]:
        return (self.own, self.asked) if self.asked else (self.own,)

    @property
    def is_flagged(self) -> bool:
        return any(report.worst().verdict == "flag" for report in self.reports)

    @property
    def flagged_claims(self) -> list[Claim]:
        """Those of the first choice, in order."""
        return sorted(
            (c for report in self.reports for c in report.claims if c.flagged), key=lambda c: c.start
        )

    @property
    def shown(self) -> Report:
        """The first choice's report, as the caller would get it."""
        return replace(_ChoiceReports(self.own, self.asked or self.own).shown, usage=self.own.usage)

    def flagging(self, claims: Sequence[Claim]) -> "ScoredReply":
        """Return it with these claims flagged as they are, in place of the policy's own at their places."""
        if not claims:
            return self
        starts = {claim.start for claim in claims}
        kept = (claim for claim in self.own.claims if claim.start not in starts)
        score = max(self.own.score or 0, *(claim.score or 0 for claim in claims))
        own = replace(self.own, claims=tuple(sorted((*kept, *claims), key=lambda claim: claim.start)))
        return replace(self, own=replace(own, score=score, verdict="flag"))


class Decision(Struct, frozen=True):
    """What the client gets: the answer, an error or other texts, and a report to go with it."""

    report: Report
    """As the caller may see it."""
    error: ApiError | None = None
    texts: tuple[str, ...] | None = None
    """What each choice says in place of its answer."""
    is_whole: bool = False
    """The texts are all of the answers, and only what came beside them is left out."""

    @property
    def is_withheld(self) -> bool:
        return self.error is not None or (self.texts is not None and not self.is_whole)


class _ChoiceReports(Struct, frozen=True):
    own: Report
    asked: Report

    @property
    def shown(self) -> Report:
        """The caller's own report, unless the policy's has worse to tell."""
        is_worse = self.asked.verdict != "flag" and (self.own.verdict == "flag" or missing_evidence(self.own))
        shown = self.own if is_worse else self.asked
        if not (explanation := self.asked.explanation or self.own.explanation):
            return shown
        skipped = {name: why for name, why in shown.skipped.items() if name != "explanation"}
        return replace(shown, explanation=explanation, skipped=skipped)

    @property
    def is_flagged(self) -> bool:
        return self.shown.verdict == "flag"


def enforce(action: str, policy: Policy, scored: ScoredReply) -> Decision:
    """Decide on a reply. `action` is for flagged answers: block, abstain, redact, clarify or annotate."""
    own, asked = scored.own.each_choice(), (scored.asked or scored.own).each_choice()
    choices = [
        _ChoiceReports(*pair) for pair in zip(own, asked if len(asked) == len(own) else own, strict=True)
    ]
    flagged = [choice.shown for choice in choices if choice.is_flagged]
    if action == "clarify":
        is_data = _is_data(scored, [choice.shown for choice in choices if choice.shown.kind == "structured"])
        if explanation := _with_question(scored.own):
            if is_data:
                return _blocked(scored, choices, ApiError(422, "uncertain_answer", _AMBIGUOUS))
            if questions_asked(scored.prompt) < policy.max_questions:
                asks = [asking(choice.shown, explanation) for choice in choices]
                return Decision(_joined(scored, asks), texts=(str(explanation.question),) * len(asks))
        action = "block" if is_data else policy.if_still_flagged
    if flagged and (action == "block" or (action != "annotate" and _is_data(scored, flagged))):
        return _blocked(scored, choices, _uncertain(flagged))
    if policy.on_unscored == "block":
        for choice in choices:
            if (why := missing_evidence(choice.own)) and not (choice.is_flagged and action == "abstain"):
                message = f"The answer is withheld, as it could not be checked in full: {why.message}."
                return _blocked(scored, choices, ApiError(422, "scoring_unavailable", message))
    if not flagged or action == "annotate":
        return Decision(_joined(scored, [without_samples(choice.shown) for choice in choices]))
    rewritten = [
        _rewritten(action, policy, scored.prompt, choice, answer)
        for choice, answer in zip(choices, scored.answers, strict=True)
    ]
    reports, texts = zip(*rewritten, strict=True)
    return Decision(_joined(scored, reports), texts=texts)


def worst_versions(scored: ScoredReply, choices: Sequence[int]) -> ScoredReply:
    """Keep each choice's first version of those that fare worst. `choices` says whose each answer is."""
    own, asked = scored.own.each_choice(), (scored.asked or scored.own).each_choice()
    asked = asked if len(asked) == len(own) else own

    def doubt(at: int) -> tuple[bool, ...]:
        lacks = missing_evidence(own[at]) is not None
        return own[at].verdict == "flag", asked[at].verdict == "flag", lacks, own[at].score is not None

    if len(own) < len(choices):  # Scoring failed as a whole.
        return replace(scored, answers=scored.answers[: len(set(choices))])
    kept = [
        max((at for at, whose in enumerate(choices) if whose == choice), key=doubt)
        for choice in sorted(set(choices))
    ]
    return replace(
        scored,
        answers=[scored.answers[at] for at in kept],
        own=_joined(scored, [own[at] for at in kept]),
        asked=scored.asked and _joined(scored, [asked[at] for at in kept]),
    )


def _with_question(own: Report) -> Explanation | None:
    """Only the policy's own question is put: a caller's readings must not choose what the user is told."""
    asserts = own.kind in ("factual", "structured", "tool_call")
    return own.explanation if asserts and own.explanation and own.explanation.question else None


def missing_evidence(report: Report) -> Skipped | None:
    """Why there is less evidence than the policy asks for. What asserts nothing needs none."""
    skipped = report.skipped
    if "score" in skipped and skipped["score"].code == "asserts_nothing":
        return None
    # Without its calibration, an answer is held to another threshold than the certified one.
    if report.status == "complete" and "calibration" not in skipped:
        return None
    return next((skipped[name] for name in CAUSES if name in skipped), _UNCHECKED)


def _is_data(scored: ScoredReply, flagged: Sequence[Report]) -> bool:
    """A program would choke on prose in its place, or on a hole in it."""
    return (
        scored.prompt.wants_json
        or any(answer.tool_calls for answer in scored.answers)
        or any(report.kind != "factual" for report in flagged)
    )


def _rewritten(
    action: str, policy: Policy, prompt: Prompt, choice: _ChoiceReports, answer: Generation
) -> tuple[Report, str]:
    if not choice.is_flagged:
        return without_samples(choice.shown), answer.text
    if action == "redact" and (
        left := redacted(choice.shown, answer, (choice.own, choice.asked), policy.redact_marker)
    ):
        return left
    return withheld(choice.shown, "abstain"), policy.abstention(prompt.request)


def _uncertain(flagged: Sequence[Report]) -> ApiError:
    worst = max(flagged, key=lambda report: report.score or 0)
    digits = ".2g" if 0 < worst.threshold < 0.01 else ".2f"
    why = (
        f"its score, {worst.score:{digits}}, reaches the threshold of {worst.threshold:{digits}}"
        if worst.score is not None and worst.score >= worst.threshold
        else "part of it is flagged"
    )
    return ApiError(422, "uncertain_answer", f"The answer is withheld, as it may be wrong: {why}.")


def _blocked(scored: ScoredReply, choices: Sequence[_ChoiceReports], error: ApiError) -> Decision:
    return Decision(_joined(scored, [withheld(choice.shown, "block") for choice in choices]), error)


def _joined(scored: ScoredReply, reports: Sequence[Report]) -> Report:
    return replace(reports[0], usage=scored.own.usage, choices=tuple(reports) if len(reports) > 1 else UNSET)
