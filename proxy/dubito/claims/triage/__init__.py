"""Tell what kind of answer was served, and which of its sentences are claims.

Scorer 1 reads a sentence's wording by lists of phrases, and scorer 2 by learned classifiers. Under both,
wording excuses no sentence: one with a figure, a date or a name that the request lacks is a claim.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from dubito.claims.triage.classified import ClassifiedTriage
from dubito.claims.triage.listed import ListedTriage
from dubito.claims.triage.request import Request
from dubito.core.errors import Unavailable
from dubito.core.evidence import Claims, ComparedTexts, Context
from dubito.core.generation import Generation, Kind, Prompt, Span, Unchecked
from dubito.core.limits import MAX_CLAIMS
from dubito.text.conclusion import calculates, is_arithmetic
from dubito.text.content import sort_of_number
from dubito.text.json_data import json_in, json_span
from dubito.text.markdown import code_spans
from dubito.text.words import Term


class Sentences(Struct, frozen=True):
    """The answer's kind, its claims before a model splits any, and the parts of it that are not checked."""

    kind: Kind
    spans: tuple[Span, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()


class FactualSteps(Struct, frozen=True):
    """The claims of worked reasoning that bring in a fact. The other steps stand or fall with its result."""

    spans: frozenset[Span]


class _Triage(Protocol):
    """One scorer's reading of an answer's text, given its request and its context."""

    def claims(self) -> tuple[Span, ...]:
        """Return the sentences that assert something, in order."""

    def beside_call(self, claims: tuple[Span, ...]) -> dict[Span, bool]:
        """Return the sentences beside a tool call, each with whether to check it.

        There a model mostly says what it will do, in words that no sample or context repeats.
        """

    def declines(self) -> bool:
        """Whether the text refuses, or pleads ignorance."""

    def is_fiction(self) -> bool:
        """Whether only invention was asked for. An app that asks for grounding still gets it."""


def sentences(prompt: Prompt, answer: Generation, context: Context | None) -> Sentences:
    """Tell the answer's kind and find its claims, as scorer 1 does."""
    return _sentences(ListedTriage, prompt, answer, context)


def classified_sentences(prompt: Prompt, answer: Generation, context: Context | None) -> Sentences:
    """Tell the answer's kind and find its claims, as scorer 2 does."""
    return _sentences(ClassifiedTriage, prompt, answer, context)


def factual_steps(prompt: Prompt, answer: Generation, claims: Claims, texts: ComparedTexts) -> FactualSteps:
    """Find the steps before a conclusion that have a new name, or a new figure that is not worked out."""
    if texts.conclusion is None:
        return FactualSteps(frozenset())
    text, request = answer.text, Request(prompt)
    has_sums = is_arithmetic(prompt.request, text, texts.conclusion)

    def is_fact(span: Span) -> bool:
        new = (term for term, _ in request.lacks(text, span))
        return not calculates(span.of(text)) and any(not has_sums or _is_year(term) for term in new)

    return FactualSteps(frozenset(filter(is_fact, claims.spans)))


def _sentences(
    read: Callable[[str, Request, Context | None], _Triage],
    prompt: Prompt,
    answer: Generation,
    context: Context | None,
) -> Sentences:
    text = answer.text
    if answer.refused and not text.strip() and not answer.tool_calls:
        return Sentences("refusal")
    if not answer.tool_calls and (json_in(text) is not None or (prompt.wants_json and text.strip())):
        return Sentences("structured")
    triage = read(text, Request(prompt, [call.arguments for call in answer.tool_calls]), context)
    spans = triage.claims()
    if len(spans) > MAX_CLAIMS:
        raise Unavailable(
            "too_many_claims", f"the answer has more than Dubito's limit of {MAX_CLAIMS:,} claims"
        )
    code = tuple(Unchecked("code", span.start, span.end) for span in code_spans(text))
    if answer.tool_calls:
        beside = triage.beside_call(spans)
        rest = (Unchecked("beside_tool_call", span.start, span.end) for span in beside if not beside[span])
        return Sentences("tool_call", tuple(span for span in beside if beside[span]), (*code, *rest))
    if (data := json_span(text)) and _is_all_that_is_said(answer, data, spans):
        return Sentences("structured")
    if not spans and triage.declines():
        return Sentences("refusal", (), code)
    if text.strip() and triage.is_fiction():
        return Sentences("creative")
    return Sentences("factual" if spans else "no_claims", spans, code)


def _is_all_that_is_said(answer: Generation, data: Span, spans: Sequence[Span]) -> bool:
    """JSON that was cut off, or a valid block between pleasantries. A broken one may be an example."""
    is_meant = answer.truncated or json_in(data.of(answer.text)) is not None
    return is_meant and all(data.start <= span.start < data.end for span in spans)


def _is_year(term: Term) -> bool:
    return term.kind == "number" and sort_of_number(term) == "year"
