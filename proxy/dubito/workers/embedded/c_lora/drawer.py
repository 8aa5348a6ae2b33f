"""Compute a text's draws off the event loop, and once for its answer, its samples and its signals."""

import asyncio
import logging
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct
from torch import Tensor

from dubito.core.errors import ApiError
from dubito.workers.embedded.c_lora.classifier import Classifier

log = logging.getLogger(__name__)

KEPT_TEXTS = 256


class Drawn(Struct, frozen=True):
    prompt_tokens: int
    logprobs: Tensor
    """By draw and label."""


class Drawer:
    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        self._kept: OrderedDict[tuple[str, str], Drawn] = OrderedDict()
        # Callers queue at the lock, where one that leaves costs nothing and a twin finds its result kept.
        self._turn = asyncio.Lock()
        # A pass outlives a caller who leaves, and two at once would run each other's hooks.
        self._thread = ThreadPoolExecutor(1, "c-lora")

    async def draw(self, text: str, salt: str = "") -> Drawn:
        """Callers with different salts share nothing, so neither can time what the other has asked."""
        key = (text, salt)
        if key not in self._kept:
            async with self._turn:
                if key not in self._kept:
                    self._kept[key] = await asyncio.wrap_future(self._thread.submit(self._compute, text))
        self._kept.move_to_end(key)
        if len(self._kept) > KEPT_TEXTS:
            self._kept.popitem(last=False)
        return self._kept[key]

    def _compute(self, text: str) -> Drawn:
        prompt = self._classifier.prompt(text)
        try:
            return Drawn(len(prompt), self._classifier.draws(prompt))
        except RuntimeError:  # Out of memory, most likely.
            log.exception("The embedded model failed")
            raise ApiError(500, "generation_failed", "The embedded model failed. See the log.") from None
