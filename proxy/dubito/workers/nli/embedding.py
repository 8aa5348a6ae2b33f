"""The embedding model, which shares the judge's process. Few requests need it, so the first one loads it."""

from collections.abc import Sequence
from functools import cached_property

from sentence_transformers import SentenceTransformer

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class EmbeddingModel:
    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        self._name = name

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Vectors of length 1. Raises `OSError` when the model cannot be had."""
        found = self._encoder.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        vectors: list[list[float]] = found.tolist()
        return vectors

    @cached_property
    def _encoder(self) -> SentenceTransformer:
        encoder: SentenceTransformer
        try:
            encoder = SentenceTransformer(self._name, local_files_only=True)
        except (OSError, ValueError):  # Not cached, or only in part.
            encoder = SentenceTransformer(self._name)
        return encoder
