"""Which of a streamed answer's sentences are settled, and what an enforcing policy lets out. It is pure."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from dubito.core.generation import Generation, Span, Token
from dubito.core.report import Claim
from dubito.policy.enforcement import CAUSES, Decision, ScoredReply, enforce, missing_evidence
from dubito.policy.policy import Policy
from dubito.policy.withholding import after_redaction, withheld
from dubito.text.breaks import breaks
from dubito.text.final_answer import FinalAnswer
from dubito.text.redaction import redact

# Samples order their facts differently, so they must be this many characters past a claim to clear it.
_LEAD = 40
# A score above this share of the threshold may yet cross it. It is looked at again a sentence or two later.
_CLEAR, _LATER = 0.7, 120


class Settled(NamedTuple):
    """How far the evidence so far decides the start of an answer."""

    end: int
    needs: float | None
    """How far the samples must come to decide the next claim. None if only the whole answer can."""


def settled(
    start: ScoredReply, after: int, reach: float, is_strict: bool, is_final: bool, passes_unscored: bool
) -> Settled:
    """Find the first claim `after` an offset that has to wait.

    The samples have come to `reach`, and no more will be drawn if that `is_final`.
    """
    report, text = start.own, start.answers[0].text
    why = report.skipped.get("score")
    is_prose = report.kind == "factual" or (why is not None and why.code == "asserts_nothing")
    if not is_prose or not (passes_unscored or report.skipped.keys().isdisjoint({*CAUSES} - {"score"})):
        return Settled(after, None)
    for claim in (claim for claim in report.claims if claim.end > after):
        if is_by_context(claim, is_strict) or (is_final and (claim.score is not None or passes_unscored)):
            continue
        is_clear = claim.score is not None and claim.score < _CLEAR * report.threshold
        if not is_clear or reach < claim.end + _LEAD:
            needs = claim.end + _LEAD if reach < claim.end + _LEAD else reach + max(_LATER, reach / 4)
            return Settled(max(after, _break_before(text, claim.start)), None if is_final else needs)
    return Settled(len(text), 0)


def is_by_context(claim: Claim, is_strict: bool) -> bool:
    """Whether a claim's verdict is the context's, so that it need not wait for samples."""
    if claim.score is None:
        return False
    if claim.flagged:
        return claim.support == "contradicted" or (is_strict and claim.support == "not_found")
    return is_strict or claim.support == "supported"


def _break_before(text: str, offset: int) -> int:
    found = [0, *breaks(text)]
    return found[bisect_right(found, offset) - 1]


class Piece(NamedTuple):
    """Text that may go out, with those of the answer's tokens that it is made of."""

    text: str
    tokens: Sequence[Token] = ()


class Release:
    """One answer as it is let out. What has gone out is always the start of what will have in the end."""

    def __init__(self, policy: Policy) -> None:
        self.sent = ""
        self._policy = policy
        self._read = 0
        self._flagged: list[Claim] = []
        self._withheld: list[Span] = []
        self._claims: list[Span] = []

    @property
    def has_stopped(self) -> bool:
        """Whether nothing more of the answer may go out."""
        return bool(self._withheld) and self._policy.action != "redact"

    @property
    def is_intact(self) -> bool:
        return not self._withheld

    def advance(self, answer: Generation, end: int, scored: ScoredReply) -> Piece:
        """Return what may go out, now that the answer is settled up to `end`."""
        new = [claim for claim in scored.flagged_claims if self._read < claim.end and claim.start < end]
        self._claims += (claim.span for claim in scored.own.claims if self._read <= claim.start < end)
        self._flagged += new
        self._withheld += (Span(max(claim.start, self._read), claim.end) for claim in new)
        if self.has_stopped:
            end = max(self._read, _break_before(answer.text, min(self._withheld).start))
        marker = self._policy.redact_marker
        left = redact(answer.text[:end], () if self.has_stopped else self._withheld, marker, self._claims)
        if not self.sent and marker and not any(map(str.isalpha, left.text.replace(marker, ""))):
            self._read = end
            return Piece("")  # If nothing follows, the policy abstains.
        tokens = [
            token
            for token in (answer.tokens if isinstance(answer.tokens, tuple) else ())
            if self._read < token.end <= end and left.keeps(Span(token.start, token.end))
        ]
        # Later text may have moved a sentence's bounds, so that the start is now mended otherwise.
        sent = len(self.sent) if left.text.startswith(self.sent) else left.place(self._read)
        piece, self._read = Piece(left.text[sent:], tokens), end
        self.sent += piece.text
        return piece

    def conclude(self, scored: ScoredReply, answer: Generation) -> tuple[Decision, Piece]:
        """Decide on all that was scored, and return the last piece. `answer` is the one that was streamed."""
        policy, is_other = self._policy, scored.answers[0].text != answer.text
        scored = scored.flagging([] if is_other else self._flagged)
        decision = enforce(policy.action, policy, scored)
        if not decision.is_withheld and self.is_intact:
            return decision, self.advance(answer, len(answer.text), scored)
        flagged = [] if is_other else scored.flagged_claims
        is_data = decision.error is not None and (policy.action != "block" or bool(answer.tool_calls))
        if is_data or not flagged or (decision.error and decision.error.code != "uncertain_answer"):
            return (decision, Piece("")) if decision.error else self._abstaining(scored, Piece(""))
        # Reasoning that showed itself only late may well repeat what is taken out.
        asides = (part.span for part in FinalAnswer(answer).unchecked if part.span)
        self._withheld += (
            Span(max(one.start, self._read), one.end) for one in asides if one.end > self._read
        )
        if policy.action != "redact":
            is_unchecked = policy.on_unscored == "block" and missing_evidence(scored.own)
            self._withheld.append(
                Span(self._read if is_unchecked else max(flagged[0].start, self._read), len(answer.text))
            )
        piece = self.advance(answer, len(answer.text), scored)
        if decision.error:
            return decision, piece
        left = redact(answer.text, self._withheld, policy.redact_marker, self._claims)
        if policy.action == "redact" and (report := after_redaction(scored.shown, left)):
            return Decision(report, texts=(self.sent,)), piece
        return self._abstaining(scored, piece)

    def _abstaining(self, scored: ScoredReply, piece: Piece) -> tuple[Decision, Piece]:
        added = ("\n\n" if self.sent else "") + self._policy.abstention(scored.prompt.request)
        self.sent += added
        report = withheld(scored.shown, "abstain")
        return Decision(report, texts=(self.sent,)), Piece(piece.text + added, piece.tokens)
