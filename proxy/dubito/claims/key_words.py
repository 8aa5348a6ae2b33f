"""The words of each claim that carry its information, and how unlikely they were."""

from bisect import bisect_right
from collections.abc import Sequence

from dubito.core.evidence import (
    AnswerWithLogprobs,
    ClaimKeyWords,
    Claims,
    ClaimTokens,
    ContentWords,
    KeyWords,
)
from dubito.core.generation import Generation, Prompt, Span, Token
from dubito.policy.plan import Plan
from dubito.text.terms import Term, terms
from dubito.text.token_doubt import token_doubt

_QUESTION_CHARACTERS = 500


def content_words(answer: Generation, claims: Claims) -> ContentWords:
    """Find each claim's content words."""
    found = ((claim.start, terms(claim.of(answer.text))) for claim in claims.spans)
    return ContentWords(tuple(tuple(Span(at + t.start, at + t.end) for t in own) for at, own in found))


def claim_key_words(prompt: Prompt, served: AnswerWithLogprobs, claims: Claims) -> ClaimKeyWords:
    """Measure the key words of each claim."""
    answer = served.answer
    items = answer.trusted_tokens()
    ends = [token.end for token in items]
    asked = {term.key for term in terms(prompt.request[-_QUESTION_CHARACTERS:])}
    return ClaimKeyWords(tuple(_key_words(answer.text, span, asked, items, ends) for span in claims.spans))


def claim_tokens(prompt: Prompt, served: AnswerWithLogprobs, claims: Claims, plan: Plan) -> ClaimTokens:
    """Measure each claim's tokens against the rivals that would change a fact."""
    text, tokens = served.answer.text, served.answer.trusted_tokens()
    return ClaimTokens(
        tuple(token_doubt(text, s, tokens, prompt.question, plan.labels) for s in claims.spans)
    )


def _key_words(
    text: str, claim: Span, asked: set[str], items: Sequence[Token], ends: Sequence[int]
) -> KeyWords | None:
    """The names and numbers that the claim adds to the question, or else its least likely new word.

    Most of a sentence's improbability is about wording. These words are where it is about the facts.
    """
    found = terms(claim.of(text))
    new = [term for term in found if term.key not in asked] or found
    specifics = [term for term in new if term.kind != "word"]
    measured = []
    for term in specifics or new:
        if (indexes := _covering(term, claim.start, items, ends)) is None:
            return None
        measured.append((-sum(items[index].logprob for index in indexes), term, indexes))
    if not measured:
        return None
    nll, weakest, _ = max(measured, key=lambda entry: entry[0])
    if specifics:
        nll = -sum(items[index].logprob for index in {index for *_, indexes in measured for index in indexes})
    return KeyWords(nll, Span(claim.start + weakest.start, claim.start + weakest.end))


def _covering(term: Term, offset: int, items: Sequence[Token], ends: Sequence[int]) -> range | None:
    """The indexes of the tokens that spell the term, or None if any is missing."""
    reached, end = offset + term.start, offset + term.end
    first = index = bisect_right(ends, reached)
    while index < len(items) and items[index].start < end:
        if items[index].start > reached:
            return None
        reached = items[index].end
        index += 1
    return range(first, index) if reached >= end else None
