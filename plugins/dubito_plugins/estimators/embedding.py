"""The samples' distance from the answer among sentence embeddings.

Reimers and Gurevych, "Sentence-BERT" (2019). Another number or name moves an embedding very little.
"""

from statistics import fmean

from dubito import Embeddings


def embedding_distance(embeddings: Embeddings) -> float:
    """One minus the mean cosine similarity."""
    return 1 - fmean(
        sum(a * b for a, b in zip(embeddings.answer, sample, strict=True)) for sample in embeddings.samples
    )
