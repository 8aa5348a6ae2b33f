"""Scorer 2's verifier: a model's reading and the rules' findings, weighed together.

The model reads meaning and knows no arithmetic, so where the rules are exact they overrule it, either way.
"""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims.entailment import with_verdicts
from dubito.claims.findings import Figured, Finding, findings
from dubito.claims.matching import SUREST
from dubito.claims.reference import Reference
from dubito.claims.silence import need_of
from dubito.claims.translation import translated
from dubito.claims.verifier import Verification, Verifier
from dubito.core.checkpoints import with_checkpoints
from dubito.core.evidence import Claims
from dubito.core.generation import Span
from dubito.core.judging import ClaimReader, Judge, Reading
from dubito.core.signals import Signals
from dubito.policy.plan import Plan
from dubito.text.excerpts import shortened
from dubito.workers.offload import offload

EARLINESS = "context.earliness"

_SUPPORTED_BELOW = 0.5
_VERBATIM = 0.01
_METHOD = 0.25
# However well the rest of it fits, a claim with a figure or a citation that fails is wrong about this often.
_UNSOURCED = 0.6
_SURE_CONFLICT, _LIKELY_CONFLICT = 0.8, 0.6
_LEAST_PROBABILITY = 0.002
_TIED = 0.3
_MOST_ABSENT = 0.3
_QUOTED = 60
_PUNCTUATION = " \n*,.;:|"
_UNREAD = {
    "unreadable": "the word rules cannot read negation in its language",
    "not_the_contexts": "the word rules cannot compare it with a context in another language",
}


class Appraisal(Struct, frozen=True):
    """All the evidence on one claim, before it is weighed."""

    finding: Finding
    reading: Reading | None
    position: int
    """How many claims come before it."""

    @property
    def signals(self) -> Signals:
        """What the weights read. Each is higher for a claim that is more likely wrong."""
        match, checked = self.finding.match, [one.checked for one in self.finding.figures]

        def surest(status: str) -> float:
            return max((one.sureness for one in checked if one.status == status), default=0.0)

        signals = {
            # Any one claim flags its answer. So that length alone does not, each further one needs more.
            EARLINESS: -math.log1p(self.position),
            "words.disagreement": 1 - match.by_words.entailment,
            "words.absent": match.absent,
            "words.scattered": match.scattered,
            "words.missing": math.log1p(len(match.missing)),
            "words.conflict": max(match.conflict**2, bool(self.finding.outcome)),
            "figures.absent": surest("absent"),
            "figures.conflict": surest("conflicting"),
        }
        if self.finding.language != "english":
            signals["words.foreign"] = 1.0
        if self.reading:
            signals["model.doubt"] = -_logit(self.reading.supported)
            signals["model.denial"] = self.reading.contradicted
        elif match.by_model:
            signals["judge.doubt"] = 1 - match.by_model.entailment
            # New words are mere rewording as far as the judge finds the claim entailed.
            signals["judge.absent"] = (1 - match.by_model.entailment) * match.absent
            signals["judge.denial"] = match.by_model.contradiction * (1 - match.scattered)
        return signals

    @property
    def is_excused(self) -> bool:
        """Whether the model's doubt is about a row's number, or a figure that is worked out or converted.

        Or it misses a source for a claim whose amounts are all there, and points at no word that is not.
        """
        reading, figures = self.reading, self.finding.figures
        if reading is None or any(one.checked.status in ("absent", "conflicting") for one in figures):
            return False
        if self.finding.row_number and _overlap(self.finding.row_number, reading.doubtful):
            return True
        # A wide doubt that merely takes in a converted figure is about something else.
        width = (reading.doubtful.end - reading.doubtful.start) / 3
        for one in (one for one in figures if _overlap(one.span, reading.doubtful)):
            is_converted = one.checked.is_reworded and one.checked.sureness >= _TIED
            if one.checked.status == "derived" or (is_converted and one.span.end - one.span.start >= width):
                return True
        is_exact = any(one.checked.status == "derived" or one.checked.is_distinctive for one in figures)
        return is_exact and reading.not_found > reading.contradicted and _unknown_part(self) is None


