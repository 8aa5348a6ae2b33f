"""Scorer 2's comparison of worked results, which knows one by its bold type, and when it is rounded."""

from collections.abc import Sequence

from dubito.answers.compared_texts import compared_texts, end_of
from dubito.claims.replies import reply_to
from dubito.core.evidence import Claims, ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt
from dubito.text.conclusion import bold_figure, is_worked, stressed_conclusion, value_of


def compared_results(prompt: Prompt, answer: Generation, claims: Claims, samples: Samples) -> ComparedTexts:
    """Return the figures that worked reasoning and its samples come to. For other answers, their texts."""
    request, text = prompt.request, answer.text
    span = None if answer.truncated or claims.kind != "factual" else stressed_conclusion(text)
    finished = [sample.text for sample in samples.items if not sample.truncated]
    if not (span and finished and is_worked(request, text) and value_of(span.of(text), request)):
        return compared_texts(prompt, answer, claims, samples)
    results = _in_one_form([span.of(text), *(_result_of(request, sample) for sample in finished)])
    own, *theirs = (value_of(result, request) or result for result in results)
    left_out = frozenset(at for at, sample in enumerate(samples.items) if sample.truncated)
    return ComparedTexts(own, tuple(theirs), are_exact=True, conclusion=span, left_out=left_out)


def _result_of(request: str, sample: str) -> str:
    """A sample may give its result first, and no steps."""
    if found := stressed_conclusion(sample) or bold_figure(sample):
        return found.of(sample)
    first = reply_to(request, sample).answer
    return first.text if first and first.stress else end_of(sample)


def _in_one_form(results: Sequence[str]) -> list[str]:
    """Replace each result by the first that has the same figure, as 3/28 has that of 10.7%."""
    figures = {text: one for text in results if (one := reply_to("", text).answer) and one.figure}
    return [
        next(text for text, one in figures.items() if text == result or one.is_like(figures[result]))
        if result in figures
        else result
        for result in results
    ]
