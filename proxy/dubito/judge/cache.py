"""Ask a judge only what it has not been asked before."""

import hashlib
import struct
from collections.abc import Sequence

import msgspec

from dubito.core.judging import Judge, Pair, Relation, Vector, embedder_of
from dubito.core.store import Cache
from dubito.judge.lexical import SAME
from dubito.workers.offload import offload

# More than any model is shown. Cutting here keeps a long prompt from being hashed and sent once per pair.
QUESTION_CHARACTERS = 1_000

_KEPT_SECONDS = 24 * 3600
_STORED = struct.Struct("<dd")


class CachedJudge:
    """A judge behind a cache, whose keys are digests and hold no text. Each `scope` has its own entries."""

    def __init__(self, judge: Judge, cache: Cache, scope: str = "") -> None:
        self.name = judge.name
        self._judge = judge
        self._cache = cache
        self._scope = scope

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        characters = sum(len(pair.premise) + len(pair.hypothesis) for pair in pairs)
        keyed = await offload(characters, lambda: [self._keyed(pair) for pair in pairs])
        known = {key: SAME for key, pair in keyed if pair.premise == pair.hypothesis}
        others = {key: pair for key, pair in keyed if key not in known}
        for key, stored in zip(others, await self._cache.get(list(others)), strict=True):
            if stored:
                known[key] = Relation(*_STORED.unpack(stored))

        # Even with nothing to ask, so that a judge that is down is down for cached pairs too.
        unknown = {key: pair for key, pair in others.items() if key not in known}
        judged = dict(zip(unknown, await self._judge.compare(list(unknown.values())), strict=True))
        self._cache.put(
            {key: _STORED.pack(r.entailment, r.contradiction) for key, r in judged.items()}, _KEPT_SECONDS
        )
        known |= judged
        return [known[key] for key, _ in keyed]

    async def embed(self, texts: Sequence[str]) -> list[Vector]:
        return await embedder_of(self._judge).embed(texts)

    def _keyed(self, pair: Pair) -> tuple[bytes, Pair]:
        question = pair.question[-QUESTION_CHARACTERS:].strip()
        pair = Pair(question, pair.premise.strip(), pair.hypothesis.strip())
        return hashlib.blake2b(msgspec.json.encode((self._scope, pair)), digest_size=16).digest(), pair
