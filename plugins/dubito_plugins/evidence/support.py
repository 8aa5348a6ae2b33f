"""Each claim, tested against the sentence of each sample that bears most on it."""

from collections.abc import Sequence
from functools import cache
from itertools import islice

from dubito.core.evidence import Claims, ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt, Span
from dubito.core.judging import Judge
from dubito.core.support import ClaimPassages, ClaimSupport, Findings
from dubito.policy.plan import Plan
from dubito.text.claims import claim_spans
from dubito.text.question import read_question
from dubito.text.terms import terms
from dubito_plugins.evidence.findings.consensus import with_consensus
from dubito_plugins.evidence.findings.source import Lookup, Source, compare
from dubito_plugins.evidence.findings.statement import read_statement
from dubito_plugins.evidence.findings.verdicts import with_verdicts


def claim_passages(
    prompt: Prompt, answer: Generation, claims: Claims, samples: Samples, gists: ComparedTexts, plan: Plan
) -> ClaimPassages:
    if gists.conclusion and not _is_measured(plan):
        return ClaimPassages(tuple(() for _ in claims.spans))
    question, source_of = prompt.question, cache(Source)
    asked = read_question(question).given

    def look_up(text: str, found: Claims, others: Sequence[Generation]) -> Findings:
        own = cache(lambda: frozenset(term.key for term in terms(text)))
        lookups: list[list[Lookup]] = []
        for span in found.spans:
            claim = read_statement(text, span, asked, found.statements.get(span))
            sources = [source_of(other.text) for other in others if _reaches(other, span)]
            lookups.append([(claim, source, source.reply_to(claim)) for source in sources])
        findings = iter(compare(question, [lookup for row in lookups for lookup in row]))
        return tuple(
            with_consensus(tuple(islice(findings, len(row))), [source for _, source, _ in row], own)
            for row in lookups
        )

    drawn = samples.items
    of_samples = (
        look_up(sample.text, _claims_of(sample), (answer, *drawn[:at], *drawn[at + 1 :]))
        for at, sample in enumerate(drawn if claims.spans and "luq" in plan.signals else ())
    )
    return ClaimPassages(look_up(answer.text, claims, drawn), tuple(of_samples))


async def claim_support(passages: ClaimPassages, judge: Judge, plan: Plan) -> ClaimSupport:
    if len(passages.items) == 1 and not _is_measured(plan):
        return ClaimSupport(passages.items)  # A lone claim is judged as the whole answer.
    items = await with_verdicts(passages.items, judge, plan, every_sample=_is_measured(plan))
    # The samples' claims have a budget of their own, so that asking for a signal does not move the score.
    others = iter(await with_verdicts(sum(passages.of_samples, ()), judge, plan, every_sample=True))
    return ClaimSupport(items, tuple(tuple(islice(others, len(found))) for found in passages.of_samples))


def _claims_of(sample: Generation) -> Claims:
    return Claims("factual", tuple(claim_spans(sample.text)))


def _is_measured(plan: Plan) -> bool:
    """These signals are about every sentence, even where the score is not."""
    return "selfcheck_nli" in plan.signals or "luq" in plan.signals


def _reaches(sample: Generation, claim: Span) -> bool:
    """A sample that the length cap cut off earlier has had no chance to make the claim."""
    return not sample.truncated or len(sample.text) > claim.start
