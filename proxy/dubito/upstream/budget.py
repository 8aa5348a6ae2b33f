"""The tokens that one request's extra calls may spend."""

from msgspec.structs import replace

from dubito.core.errors import Unavailable
from dubito.core.report import Usage
from dubito.wire.api import Request, TokenCount

# Most answers fit, and most context windows have room for it.
_USUAL_LENGTH = 1024
_REASONING_LENGTH = 8192
# A sample cut shorter than this says too little to be worth its prompt.
_LEAST_LENGTH = 256
_TYPICAL_ANSWER = 150


class Budget:
    """Reserved before each call, and settled when the call's real cost is known."""

    def __init__(self, tokens: int) -> None:
        self._total = self._left = tokens
        self.usage = Usage()

    def fit(self, count: int, prompt: int, length: int, in_one_call: bool) -> tuple[int, int]:
        """How many of `count` samples can be paid for, and how long each may be."""
        for affordable in range(count, 0, -1):
            room = (self._left - prompt * (1 if in_one_call else affordable)) // affordable
            if room >= min(length, _LEAST_LENGTH):
                return affordable, min(length, room)
        raise self.shortage()

    def reserve(self, tokens: int) -> None:
        if tokens > self._left:
            raise self.shortage()
        self._left -= tokens

    def settle(self, reserved: int, cost: TokenCount) -> None:
        self._left += reserved - cost.prompt - cost.completion
        prompt, completion = (
            self.usage.prompt_tokens + cost.prompt,
            self.usage.completion_tokens + cost.completion,
        )
        self.usage = Usage(0, self.usage.calls, prompt, completion)

    def count_call(self) -> None:
        self.usage = replace(self.usage, calls=self.usage.calls + 1)

    def shortage(self) -> Unavailable:
        return Unavailable("budget", f"more calls would pass max_extra_tokens ({self._total:,})")


def wanted_length(client_cap: int | None, is_reasoning: bool, answer: TokenCount | None) -> int:
    length = max(_REASONING_LENGTH if is_reasoning else _USUAL_LENGTH, 2 * answer.completion if answer else 0)
    return min(length, client_cap) if client_cap and client_cap > 0 else length


def has_long_prompt(request: Request) -> bool:
    """Whether all samples in one call cost less than some now and perhaps the rest later.

    With a prompt of P tokens and answers of C, five at once cost P + 5C. Three, and two more for about four
    requests in ten, cost P + 3C + 0.4 (P + 2C). That is more once P is over 3C.
    """
    return (request.prompt_tokens or 0) > 3 * min(request.max_tokens or _TYPICAL_ANSWER, _TYPICAL_ANSWER)
