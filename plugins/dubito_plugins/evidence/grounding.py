"""Each claim, tested against the context."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from dubito.core.evidence import Claims, Context
from dubito.core.finding import ClaimMatch
from dubito.core.generation import Generation, Prompt, Span
from dubito.core.grounding import ContextPassages, Grounding
from dubito.core.judging import Judge, Relation
from dubito.policy.plan import Plan
from dubito.text.question import read_question
from dubito.text.search import Sentence
from dubito.text.sentences import sentences
from dubito.text.term import NOT, YES
from dubito_plugins.evidence.findings.context import searchable
from dubito_plugins.evidence.findings.source import Source, compare
from dubito_plugins.evidence.findings.statement import Statement, read_statement
from dubito_plugins.evidence.findings.verdicts import with_verdicts

_SENTENCES = 3
_QUESTION_CHARACTERS = 500
# "Where is my order 123?" takes for granted that there is one. A yes-or-no question grants nothing.
_OPEN_QUESTION = re.compile(r"(?i)\b(?:who|what|when|where|why|how)\b(?!.* or )")


def context_passages(prompt: Prompt, answer: Generation, claims: Claims, context: Context) -> ContextPassages:
    if not claims.spans:
        return ContextPassages(())
    source, question = Source(searchable(context.passages, prompt)), _last_question(prompt.request)
    asked = read_question(prompt.request).given
    statements = [
        read_statement(answer.text, span, asked, claims.statements.get(span)) for span in claims.spans
    ]
    is_granted = prompt.request in context.passages and bool(_OPEN_QUESTION.search(question.text))
    lookups = [(claim, source, _bearing_on(claim, question, source, len(statements))) for claim in statements]
    findings = []
    for claim, finding in zip(statements, compare("", lookups), strict=True):
        keys = {term.key for term in claim.terms}
        if keys in ({YES}, {NOT}):
            finding = _yes_or_no(YES in keys, question, source)
        elif (
            is_granted and len(keys) > 1 and keys <= {t.key for t in question.terms} and not finding.conflicts
        ):
            finding = _settled(question.text)
        findings.append(finding)
    return ContextPassages(tuple(findings))


async def grounding(passages: ContextPassages, judge: Judge, plan: Plan) -> Grounding:
    judged = await with_verdicts(tuple((finding,) for finding in passages.items), judge, plan)
    return Grounding(tuple(finding for (finding,) in judged))


def _last_question(request: str) -> Statement:
    tail = request[-_QUESTION_CHARACTERS:]
    spans = sentences(tail) or [Span(0, 0)]
    asking = [span for span in spans if span.of(tail).endswith(("?", "？"))]
    return read_statement(tail, (asking or spans)[-1], frozenset())


def _bearing_on(claim: Statement, question: Statement, source: Source, claims: int) -> Sequence[Sentence]:
    """A bare "1912" says nothing of what it is about, so the question says it."""
    if claims > 1 or not claim.is_bare:
        return source.index.search(claim.terms, _SENTENCES)
    keys, topic = {term.key for term in claim.terms}, {term.key for term in question.terms}
    found = source.index.search((*claim.terms, *question.terms), _SENTENCES)
    found += source.index.search(claim.terms, 1)
    best = max(
        found, key=lambda sentence: (len(sentence.keys & keys), len(sentence.keys & topic)), default=None
    )
    if best is None:
        return []
    # The number may be in the context, but about something else.
    if all(term.kind == "number" for term in claim.terms):
        for other in found:
            has_number = any(term.kind == "number" and term.key not in topic for term in other.terms)
            if has_number and other.keys & topic > best.keys & topic:
                return [other]
    return [best]


def _yes_or_no(is_yes: bool, question: Statement, source: Source) -> ClaimMatch:
    """A bare yes claims what the question says, and a bare no the opposite."""
    (finding,) = compare("", [(question, source, source.index.search(question.terms, _SENTENCES))])
    finding = replace(finding, pair=None, rival=None, missing=())  # They are about the question's text.
    if is_yes:
        return finding
    if finding.conflicts:
        return _settled(finding.quote)
    stated = finding.by_words.entailment
    return replace(finding, by_words=Relation(0.0, stated), conflict=stated, absent=1.0, scattered=1.0)


def _settled(quote: str) -> ClaimMatch:
    return ClaimMatch(quote, None, Relation(1.0, 0.0), 0.0, None, (), 0.0, 0.0)
