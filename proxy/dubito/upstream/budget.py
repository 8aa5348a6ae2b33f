"""The tokens that one request's extra calls may spend."""

from msgspec.structs import replace

from dubito.core.errors import Unavailable
from dubito.core.report import Usage
from dubito.upstream.account import DailyQuota
from dubito.wire.api import Request, TokenCount

# Most answers fit, and most context windows have room for it.
_USUAL_LENGTH = 1024
_REASONING_LENGTH = 8192
# A sample cut shorter than this says too little to be worth its prompt.
_LEAST_LENGTH = 256
_TYPICAL_ANSWER = 150


class Budget:
    """Reserved before each call, and settled when the call's real cost is known. Close it at the end."""

    def __init__(self, tokens: int, account: DailyQuota | None = None) -> None:
        self._total = self._left = tokens
        self._account = account
        self._held = 0
        """Taken from the account, and not yet reserved for a call."""
        self._is_account_short = False
        self.usage = Usage()

    async def fit(self, count: int, prompt: int, length: int, in_one_call: bool) -> tuple[int, int]:
        """How many of `count` samples can be paid for, and how long each may be."""
        tokens = await self.secure(prompt * (1 if in_one_call else count) + count * length)
        for affordable in range(count, 0, -1):
            room = (tokens - prompt * (1 if in_one_call else affordable)) // affordable
            if room >= min(length, _LEAST_LENGTH):
                return affordable, min(length, room)
        self.close()
        raise self.shortage()

    async def reserve(self, tokens: int) -> None:
        if await self.secure(tokens) < tokens:
            raise self.shortage()
        self._left -= tokens
        if self._account:
            self._held -= tokens

    def settle(self, reserved: int, cost: TokenCount) -> None:
        unspent = reserved - cost.prompt - cost.completion
        self._left += unspent
        if self._account:
            self._account.give_back(unspent)
        prompt, completion = (
            self.usage.prompt_tokens + cost.prompt,
            self.usage.completion_tokens + cost.completion,
        )
        self.usage = Usage(0, self.usage.calls, prompt, completion)

    def count_call(self) -> None:
        self.usage = replace(self.usage, calls=self.usage.calls + 1)

    def close(self) -> None:
        if self._account:
            self._account.give_back(self._held)
            self._held = 0

    def shortage(self) -> Unavailable:
        if self._account and self._is_account_short:
            limit = self._account.quota.limit
            return Unavailable("budget", f"more calls would pass this key's extra_tokens_per_day ({limit:,})")
        return Unavailable("budget", f"more calls would pass max_extra_tokens ({self._total:,})")

    async def secure(self, tokens: int) -> int:
        """As many of `tokens` as both the request and its key can spend."""
        if self._account is None:
            return min(tokens, self._left)
        if (lacking := min(tokens, self._left) - self._held) > 0:
            taken = await self._account.take(lacking)
            self._held += taken
            self._is_account_short = taken < lacking
        return min(tokens, self._left, self._held)


def wanted_length(client_cap: int | None, is_reasoning: bool, answer: TokenCount | None) -> int:
    length = max(_REASONING_LENGTH if is_reasoning else _USUAL_LENGTH, 2 * answer.completion if answer else 0)
    return min(length, client_cap) if client_cap and client_cap > 0 else length


def has_long_prompt(request: Request) -> bool:
    """Whether all samples in one call cost less than some now and perhaps the rest later.

    With a prompt of P tokens and answers of C, five at once cost P + 5C. Three, and two more for about four
    requests in ten, cost P + 3C + 0.4 (P + 2C). That is more once P is over 3C.
    """
    return (request.prompt_tokens or 0) > 3 * min(request.max_tokens or _TYPICAL_ANSWER, _TYPICAL_ANSWER)
