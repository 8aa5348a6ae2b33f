"""What scoring works with beyond one request: a scorer, its plugins and the judges."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec import Struct, field

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.generation import Prompt
from dubito.core.judging import Judge, Pair, Relation, Vector, embedder_of
from dubito.core.sources import AuxiliaryModel, ModelAccess
from dubito.core.store import Cache
from dubito.judge.cache import CachedJudge
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import Scorer
from dubito.store.memory import MemoryCache
from dubito.text.language import is_english

# About 100,000 pairs.
PAIR_CACHE_BYTES = 32 * 2**20
_NOT_ENGLISH = Skipped("language", "the NLI model reads only English")
_SNIFFED_CHARACTERS = 2000


class Judges(Struct):
    """The word rules, and the model that a policy would rather have judge, if any."""

    lexical: Judge
    model: Judge | None = None
    is_model_optional: bool = False
    """The operator chose `auto`, so using the lexical judge for another language is as planned."""
    from_auxiliary: Callable[[AuxiliaryModel], Judge] | None = None
    """Makes the `llm` judge for each request. It takes the place of `model`."""
    model_name: str | None = None
    """The model behind either, if it is not the one that answers."""


class Engine(Struct, frozen=True):
    """A scorer with its plugins and judges. Policies that choose the same ones share it."""

    scorer: Scorer
    registry: Registry
    judges: Judges
    pairs: Cache = field(default_factory=lambda: MemoryCache(PAIR_CACHE_BYTES))

    def judge_of(
        self, prompt: Prompt, answer: str, access: ModelAccess | None, caller: str = ""
    ) -> tuple[Judge, Skipped | None]:
        """Return the judge for an answer, and the reason if it is a lesser one than the policy asks for."""
        judges = self.judges
        if judges.from_auxiliary and access:
            judge = judges.from_auxiliary(access.auxiliary)
        elif judges.model and is_english(f"{prompt.question}\n{answer[:_SNIFFED_CHARACTERS]}"):
            judge = judges.model
        else:
            return judges.lexical, _NOT_ENGLISH if judges.model and not judges.is_model_optional else None
        scope = (
            f"{caller} {judge.name} {judges.model_name or prompt.model}"  # No caller sees another's verdicts.
        )
        return CachedJudge(judge, self.pairs, scope), None


class WatchedJudge:
    """A judge under a deadline that remembers its failure, so that the answer can be judged afresh.

    Two judges' verdicts don't mix: the weights were fitted on one at a time.
    """

    def __init__(self, judge: Judge, deadline: float) -> None:
        self.name = judge.name
        self.failure: Skipped | None = None
        self._judge = judge
        self._deadline = deadline

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        if self.failure is None:
            try:
                async with asyncio.timeout_at(self._deadline):
                    return await self._judge.compare(pairs)
            except Unavailable as error:
                self.failure = self.failure or error.skipped
            except TimeoutError:
                self.failure = self.failure or LATE
        raise Unavailable.of(self.failure)

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A failure here leaves the judge's verdicts as good as they were."""
        async with asyncio.timeout_at(self._deadline):
            return await embedder_of(self._judge).embed(texts)