class FusedVerifier(Struct, frozen=True):
    """Without a reader, the rules decide, with the verdicts of the judge if that is a model."""

    reader: ClaimReader | None
    judge: Judge
    plan: Plan
    fusion: Fusion

    async def verify(self, answer: str, claims: Claims, reference: Reference) -> Sequence[Verification]:
        appraisals = await self.appraise(answer, claims, reference)

        def verified(span: Span, appraisal: Appraisal) -> Verification:
            found = verification(answer, appraisal, self.fusion, self.judge.name)
            return _with_need(
                answer, claims.statements.get(span) or span.of(answer), found, appraisal, reference
            )

        pairs = zip(claims.spans, appraisals, strict=True)
        return await offload(len(answer), lambda: [verified(*pair) for pair in with_checkpoints(pairs)])

    async def appraise(self, answer: str, claims: Claims, reference: Reference) -> list[Appraisal]:
        """Gather the evidence on each claim. No model is asked about one that the rules settle."""
        found = await offload(len(answer) + reference.size, lambda: findings(answer, claims, reference))
        open_ = [at for at, finding in enumerate(found) if not is_settled(finding)]
        readings: dict[int, Reading] = {}
        if self.reader:
            english = [at for at in open_ if found[at].language == "english"]
            # A claim that something was done is read against a context without the prompt's rules.
            for source in dict.fromkeys(found[at].source for at in english):
                chosen = [at for at in english if found[at].source is source]
                spans, question = [claims.spans[at] for at in chosen], reference.prompt.request
                read = await self.reader.read(question, source.passages, answer, spans, claims.statements)
                readings.update(zip(chosen, read, strict=True))
        else:
            judged = await with_verdicts(tuple((found[at].match,) for at in open_), self.judge, self.plan)
            matches = dict(zip(open_, judged, strict=True))
            found = [replace(f, match=matches[at][0]) if at in matches else f for at, f in enumerate(found)]
        return [Appraisal(finding, readings.get(at), at) for at, finding in enumerate(found)]


def fused_verifier(
    reader: ClaimReader | None, judge: Judge, plan: Plan, fusion: Fusion, _: Reference
) -> Verifier:
    """Choose the rules, with the model if it is there, as the verifier of a request that has a context."""
    return FusedVerifier(reader, judge, plan, fusion)


def is_settled(finding: Finding) -> bool:
    """Whether the rules are sure of a claim, so that no weights decide it."""
    conflict = _conflict(finding)
    is_wrong = conflict is not None and conflict.checked.sureness > _SURE_CONFLICT
    return is_wrong or finding.is_verbatim or (finding.is_method and not _doubted(finding))


def verification(answer: str, appraisal: Appraisal, fusion: Fusion, judge: str) -> Verification:
    """Weigh the evidence on a claim, and say what is wrong with it."""
    finding, reading = appraisal.finding, None if appraisal.is_excused else appraisal.reading
    match = finding.match
    quote = (appraisal.reading and appraisal.reading.quote) or match.quote or None
    score = _score(appraisal, fusion, judge)
    if objection := _objection(answer, finding, quote, score):
        return objection
    if finding.language in _UNREAD and not finding.is_verbatim and not match.by_model:
        # In the context's own language, words that it lacks still count against a claim.
        is_unsupported = finding.language == "unreadable" and score >= _SUPPORTED_BELOW
        if not is_unsupported:
            return Verification(None, "not_found", None, quote, 0.0, _UNREAD[finding.language])
    if score < _SUPPORTED_BELOW:
        return Verification(score, "supported", None, quote, 1 - score)
    disputed = finding.outcome or (match.rival.of if match.rival and match.conflicts else None)
    if reading and reading.contradicted > reading.not_found and quote:
        return Verification(
            score, "contradicted", disputed or _trimmed(answer, reading.doubtful), quote, 1 - score
        )
    if reading:
        return Verification(score, "not_found", _unknown_part(appraisal), quote, 1 - score)
    lacking = next(iter((*(one.span for one in _doubted(finding)), *match.missing)), None)
    if match.conflicts or finding.outcome or match.is_denied_by_model:
        return Verification(score, "contradicted", disputed or lacking, match.quote, 1 - score)
    return Verification(score, "not_found", lacking, quote, 1 - score)


def _with_need(
    answer: str, claim: str, found: Verification, appraisal: Appraisal, reference: Reference
) -> Verification:
    """Say what the context's silence means for a claim. Sources that were only found clear less readily."""
    finding, sources = appraisal.finding, reference.sources
    if sources and sources.purpose == "rewrite" and finding.language == "not_the_contexts":
        return translated(answer, claim, found, finding)
    if sources and found.support == "supported" and not _is_backed(appraisal):
        found = replace(found, support="not_found", span=next(iter(finding.match.missing), None))
    if found.support != "not_found":
        return found
    is_read = found.score is not None and bool(
        appraisal.reading or finding.match.by_model or found.score < _SUPPORTED_BELOW
    )
    return replace(found, need=need_of(answer, claim, finding, reference, is_read))


