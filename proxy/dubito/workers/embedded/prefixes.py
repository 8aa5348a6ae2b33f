"""Recent prompts' attention caches. An answer, its samples and its white-box calls all begin alike."""

from collections import deque
from typing import Any

from torch import Tensor
from transformers import DynamicCache, DynamicLayer, PreTrainedConfig

# At 80 KB a token, a 360M model keeps 650 MB.
MAX_KEPT_TOKENS = 8192


class Prefixes:
    """For the generation thread alone. A cache's tensors never change in place, so they can be shared."""

    def __init__(self, config: PreTrainedConfig) -> None:
        self._config = config
        self._kept: deque[tuple[str, list[int], list[tuple[Tensor, Tensor]]]] = deque()

    def resume(self, tokens: list[int], salt: str) -> tuple[DynamicCache, int]:
        """A cache for as many of `tokens` as are known, and that number. The last is always left to read."""
        cache = DynamicCache(config=self._config)
        known = ((_shared(kept, tokens[:-1]), layers) for own, kept, layers in self._kept if own == salt)
        count, layers = max(known, key=lambda found: found[0], default=(0, []))
        for at, (keys, values) in enumerate(layers if count else ()):
            cache.update(keys[..., :count, :], values[..., :count, :], at)
        return cache, count

    def keep(self, tokens: list[int], salt: str, cache: DynamicCache) -> None:
        layers: list[Any] = list(cache.layers)
        # Sliding windows and recurrent states cannot be cut back.
        if all(type(layer) is DynamicLayer for layer in layers):
            others = (entry for entry in self._kept if entry[:2] != (salt, tokens))
            self._kept = deque([*others, (salt, tokens, [(layer.keys, layer.values) for layer in layers])])
        while sum(len(kept) for _, kept, _ in self._kept) > MAX_KEPT_TOKENS:
            self._kept.popleft()


def _shared(one: list[int], other: list[int]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
