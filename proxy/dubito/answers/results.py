"""Scorer 2's comparison of worked results, which knows one by its bold type, and when it is rounded."""

from dubito.answers.compared_texts import compared_texts, end_of, with_results
from dubito.claims.lookup import agrees
from dubito.claims.replies import reply_to
from dubito.core.evidence import Claims, ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt
from dubito.text.conclusion import bold_figure, is_worked, last_sum, stressed_conclusion, value_of


def compared_results(prompt: Prompt, answer: Generation, claims: Claims, samples: Samples) -> ComparedTexts:
    """Return the figures that worked reasoning and its samples come to. For other answers, their texts."""
    request, text = prompt.request, answer.text
    span = None if answer.truncated or claims.kind != "factual" else stressed_conclusion(text)
    finished, left_out = with_results(samples)
    if not (span and finished and is_worked(request, text) and value_of(span.of(text), request)):
        return compared_texts(prompt, answer, claims, samples)
    result = span.of(text)
    results = [result, *(_result_of(request, sample, result) for sample in finished)]
    # Each takes the form of the first that is equal to it.
    alike = (next(one for one in results if _is_equal(one, other)) for other in results)
    own, *theirs = (value_of(one, request) or one for one in alike)
    return ComparedTexts(own, tuple(theirs), are_exact=True, conclusion=span, left_out=left_out)


def _result_of(request: str, sample: str, served: str) -> str:
    """A sample may give its result first. Where that or its last sum could be it, either may agree."""
    if stated := stressed_conclusion(sample):
        return stated.of(sample)
    if (ending := last_sum(sample)) and _is_equal(ending.of(sample), served):
        return served
    if bold := bold_figure(sample):
        return bold.of(sample)
    first = reply_to(request, sample).answer
    return first.text if first and first.figure and first.stress else end_of(sample)


def _is_equal(one: str, other: str) -> bool:
    """Whether two results are one figure, as 3/28 and 10.7% are. A sum has no room for rounding to tens."""
    a, b = (found.figure if (found := reply_to("", text).answer) else None for text in (one, other))
    if not (a and b):
        return one == other
    return (agrees(a, b) or agrees(b, a)) and (a.unit != b.unit or abs(a.amount - b.amount) < 1)
