"""What an upstream has refused, so that one failed attempt is the whole price."""

import time
from collections.abc import Callable, Hashable

from dubito.upstream.memory import TTLCache
from dubito.wire.api import Request

LESSON_SECONDS = 600
_STRIKES = 3
SUSPICION_SECONDS = 60
_NOTHING: frozenset[str] = frozenset()
# No server's support for logprobs, `n` or seeds turns on whether a request has these.
_EVERYDAY_FIELDS = frozenset(
    (
        *("stream", "stream_options", "user", "safety_identifier", "prompt_cache_key", "metadata", "store"),
        *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    )
)


def shape_of(request: Request) -> Hashable:
    """Servers refuse combinations, such as logprobs with tools, rather than single fields."""
    effort = request.body.get("reasoning_effort") or request.body.get("reasoning") or b""
    fields = frozenset(request.body) - _EVERYDAY_FIELDS
    return request.prompt.model, request.api.path, fields, bytes(effort), request.max_tokens == 1


class UnsupportedFields:
    """A lesson is learned only when a call succeeds without the field that it failed with.

    It holds for everyone only if the server named the field and did not blame the key. Otherwise it holds for
    that caller alone, so that nobody's odd request or restricted key can switch scoring off for others.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._refused: TTLCache[frozenset[str]] = TTLCache(clock)
        self._strikes: TTLCache[int] = TTLCache(clock)

    def refused(self, shape: Hashable, caller: str) -> frozenset[str]:
        return (self._refused.get((shape, None)) or _NOTHING) | (
            self._refused.get((shape, caller)) or _NOTHING
        )

    def learn(self, shape: Hashable, caller: str | None, field: str, seconds: float = LESSON_SECONDS) -> None:
        known = self._refused.get((shape, caller)) or _NOTHING
        self._refused.put((shape, caller), known | {field}, seconds)

    def suspect(self, shape: Hashable, caller: str, field: str) -> None:
        """A bare 500 may be chance. Several in a row, each cured by leaving the field out, are not."""
        strikes = (self._strikes.get((shape, caller)) or 0) + 1
        self._strikes.put((shape, caller), strikes, LESSON_SECONDS)
        if strikes >= _STRIKES:
            self.learn(shape, caller, field, SUSPICION_SECONDS)

    def acquit(self, shape: Hashable, caller: str) -> None:
        self._strikes.forget((shape, caller))
