"""Each claim, tested against the context."""

from dubito.core.evidence import Claims, Context
from dubito.core.generation import Generation
from dubito.core.grounding import ContextPassages, Grounding
from dubito.core.judging import Judge, Pair
from dubito.text.search import SentenceIndex


def context_passages(answer: Generation, claims: Claims, context: Context) -> ContextPassages:
    text = "\n\n".join(context.passages)
    index = SentenceIndex(text)
    found = (sorted(index.relevant(span.of(answer.text), 3)) for span in claims.spans)
    return ContextPassages(tuple(" ".join(span.of(text) for span in spans) for spans in found))


async def grounding(answer: Generation, claims: Claims, passages: ContextPassages, judge: Judge) -> Grounding:
    pairs = [
        Pair("", text, span.of(answer.text)) for span, text in zip(claims.spans, passages.items, strict=True)
    ]
    return Grounding(tuple(await judge.compare(pairs)))
