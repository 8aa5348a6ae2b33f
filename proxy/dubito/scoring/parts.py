"""What scoring works with, beyond one request."""

from collections.abc import Callable
from functools import cached_property

from msgspec import Struct, field

from dubito.calibration.fusion import Fusion
from dubito.core.errors import Skipped
from dubito.core.generation import Prompt
from dubito.core.judging import Judge
from dubito.core.sources import AuxiliaryModel
from dubito.core.store import Cache
from dubito.judge.cache import CachedJudge
from dubito.scoring.judging import Judges
from dubito.scoring.observing import rules_digest
from dubito.scoring.registry import Registry
from dubito.store.memory import MemoryCache

# About 100,000 pairs.
PAIR_CACHE_BYTES = 32 * 2**20


class Engine(Struct, frozen=True, dict=True):
    registry: Registry
    fusion: Fusion
    judges: Judges
    consulting_judge: Callable[[AuxiliaryModel], Judge] | None = None
    """Makes a judge for each request, which takes the place of `judges.model`."""
    judge_model: str | None = None
    """The model behind either, if it is not the one that answers."""
    pairs: Cache = field(default_factory=lambda: MemoryCache(PAIR_CACHE_BYTES))

    @cached_property
    def rules(self) -> str:
        return rules_digest(self.fusion)

    def judge_of(
        self, prompt: Prompt, answer: str, consultant: AuxiliaryModel | None, caller: str = ""
    ) -> tuple[Judge, Skipped | None]:
        """With the reason, if it is a lesser one than was asked for. Verdicts are cached for each caller."""
        judge, failure = self.judges.choose(prompt.question, answer)
        if self.consulting_judge and consultant:
            judge = self.consulting_judge(consultant)
        if judge is self.judges.lexical:
            return judge, failure
        scope = f"{caller} {judge.name} {self.judge_model or prompt.model}"
        return CachedJudge(judge, self.pairs, scope), None
