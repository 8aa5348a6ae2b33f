"""What the witnesses say of an answer's point, of each claim and of each field.

Their answers are compared as samples are, but never together with the model's own.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct

from dubito.answers.agreement import agreement, overlaps
from dubito.answers.direct import DirectAnswer, backing, direct_answer
from dubito.answers.results import compared_results
from dubito.calibration.fusion import Fusion
from dubito.claims.matching import ClaimMatches
from dubito.claims.opening import Opening
from dubito.claims.samples import slot_matches
from dubito.claims.triage import classified_sentences, factual_steps
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.errors import Skipped, Unavailable
from dubito.core.evidence import (
    AnswerWithLogprobs,
    Backing,
    Claims,
    ComparedTexts,
    Context,
    FieldEvidence,
    Overlaps,
    Samples,
    WitnessSamples,
)
from dubito.core.generation import ASSERT_NOTHING, Generation, Prompt
from dubito.core.judging import Judge
from dubito.core.signals import Signals
from dubito.fields.checks import checked_fields
from dubito.fields.context import ContextValues
from dubito.policy.plan import Plan
from dubito.text.claims import declines
from dubito.text.labels import label_in
from dubito.text.sentences import sentences
from dubito.text.terms import normalised
from dubito.text.triage import sentence_kinds
from dubito.workers.offload import offload

UNKNOWN_SURENESS = 0.5
"""Of a lone answer with no logprobs."""

_DECLINED = Skipped("declined", "the witnesses declined to answer, or did not know")
# Only of so short an answer is the tokens' probability that of its meaning.
_BARE_LETTERS = 40
_HALF = 0.5
_OPENING_LETTERS, _FEWEST_WORDS = 300, 3

FieldKey = tuple[str | None, str]
"""A field's tool call and path."""


class Vote(Struct, frozen=True):
    """One answer of a witness, on one point."""

    model: str
    agreement: float
    """From 0 for something else to 1 for the same."""
    sureness: float
    """How far its own tokens, or another answer of a witness, back what it says."""
    said: str = ""


def signals_of(votes: Sequence[Vote], wording: float | None = None) -> Signals:
    """Return the signals that a point's votes give. `wording` is how far their words differ from its own."""
    dissent = 1 - fmean(vote.agreement for vote in votes)
    return {
        "witness.dissent": dissent,
        "witness.firm_dissent": fmean((1 - vote.agreement) * vote.sureness for vote in votes),
        "witness.wording": dissent if wording is None else wording,
    }


class DirectTestimony(Struct, frozen=True):
    """The witnesses' votes on the direct answer: the first claim, or the conclusion of worked reasoning."""

    claim: int
    """The position of the claim that gives it."""
    served: str
    votes: tuple[Vote, ...]
    wording: float
    opening: Opening | None
    """None for a conclusion or a label."""
    is_conclusion: bool = False

    @property
    def is_disputed(self) -> bool:
        return any(vote.agreement < _HALF for vote in self.votes)


class Testimony(Struct, frozen=True):
    """All that the witnesses say of one answer."""

    answers: tuple[Generation, ...]
    """Theirs, without those that decline."""
    direct: DirectTestimony | None
    claims: ClaimMatches
    fields: dict[FieldKey, tuple[Vote, ...]]

    @property
    def lone_dissenter(self) -> str | None:
        """The witness that gave the only answer, if that differs or is unclear."""
        is_unclear = self.direct and any(vote.agreement <= _HALF for vote in self.direct.votes)
        is_lone = len(self.answers) == 1
        return self.answers[0].model if is_lone and (is_unclear or witness_dissent(self) > _HALF) else None


async def testimony(
    given: WitnessSamples,
    prompt: Prompt,
    plan: Plan,
    served: AnswerWithLogprobs,
    claims: Claims,
    kinds: ClaimKinds,
    judge: Judge,
    fusion: Fusion,
    context: Context | None,
    values: ContextValues | None,
) -> Testimony:
    """Compare the witnesses' answers with the served one."""
    if claims.kind in ASSERT_NOTHING:
        raise Unavailable.of(ASSERT_NOTHING[claims.kind])
    answer = served.answer
    size = answer.size + sum(one.size for one in given.items)
    answers = await offload(size, lambda: tuple(one for one in given.items if _answers(prompt, plan, one)))
    if not answers:
        raise Unavailable.of(_DECLINED)
    samples = Samples(answers)

    def compare() -> tuple[ComparedTexts, Overlaps, ClaimMatches]:
        texts = compared_results(prompt, answer, claims, samples)
        facts = factual_steps(prompt, answer, claims, texts)
        matches = slot_matches(prompt, answer, claims, samples, texts, facts, plan, fusion)
        return texts, overlaps(prompt, texts), matches.items

    texts, whole, matches = await offload(size, compare)
    if claims.kind != "factual":
        fields = await _on_fields(prompt, plan, answer, claims, answers, context, values)
        labelled = _on_label(answer, answers, plan.labels)
        return Testimony(answers, None, matches, dict.fromkeys(fields, labelled) if labelled else fields)
    if votes := _on_label(answer, answers, plan.labels):
        at = _conclusion_at(claims, texts)
        wording = 1 - fmean(vote.agreement for vote in votes)
        return Testimony(
            answers, DirectTestimony(at, texts.answer, votes, wording, None, at > 0), matches, {}
        )
    opening = (
        None if texts.conclusion else Opening(answer.text, claims.spans[0], prompt.question, kinds, answers)
    )
    if opening and not (opening.rivals or opening.is_the_answer(has_sources=context is not None)):
        return Testimony(answers, None, matches, {})
    direct = await offload(size, lambda: direct_answer(prompt, answer, claims, samples, texts, whole))
    judged = await agreement(prompt, texts, whole, judge)
    backed = await backing(prompt, direct, texts, judged, judge)
    votes = _on_point(answers, direct, backed)
    at, said = _conclusion_at(claims, texts), direct.texts.answer
    found = DirectTestimony(at, said, votes, _wording(direct), opening, opening is None)
    return Testimony(answers, found, matches, {})


