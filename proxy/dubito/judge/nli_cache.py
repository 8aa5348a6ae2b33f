"""Ask a model only what it has not been asked before."""

import hashlib
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from dubito.core.judging import Pair, Relation
from dubito.core.offload import offload

CACHED_PAIRS = 100_000

# More than any model is shown. Cutting here keeps a long prompt from being hashed and sent once per pair.
QUESTION_CHARACTERS = 1_000

_SAME = Relation(entailment=1.0, contradiction=0.0)


class RelationCache:
    """Remembers the most recently used answers of `ask`. Keys are digests, so it retains no text."""

    def __init__(
        self, ask: Callable[[Sequence[Pair]], Awaitable[list[Relation]]], size: int = CACHED_PAIRS
    ) -> None:
        self._ask = ask
        self._size = size
        self._relations: OrderedDict[bytes, Relation] = OrderedDict()

    async def compare(self, pairs: Sequence[Pair]) -> list[Relation]:
        characters = sum(len(pair.premise) + len(pair.hypothesis) for pair in pairs)
        keyed = await offload(characters, lambda: [_keyed(pair) for pair in pairs])

        # Held here, because other requests may evict from the cache while this one waits.
        known: dict[bytes, Relation] = {}
        unknown: dict[bytes, Pair] = {}
        for key, pair in keyed:
            if pair.premise == pair.hypothesis:
                known[key] = _SAME
            elif key in self._relations:
                self._relations.move_to_end(key)
                known[key] = self._relations[key]
            else:
                unknown[key] = pair

        if unknown:
            for key, relation in zip(unknown, await self._ask(list(unknown.values())), strict=True):
                known[key] = self._relations[key] = relation
            while len(self._relations) > self._size:
                self._relations.popitem(last=False)
        return [known[key] for key, _ in keyed]


def _keyed(pair: Pair) -> tuple[bytes, Pair]:
    pair = Pair(pair.question[-QUESTION_CHARACTERS:].strip(), pair.premise.strip(), pair.hypothesis.strip())
    return hashlib.blake2b(msgspec.json.encode(pair), digest_size=16).digest(), pair
