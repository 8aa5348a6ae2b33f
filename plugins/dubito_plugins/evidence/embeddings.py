"""The answer and its samples as vectors."""

from msgspec import Struct

from dubito.core.evidence import ComparedTexts
from dubito.core.judging import Judge, Vector, embedder_of


class Embeddings(Struct, frozen=True):
    """The gists as vectors of length 1."""

    answer: Vector
    samples: tuple[Vector, ...]


async def embeddings(gists: ComparedTexts, judge: Judge) -> Embeddings:
    texts = list(dict.fromkeys((gists.answer, *gists.samples)))
    vectors = dict(zip(texts, await embedder_of(judge).embed(texts), strict=True))
    return Embeddings(vectors[gists.answer], tuple(vectors[text] for text in gists.samples))
