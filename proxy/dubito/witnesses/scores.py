"""How the witnesses' testimony moves the scores of claims and fields, and what a report says of it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from dubito.calibration.fusion import Fusion
from dubito.claims import dissent
from dubito.claims.conflicts import LIKELY_RIVAL
from dubito.claims.doubt import Doubt, by_facts
from dubito.claims.matching import ClaimMatch
from dubito.claims.reasons import QUOTED_ANSWER, QUOTED_SENTENCE, QUOTED_VALUE, Reason
from dubito.claims.scores import repeats
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.evidence import Backing, Evidence
from dubito.core.generation import Generation
from dubito.core.report import CompetingAnswer, Field
from dubito.core.signals import Signals, SignalTable
from dubito.text.excerpts import shortened
from dubito.text.terms import normalised
from dubito.witnesses.testimony import DirectTestimony, Testimony, Vote, signals_of

OWN = "witness.own_log_odds"
"""The input that holds the score from all the other evidence."""

_LIKELY = 0.5
# A model's certainty is what a witness is there to test, so against dissent no more of it counts than this.
_SUREST = 0.15
_MARGIN = 0.001
_SHOWN_CHARACTERS = 500


def with_witnesses(
    text: str, evidence: Evidence, table: SignalTable, fusion: Fusion, judge: str, whole: float | None
) -> Iterator[Doubt]:
    """Yield the doubt on each claim, as scorer 2 does: by tokens and samples, and then by the witnesses."""
    doubts = by_facts(text, evidence, table, fusion, judge, whole)
    found, kinds = evidence.find(Testimony), evidence.find(ClaimKinds)
    if found is None or kinds is None:
        yield from doubts
        return
    direct = found.direct
    for at, (doubt, matches) in enumerate(zip(doubts, found.claims, strict=True)):
        if direct and at == direct.claim:
            doubt = _on_point(doubt, direct, fusion)
        elif direct and direct.is_conclusion and doubt.score is None:
            doubt = replace(doubt, is_step=True)
        # A witness that gives the same answer may yet dispute a detail in its sentence.
        if matches and not (direct and at == direct.claim and (direct.opening is None or direct.is_disputed)):
            doubt = _on_claim(doubt, matches, claim_signals(matches, kinds, at), found.answers, fusion)
        yield doubt


def with_own(signals: Signals, own: float | None) -> Signals:
    """Return the inputs of a witness model: its signals, and the score without them if there is one."""
    if own is None:
        return signals
    bounded = min(max(own, _SUREST * signals["witness.dissent"], _MARGIN), 1 - _MARGIN)
    return {**signals, OWN: math.log(bounded / (1 - bounded))}


def _on_point(doubt: Doubt, direct: DirectTestimony, fusion: Fusion) -> Doubt:
    votes = direct.votes
    score = fusion.score("answer", with_own(signals_of(votes, direct.wording), doubt.score), "", len(votes))
    if score is None:
        return doubt
    if direct.opening:
        score = direct.opening.score(score, Backing((), tuple(vote.agreement for vote in votes)))
    if doubt.dispute >= _LIKELY:  # A witness may give the same answer, and be silent on a disputed detail.
        score = max(score, doubt.dispute)

    def reasons() -> list[Reason | None]:
        others = {vote.model: vote.said for vote in reversed(votes) if vote.agreement < _LIKELY}
        said = (
            f'the witness {name} says "{shortened(other, QUOTED_ANSWER)}"' for name, other in others.items()
        )
        has_own = not others or (doubt.score or 0) >= _LIKELY
        return [*(doubt.reasons() if has_own else ()), *map(Reason, sorted(said))]

    return Doubt(score, doubt.dispute, reasons, is_whole_answer=True)


def claim_signals(matches: Sequence[ClaimMatch], kinds: ClaimKinds, at: int) -> Signals:
    """Return how the witnesses dispute a claim. That they leave it out says nothing against it."""
    signals = {f"witness.{name}": kinds.closed * value for name, value in dissent.dispute_of(matches).items()}
    return signals | {"witness.early": -math.log1p(at)}


def _on_claim(
    doubt: Doubt,
    matches: Sequence[ClaimMatch],
    signals: Signals,
    answers: Sequence[Generation],
    fusion: Fusion,
) -> Doubt:
    # Another plain word may be a synonym, so only a negation is a denial, and one alone flags nothing.
    denials = sum(match.conflict for match in matches if match.conflicts and not match.rival)
    dispute = max(fusion.score("claim", signals, "", len(matches)) or 0.0, denials / (len(matches) + 1))
    if doubt.score is None:
        is_checked = dispute >= _LIKELY or (not doubt.is_step and any(map(repeats, matches)))
        return Doubt(dispute, reasons=partial(_disputes, matches, answers)) if is_checked else doubt
    if dispute <= doubt.score or (doubt.is_whole_answer and dispute < _LIKELY):
        return doubt
    own = doubt.reasons if doubt.score >= _LIKELY else list
    return replace(doubt, score=dispute, reasons=lambda: [*own(), *_disputes(matches, answers)])


def _disputes(matches: Sequence[ClaimMatch], answers: Sequence[Generation]) -> list[Reason | None]:
    """Say, once for each witness, what it has in the claim's place."""

    def who(words: str) -> str:
        return next((one.model for one in answers if words in one.text), answers[0].model)

    found: dict[str, Reason | None] = {}
    column = sorted(dissent.most_disputed(matches), key=lambda value: -value.sureness)
    for value in (value for at, value in enumerate(column) if not at or value.sureness > LIKELY_RIVAL):
        if value.rival:
            name, rival = who(value.rival), shortened(value.rival, QUOTED_VALUE)
            found.setdefault(
                name, Reason(f"the witness {name} gives another {value.sort}: {rival}", value.of)
            )
    for match in matches:
        if match.denies and match.conflicts:
            name, quote = who(match.quote), shortened(match.quote, QUOTED_SENTENCE)
            found[name] = Reason(f'the witness {name} says "{quote}"')
    return list(found.values())


