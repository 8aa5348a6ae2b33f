"""Each claim of a longer answer, tested against the few sentences of each sample that bear on it."""

from dubito.core.evidence import Claims, Samples
from dubito.core.generation import Generation, Prompt, Span
from dubito.core.judging import Judge, Pair, Relation
from dubito.core.support import ClaimPassages, ClaimSupport
from dubito.text.search import SentenceIndex

_SENTENCES_PER_PASSAGE = 2
_SILENT = Relation(0.0, 0.0)


def claim_passages(answer: Generation, claims: Claims, samples: Samples) -> ClaimPassages:
    if len(claims.spans) < 2:  # A lone claim is the answer, which is compared as a whole.
        return ClaimPassages(tuple(() for _ in claims.spans))
    indexed = [(sample, SentenceIndex(sample.text)) for sample in samples.items]
    return ClaimPassages(
        tuple(
            tuple(
                _passage(span.of(answer.text), sample, index)
                for sample, index in indexed
                if _reaches(sample, span)
            )
            for span in claims.spans
        )
    )


async def claim_support(
    prompt: Prompt, answer: Generation, claims: Claims, passages: ClaimPassages, judge: Judge
) -> ClaimSupport:
    question = prompt.question
    pairs = [
        Pair(question, passage, span.of(answer.text))
        for span, found in zip(claims.spans, passages.items, strict=True)
        for passage in found
        if passage
    ]
    judged = iter(await judge.compare(pairs) if pairs else ())
    return ClaimSupport(
        tuple(tuple(next(judged) if p else _SILENT for p in found) for found in passages.items)
    )


def _reaches(sample: Generation, claim: Span) -> bool:
    """A sample that the length cap cut off earlier has had no chance to make the claim."""
    return not sample.truncated or len(sample.text) > claim.start


def _passage(claim: str, sample: Generation, index: SentenceIndex) -> str:
    return " ".join(span.of(sample.text) for span in sorted(index.relevant(claim, _SENTENCES_PER_PASSAGE)))
