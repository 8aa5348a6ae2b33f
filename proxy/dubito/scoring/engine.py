"""What scoring works with beyond one request: a scorer, its plugins and the judges."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from msgspec import Struct, field

from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.generation import Prompt, Span
from dubito.core.judging import VERIFIER, ClaimReader, Judge, Pair, Reading, Relation, Vector, embedder_of
from dubito.core.sources import AuxiliaryModel, ModelAccess
from dubito.core.store import Cache
from dubito.judge.cache import CachedJudge
from dubito.judge.client import NO_NLI, SharedModel
from dubito.scoring.registry import Registry
from dubito.scoring.scorers import Scorer
from dubito.store.memory import MemoryCache
from dubito.text.language import is_english

T = TypeVar("T")

# About 100,000 pairs.
PAIR_CACHE_BYTES = 32 * 2**20
_NOT_ENGLISH = Skipped("language", "the NLI model reads only English")
_NOT_READ = Skipped("language", "the verifier reads only English")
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
    reader: ClaimReader | None = None
    """The verifier, which checks claims against a context while the others compare samples."""

    @property
    def name(self) -> str:
        """What serves if all goes well."""
        if self.from_auxiliary:
            return "llm"
        return self.model.name if self.model else VERIFIER if self.reader else self.lexical.name

    @property
    def shares_only_verifier(self) -> bool:
        """Whether the shared judge has no NLI model, which is no fault where it serves the verifier."""
        return bool(self.reader) and isinstance(self.model, SharedModel) and self.model.problem == NO_NLI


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
        elif judges.model and not judges.shares_only_verifier and is_all_english(prompt, answer):
            judge = judges.model
        else:
            return judges.lexical, _NOT_ENGLISH if judges.model and not judges.is_model_optional else None
        scope = (
            f"{caller} {judge.name} {judges.model_name or prompt.model}"  # No caller sees another's verdicts.
        )
        return CachedJudge(judge, self.pairs, scope), None

    def reader_of(self, answer: str) -> tuple[ClaimReader | None, Skipped | None]:
        """Return the verifier for an answer, or else the reason if the policy asks for it."""
        judges = self.judges
        # Not by the question, which often carries a table or JSON that passes for no language.
        if judges.reader is None or is_english(answer[:_SNIFFED_CHARACTERS]):
            return judges.reader, None
        return None, None if judges.is_model_optional else _NOT_READ


def is_all_english(prompt: Prompt, answer: str) -> bool:
    """Whether the question is English as well as the answer."""
    return is_english(f"{prompt.question}\n{answer[:_SNIFFED_CHARACTERS]}")


class _Watched:
    """A model under a deadline that remembers its failure, so that the answer can be judged afresh.

    Two judges' verdicts don't mix: the weights were fitted on one at a time.
    """

    def __init__(self, deadline: float) -> None:
        self.failure: Skipped | None = None
        self._deadline = deadline

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        if self.failure is None:
            try:
                async with asyncio.timeout_at(self._deadline):
                    return await call()
            except Unavailable as error:
                self.failure = self.failure or error.skipped
            except TimeoutError:
                self.failure = self.failure or LATE
        raise Unavailable.of(self.failure)


class WatchedReader(_Watched):
    """The verifier of one answer. It reads a claim once, even if the rest is judged afresh."""

    def __init__(self, reader: ClaimReader, deadline: float, known: dict[object, Reading]) -> None:
        """`known` holds the request's readings so far, as a stream's start is scored again and again."""
        super().__init__(deadline)
        self.has_read = False
        self._reader = reader
        self._known = known

    async def read(
        self,
        question: str,
        passages: Sequence[str],
        answer: str,
        spans: Sequence[Span],
        statements: Mapping[Span, str] | None = None,
    ) -> list[Reading]:
        shared, stated = hash(tuple(passages)), statements or {}
        keys = {span: (shared, hash(answer[: span.end]), span, stated.get(span)) for span in spans}
        if new := [span for span, key in keys.items() if key not in self._known]:
            read = await self._call(partial(self._reader.read, question, passages, answer, new, statements))
            self._known.update(zip(map(keys.get, new), read, strict=True))
        self.has_read = True
        return [self._known[keys[span]] for span in spans]


class WatchedJudge(_Watched):
    """The model judge of one answer."""

    def __init__(self, judge: Judge, deadline: float) -> None:
        super().__init__(deadline)
        self.name = judge.name
        self._judge = judge

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        return await self._call(partial(self._judge.compare, pairs))

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        """A failure here leaves the judge's verdicts as good as they were."""
        async with asyncio.timeout_at(self._deadline):
            return await embedder_of(self._judge).embed(texts)