def heard_fields(
    fields: Sequence[Field], found: Testimony, fusion: Fusion, threshold: float
) -> tuple[Field, ...]:
    """Raise the scores of the fields where a witness has another value. One that agrees clears no fault."""

    def heard(field: Field, votes: Sequence[Vote]) -> Field:
        others = sorted({vote.model for vote in votes if vote.agreement <= _LIKELY})
        if not votes or (field.score is not None and not others):
            return field
        score = fusion.score("answer", with_own(signals_of(votes), field.score), "", len(votes)) or 0.0
        score = round(max(score, field.score or 0), 4)
        if score < threshold or not others:
            return replace(field, score=score, flagged=score >= threshold)
        what = "does something else" if field.tool_call_id and not field.path else "has another value"
        reasons = (field.reason, *(f"the witness {name} {what}" for name in others))
        return replace(field, score=score, flagged=True, reason="; ".join(filter(None, reasons)))

    return tuple(heard(field, found.fields.get((field.tool_call_id, field.path), ())) for field in fields)


def witness_alternatives(direct: DirectTestimony) -> Iterator[CompetingAnswer]:
    """Yield what each witness answered, with its share of that witness's answers."""
    for model, count in Counter(vote.model for vote in direct.votes).items():
        meanings: dict[str | None, list[str]] = {}
        for vote in (vote for vote in direct.votes if vote.model == model):
            key = None if vote.agreement >= _LIKELY else normalised(vote.said)
            meanings.setdefault(key, []).append(vote.said)
        for key, said in sorted(meanings.items(), key=lambda meaning: -len(meaning[1])):
            # Where it agrees, its own wording stays out: nobody has checked what that adds.
            text = shortened(direct.served if key is None else said[0], _SHOWN_CHARACTERS)
            yield CompetingAnswer(text, round(len(said) / count, 4), key is None, model)