def _is_backed(appraisal: Appraisal) -> bool:
    """Whether the context says it. The weights also pass a claim that there is merely too little against."""
    finding, reading = appraisal.finding, appraisal.reading
    if reading and not appraisal.is_excused:
        return reading.supported >= _SUPPORTED_BELOW
    return finding.is_method or not (finding.match.missing or finding.match.absent > _MOST_ABSENT)


def _unknown_part(appraisal: Appraisal) -> Span | None:
    """The words that the model doubts, from the first to the last of them that the context lacks."""
    finding, reading = appraisal.finding, appraisal.reading
    lacking = sorted((*finding.unknown, *(one.span for one in _doubted(finding))))
    doubted = [span for span in lacking if reading and _overlap(span, reading.doubtful)]
    return Span(doubted[0].start, doubted[-1].end) if doubted else None


def _score(appraisal: Appraisal, fusion: Fusion, judge: str) -> float:
    finding, match = appraisal.finding, appraisal.finding.match
    if finding.is_verbatim:
        return _VERBATIM
    forms = (appraisal, replace(appraisal, reading=None)) if appraisal.is_excused else (appraisal,)
    score = min(fusion.score("claim", one.signals, judge, 0) or 0.0 for one in forms)
    if finding.is_method and not _doubted(finding):
        return min(score, _METHOD)
    is_judged_denied = match.conflicts and match.by_model and match.by_model.contradicts
    # A model knows better than the rules which names, outcomes and fields are one and the same.
    is_plain = finding.is_denied or finding.outcome if appraisal.reading is None else False
    is_negated = (
        finding.is_denied and ": " not in match.quote and not (match.rival and match.rival.sort == "name")
    )
    if is_judged_denied or is_plain or is_negated:
        # Labelled answers have too few errors that plain for a fit to give them their weight.
        return max(score, SUREST * match.conflict, _UNSOURCED)
    if finding.is_new and appraisal.reading is None and match.by_model is None:
        return max(score, _UNSOURCED)
    return score


def _objection(answer: str, finding: Finding, quote: str | None, score: float) -> Verification | None:
    """Return what the exact rules have against a claim, if they are sure or the weights agree."""
    conflict = _conflict(finding)
    if conflict and (correction := conflict.checked.correction) is not None:
        result = f"{correction:,.{2 if abs(correction) >= 1 else 4}f}".removesuffix(".00")
        reason = f"its own arithmetic gives {result}"
        return Verification(SUREST, "contradicted", conflict.span, quote, 1 - SUREST, reason)
    sureness = conflict.checked.sureness if conflict else 0.0
    if conflict and (
        sureness >= _LIKELY_CONFLICT or conflict.checked.is_unsourced or score >= _SUPPORTED_BELOW
    ):
        score = max(score, SUREST if is_settled(finding) else _UNSOURCED)
        return Verification(score, "contradicted", conflict.span, conflict.quote, 1 - score)
    unsourced = [one for one in _doubted(finding) if one.checked.is_unsourced]
    if unsourced:
        score = max(score, _UNSOURCED)
        return Verification(score, "not_found", unsourced[0].span, quote, 1 - score)
    if finding.miscited and score < _SUPPORTED_BELOW:
        span, number = finding.miscited
        reason = f'it is in passage {number}, and "{shortened(span.of(answer), _QUOTED)}" cites another'
        return Verification(_UNSOURCED, "not_found", span, quote, 1 - _UNSOURCED, reason)
    return None


def _doubted(finding: Finding) -> list[Figured]:
    return [one for one in finding.figures if one.checked.is_doubted]


def _conflict(finding: Finding) -> Figured | None:
    conflicting = (one for one in finding.figures if one.checked.status == "conflicting")
    return max(conflicting, key=lambda one: one.checked.sureness, default=None)


def _trimmed(answer: str, span: Span) -> Span | None:
    words = span.of(answer).lstrip(_PUNCTUATION)
    start = span.end - len(words)
    return Span(start, start + len(words.rstrip(_PUNCTUATION))) if words else None


def _overlap(one: Span, other: Span) -> bool:
    return one.start < other.end and other.start < one.end


def _logit(probability: float) -> float:
    probability = min(max(probability, _LEAST_PROBABILITY), 1 - _LEAST_PROBABILITY)
    return math.log(probability / (1 - probability))


PROVIDERS = (fused_verifier,)
