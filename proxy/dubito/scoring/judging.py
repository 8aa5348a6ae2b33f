"""Which judge reads an answer, and what happens when a model cannot."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.judging import Judge, Pair, Relation, Vector, embedder_of
from dubito.text.language import is_english

_NOT_ENGLISH = Skipped("language", "the NLI model reads only English")
_SNIFFED_CHARACTERS = 2000


class Judges(Struct):
    lexical: Judge
    model: Judge | None = None
    is_model_optional: bool = False
    """The operator chose `auto`, so using the lexical judge for another language is as planned."""

    def choose(self, question: str, answer: str) -> tuple[Judge, Skipped | None]:
        if self.model is None:
            return self.lexical, None
        if is_english(f"{question}\n{answer[:_SNIFFED_CHARACTERS]}"):
            return self.model, None
        return self.lexical, None if self.is_model_optional else _NOT_ENGLISH


class WatchedJudge:
    """Remembers a failure, so that the answer can be judged afresh: two judges' verdicts don't mix."""

    def __init__(self, judge: Judge) -> None:
        self.name = judge.name
        self.failure: Skipped | None = None
        self._judge = judge

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        if self.failure:
            raise Unavailable(self.failure.code, self.failure.message)
        try:
            return await self._judge.compare(pairs)
        except Unavailable as error:
            self.failure = error.skipped
            raise
        except asyncio.CancelledError:
            self.failure = LATE
            raise

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A failure here leaves the judge's verdicts as good as they were."""
        return await embedder_of(self._judge).embed(texts)