def witness_dissent(found: Testimony) -> float:
    """The share of the witnesses' answers that differ, on the point, claim or field where most do."""
    points = [*found.fields.values(), *([found.direct.votes] if found.direct else ())]
    return max(
        [
            *(1 - fmean(vote.agreement for vote in votes) for votes in points),
            *(fmean(match.conflicts for match in matches) for matches in found.claims if matches),
        ],
        default=0.0,
    )


def _answers(prompt: Prompt, plan: Plan, said: Generation) -> bool:
    """Whether a witness commits itself. What follows "I don't know, but" is a guess."""
    if plan.labels and label_in(said.text, plan.labels) is not None:
        return True
    kind = classified_sentences(prompt, said, None).kind
    if kind != "factual":
        return kind not in ASSERT_NOTHING
    first = next((span.of(said.text) for span in sentences(said.text[:_OPENING_LETTERS])), "")
    kinds = sentence_kinds(first)
    return len(first.split()) < _FEWEST_WORDS or (kinds.not_found < max(kinds) and not declines(first))


def _conclusion_at(claims: Claims, texts: ComparedTexts) -> int:
    end = texts.conclusion.end if texts.conclusion else 0
    return max((at for at, span in enumerate(claims.spans) if span.start < end), default=0)


def _sureness(said: Generation, seconded: Sequence[float]) -> float:
    """`seconded` says how far each other answer of a witness gives the same."""
    known = [max(seconded)] if seconded else []
    if isinstance(said.tokens, tuple) and said.tokens and len(said.text) <= _BARE_LETTERS:
        known.append(math.exp(sum(token.logprob for token in said.tokens)))
    return fmean(known) if known else UNKNOWN_SURENESS


def _on_label(answer: Generation, answers: Sequence[Generation], labels: Sequence[str]) -> tuple[Vote, ...]:
    if not labels or (served := label_in(answer.text, labels)) is None:
        return ()
    chosen = [(one, label) for one in answers if (label := label_in(one.text, labels)) is not None]
    if not chosen:
        raise Unavailable("declined", "the witnesses gave none of the labels")
    return tuple(
        Vote(
            one.model,
            float(label == served),
            _sureness(one, [float(other == label) for b, (_, other) in enumerate(chosen) if b != a]),
            labels[label],
        )
        for a, (one, label) in enumerate(chosen)
    )


def _on_point(answers: Sequence[Generation], direct: DirectAnswer, backed: Backing) -> tuple[Vote, ...]:
    compared = [one for at, one in enumerate(answers) if at not in direct.texts.left_out]
    shorts = direct.by_short_answer
    has_rival = any(short and short.stance == "other" for short in shorts)

    def seconds(a: int, b: int) -> float:
        one, other = (short and short.answer for short in (shorts[a], shorts[b]))
        if one and other and one.is_like(other):
            return 1.0
        stances = {short and short.stance for short in (shorts[a], shorts[b])}
        return 0.0 if "unclear" in stances or stances == {"same", "other"} else direct.by_facts[a + 1][b + 1]

    def vote(at: int) -> Vote:
        one, degree, short = compared[at], backed.degrees[at], shorts[at]
        sureness = _sureness(one, [seconds(at, b) for b in range(len(compared)) if b != at])
        if short and short.stance == "unclear":
            # Other words are no dissent, unless another answer puts the same thing in its place.
            degree = 0.0 if has_rival or sureness > _HALF else _HALF
        return Vote(one.model, degree, sureness, backed.samples[at])

    return tuple(map(vote, range(len(compared))))


def _wording(direct: DirectAnswer) -> float:
    """Half for not being the same to the letter, and half for saying more than the answer does."""
    own, relations = normalised(direct.texts.answer), direct.by_words.rows[0][1:]
    pairs = zip(direct.texts.samples, relations, strict=True)
    return 1 - fmean(((normalised(said) == own) + relation.entailment) / 2 for said, relation in pairs)


async def _on_fields(
    prompt: Prompt,
    plan: Plan,
    answer: Generation,
    claims: Claims,
    answers: Sequence[Generation],
    context: Context | None,
    values: ContextValues | None,
) -> dict[FieldKey, tuple[Vote, ...]]:
    async def against(one: Generation, others: Sequence[Generation]) -> Sequence[FieldEvidence]:
        found = checked_fields(
            prompt, plan, AnswerWithLogprobs(one), claims, Samples(tuple(others)), context, values
        )
        return [field for field in (await found).items if field.agreement]

    def place(field: FieldEvidence, of: Generation) -> tuple[str | None, str]:
        """Calls have other ids in each answer. Another tool altogether stands in the same place."""
        tools = (call.name for call in of.tool_calls if call.id == field.tool_call_id and field.path)
        return next(tools, None), field.path

    votes: dict[FieldKey, tuple[Vote, ...]] = {}
    for at, one in enumerate(answers):
        others = (*answers[:at], *answers[at + 1 :])
        is_alike = bool(one.tool_calls) == bool(answer.tool_calls)
        own = await against(one, others) if others and is_alike else ()
        seconded = {place(field, one): max(field.agreement) for field in own}
        for field in await against(answer, [one]):
            sureness = seconded.get(place(field, answer), UNKNOWN_SURENESS)
            key = field.tool_call_id, field.path
            votes[key] = (*votes.get(key, ()), Vote(one.model, field.agreement[0], sureness))
    return votes
