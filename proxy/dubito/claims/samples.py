"""Each claim, tested against the sentence of each sample that bears most on it."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice

from msgspec import Struct

from dubito.calibration.fusion import Fusion
from dubito.claims.consensus import by_consensus
from dubito.claims.entailment import with_verdicts
from dubito.claims.matching import ClaimMatch, ClaimMatches, Lookup, SearchableText, WithRivals, compare
from dubito.claims.rivals import RivalFinder
from dubito.claims.statement import read_statement
from dubito.claims.triage import FactualSteps
from dubito.core.evidence import ClaimRelations, Claims, ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt, Span, is_cut_alike
from dubito.core.judging import Judge, Relation
from dubito.policy.plan import Plan
from dubito.text.claims import claim_spans
from dubito.text.question import read_question


class SampleMatches(Struct, frozen=True):
    """What the samples' words show of each claim, before a model is asked."""

    items: ClaimMatches
    of_samples: tuple[ClaimMatches, ...] = ()
    """Each sample's own claims, tested against the answer and the other samples, if a signal needs that."""


class ClaimSupport(Struct, frozen=True):
    """The same, with the model's verdicts on the claims that it was asked about."""

    items: ClaimMatches
    of_samples: tuple[ClaimMatches, ...] = ()


def sample_matches(
    prompt: Prompt,
    answer: Generation,
    claims: Claims,
    samples: Samples,
    texts: ComparedTexts,
    facts: FactualSteps,
    plan: Plan,
) -> SampleMatches:
    """Look each claim up in each sample, as scorer 1 does."""
    return _look_up_all(by_consensus, prompt, answer, claims, samples, texts, facts, plan)


def slot_matches(
    prompt: Prompt,
    answer: Generation,
    claims: Claims,
    samples: Samples,
    texts: ComparedTexts,
    facts: FactualSteps,
    plan: Plan,
    fusion: Fusion,
) -> SampleMatches:
    """Look each claim up in each sample, as scorer 2 does."""
    finder = RivalFinder(fusion, prompt)
    return _look_up_all(lambda _: finder.for_text(), prompt, answer, claims, samples, texts, facts, plan)


def _look_up_all(
    rivals_for: Callable[[str], WithRivals],
    prompt: Prompt,
    answer: Generation,
    claims: Claims,
    samples: Samples,
    texts: ComparedTexts,
    facts: FactualSteps,
    plan: Plan,
) -> SampleMatches:
    only_facts = texts.conclusion and not plan.judges_every_sentence
    if only_facts and not facts.spans:
        return SampleMatches(tuple(() for _ in claims.spans))
    question, source_of = prompt.question, cache(SearchableText)
    asked = read_question(question).given

    def look_up(said: Generation, found: Claims, others: Sequence[Generation]) -> ClaimMatches:
        with_rivals = rivals_for(said.text)
        statements = [
            read_statement(said.text, span, asked, found.statements.get(span)) for span in found.spans
        ]
        lookups: list[list[Lookup]] = []
        reaching: list[list[Generation]] = []
        for span, claim in zip(found.spans, statements, strict=True):
            is_checked = not only_facts or span in facts.spans
            reaching.append([other for other in others if is_checked and _reaches(other, span)])
            sources = [source_of(other.text) for other in reaching[-1]]
            lookups.append([(claim, source, source.reply_to(claim)) for source in sources])
        matches = iter(compare(question, [lookup for row in lookups for lookup in row]))
        rows = (
            [
                (match, source_of(other.text))
                for other, match in zip(row, islice(matches, len(row)), strict=True)
                if is_cut_alike(other, said) or not _ends_inside(other, span, match)
            ]
            for span, row in zip(found.spans, reaching, strict=True)
        )
        return tuple(
            with_rivals(claim, tuple(match for match, _ in row), [source for _, source in row])
            for claim, row in zip(statements, rows, strict=True)
        )

    drawn = samples.items
    of_samples = (
        look_up(sample, _claims_of(sample), (answer, *drawn[:at], *drawn[at + 1 :]))
        for at, sample in enumerate(drawn if claims.spans and "luq" in plan.signals else ())
    )
    return SampleMatches(look_up(answer, claims, drawn), tuple(of_samples))


async def claim_support(claims: Claims, by_words: SampleMatches, judge: Judge, plan: Plan) -> ClaimSupport:
    """Add the judge's verdicts to the matches."""
    if claims.kind == "factual" and len(by_words.items) == 1 and not plan.judges_every_sentence:
        return ClaimSupport(by_words.items)  # A lone claim is judged as the whole answer.
    items = await with_verdicts(by_words.items, judge, plan, every_sample=plan.judges_every_sentence)
    # The samples' claims have a budget of their own, so that asking for a signal does not move the score.
    others = iter(await with_verdicts(sum(by_words.of_samples, ()), judge, plan, every_sample=True))
    return ClaimSupport(items, tuple(tuple(islice(others, len(found))) for found in by_words.of_samples))


def claim_relations(support: ClaimSupport) -> ClaimRelations:
    """Reduce the matches to what a plugin reads of them."""

    def relation(match: ClaimMatch) -> Relation:
        found = match.relation
        return Relation(found.entailment, 1 - found.entailment) if found is match.by_words else found

    def relations(claims: ClaimMatches) -> tuple[tuple[Relation, ...], ...]:
        return tuple(tuple(map(relation, matches)) for matches in claims)

    return ClaimRelations(relations(support.items), tuple(map(relations, support.of_samples)))


def _claims_of(sample: Generation) -> Claims:
    return Claims("factual", tuple(claim_spans(sample.text)))


def _reaches(sample: Generation, claim: Span) -> bool:
    """A sample that the length cap cut off earlier has had no chance to make the claim."""
    return not sample.truncated or len(sample.text) > claim.start


def _ends_inside(sample: Generation, claim: Span, match: ClaimMatch) -> bool:
    """Whether a sample was cut off on its way through a claim, before it stated or disputed all of it."""
    is_near = len(sample.text) < claim.end or bool(match.quote and sample.text.rstrip().endswith(match.quote))
    # The last word may be only the start of one, as 19 is of 1912.
    disputes = not sample.text.endswith(match.rival.text) if match.rival else match.conflicts
    return sample.truncated and is_near and not disputes and bool(match.missing or match.absent)
