"""The tokens and the money that extra calls may spend: for one request, and for one key in a day."""

import asyncio
import contextlib
import math
import time
from bisect import bisect_right
from collections.abc import AsyncIterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import Unavailable
from dubito.core.report import Usage
from dubito.core.store import Counters, Quota
from dubito.upstream.prices import Prices
from dubito.upstream.target import Target
from dubito.wire.api import Request, TokenCount

# Most answers fit, and most context windows have room for it.
_USUAL_LENGTH = 1024
_REASONING_LENGTH = 8192
# A sample cut shorter than this says too little to be worth its prompt.
_LEAST_LENGTH = 256
_TYPICAL_ANSWER = 150
FREE = TokenCount(0, 0)
_DAY_SECONDS = 24 * 3600
# Money is counted in whole numbers of these parts of a dollar.
_PARTS = 10**7


class DailyQuota:
    """A key's daily allowance of tokens or of money. One request charges the day (UTC) on which it began."""

    def __init__(self, counters: Counters, key: str, limit: int, of: str = "tokens") -> None:
        day = int(time.time() // _DAY_SECONDS)
        self.quota = Quota(f"{of}:{key}:{day}", limit, expires=(day + 2) * _DAY_SECONDS)
        self._counters = counters

    @classmethod
    def of_money(cls, counters: Counters, key: str, dollars: float) -> "DailyQuota":
        return cls(counters, key, round(dollars * _PARTS), "cost")

    async def take(self, tokens: int) -> int:
        """As many of `tokens` as are left."""
        taking = asyncio.ensure_future(self._counters.take(self.quota, tokens))
        try:
            return await asyncio.shield(taking)
        except asyncio.CancelledError:  # The store may have counted them already.
            taking.add_done_callback(lambda done: None if done.cancelled() else self.give_back(done.result()))
            raise

    def give_back(self, tokens: int) -> None:
        if tokens:
            self._counters.add(self.quota, -tokens)


class Bill(Struct):
    """What a call has taken, as far as is known."""

    tokens: TokenCount = FREE


class LengthCaps(Struct, frozen=True):
    """The length caps that would do for a sample."""

    least: int
    """With less, it is not worth its prompt."""
    ample: int
    """Fewer samples are drawn rather than give each less."""
    most: int


class Budget:
    """The tokens that one request's extra calls may spend. Close it at the end."""

    def __init__(
        self,
        tokens: int,
        daily: DailyQuota | None = None,
        prices: Prices | None = None,
        money: DailyQuota | None = None,
    ) -> None:
        self._prices, self._money = prices, money
        self._total = self._left = tokens
        self._daily = daily
        self._held = 0
        """Taken from the daily quota, and not yet reserved for a call."""
        self._held_money = 0
        self.is_quota_short = self._is_money_short = False
        self.usage = Usage(cost=0.0)

    @property
    def left(self) -> int:
        """The tokens that the request's own cap still allows."""
        return self._left

    def cost(self, target: Target, tokens: TokenCount) -> float | None:
        """Return what these tokens of a model cost, or None if its price is unknown."""
        cost = self._prices.cost(target.model, tokens, target.upstream) if self._prices else None
        return None if cost is None else round(cost, 9)

    async def fit(
        self, target: Target, count: int, prompt: int, room: LengthCaps, in_one_call: bool
    ) -> tuple[int, int]:
        """How many of `count` samples can be paid for, and how long each may be."""

        def price(samples: int, length: int) -> int:
            calls = 1 if in_one_call else samples
            return calls * self._price(target, TokenCount(prompt, samples // calls * length))

        money = await self._secure_money(price(count, room.most))
        tokens = await self.secure(prompt * (1 if in_one_call else count) + count * room.most)
        for affordable in range(count, 0, -1):
            length = min(room.most, (tokens - prompt * (1 if in_one_call else affordable)) // affordable)
            if self._is_money_short:
                length = bisect_right(range(length + 1), money, key=partial(price, affordable)) - 1
            if length >= (room.ample if affordable > 1 else room.least):
                return affordable, length
        self.close()
        raise self.shortage()

    @contextlib.asynccontextmanager
    async def spend(self, target: Target, most: TokenCount) -> AsyncIterator[Bill]:
        """Reserve `most` for one call, or raise `Unavailable`. On exit, charge what the bill then says."""
        reserved, bill = most.prompt + most.completion, Bill()
        if await self._secure_money(set_aside := self._price(target, most)) < set_aside:
            raise self.shortage()
        self._held_money -= set_aside
        try:
            if await self.secure(reserved) < reserved:
                raise self.shortage()
        except BaseException:
            self._settle(set_aside, 0.0)
            raise
        self._left -= reserved
        if self._daily:
            self._held -= reserved
        self.count_call()
        try:
            yield bill
        except asyncio.CancelledError:
            bill.tokens = TokenCount(most.prompt, 0)  # The upstream has read the prompt, and bills it.
            raise
        finally:
            spent, usage, cost = bill.tokens, self.usage, self.cost(target, bill.tokens)
            unspent = reserved - spent.prompt - spent.completion
            self._left += unspent
            if self._daily:
                self._daily.give_back(unspent)
            self._settle(set_aside, cost)
            self.usage = replace(
                usage,
                prompt_tokens=usage.prompt_tokens + spent.prompt,
                completion_tokens=usage.completion_tokens + spent.completion,
                cost=None if cost is None or usage.cost is None else round(usage.cost + cost, 9),
            )

    def _price(self, target: Target, tokens: TokenCount) -> int:
        """What a call takes of the key's money. One of unknown price could pass any cap, so is not made."""
        if self._money is None:
            return 0
        if (cost := self.cost(target, tokens)) is None:
            raise Unavailable("budget", "this key has extra_cost_per_day, and the model is not in prices")
        return math.ceil(cost * _PARTS)

    async def _secure_money(self, wanted: int) -> int:
        if self._money and (lacking := wanted - self._held_money) > 0:
            taken = await self._money.take(lacking)
            self._held_money += taken
            self._is_money_short = taken < lacking
        return min(wanted, self._held_money)

    def _settle(self, set_aside: int, cost: float | None) -> None:
        if self._money and cost is not None:
            self._money.give_back(set_aside - math.ceil(round(cost * _PARTS, 2)))

    def count_call(self) -> None:
        self.usage = replace(self.usage, calls=self.usage.calls + 1)

    def close(self) -> None:
        if self._daily:
            self._daily.give_back(self._held)
            self._held = 0
        if self._money:
            self._money.give_back(self._held_money)
            self._held_money = 0

    def shortage(self) -> Unavailable:
        if self._money and self._is_money_short:
            limit = self._money.quota.limit / _PARTS
            return Unavailable("budget", f"more calls would pass this key's extra_cost_per_day ({limit:g})")
        if self._daily and self.is_quota_short:
            limit = self._daily.quota.limit
            return Unavailable("budget", f"more calls would pass this key's extra_tokens_per_day ({limit:,})")
        return Unavailable("budget", f"more calls would pass max_extra_tokens ({self._total:,})")

    async def secure(self, tokens: int) -> int:
        """Set aside as many of `tokens` as both the request and its key can spend, and return how many."""
        if self._daily is None:
            return min(tokens, self._left)
        if (lacking := min(tokens, self._left) - self._held) > 0:
            taken = await self._daily.take(lacking)
            self._held += taken
            self.is_quota_short = taken < lacking
        return min(tokens, self._left, self._held)


def room_for(cap: int | None, thinks: bool, answer: int | None, usual: int, cut_at: int) -> LengthCaps:
    """Return the room for a sample, within the client's `cap`.

    `answer` is the tokens that this request's answer took, and `usual` those that the model's answers take.
    `cut_at` is a length that has proved too little for this request.
    """
    expected = answer or usual
    most = max(_REASONING_LENGTH if thinks else _USUAL_LENGTH, 2 * expected, 2 * cut_at)
    least = ample = max(_LEAST_LENGTH, cut_at * 5 // 4)
    if thinks:  # Half of a text is some evidence, but half of the reasoning is none.
        least = max(least, answer or 0)
        ample = most if cut_at and not answer else max(least, expected * 5 // 4)
    return LengthCaps(*(min(length, cap) if cap and cap > 0 else length for length in (least, ample, most)))


def has_long_prompt(request: Request) -> bool:
    """Whether all samples in one call cost less than some now and perhaps the rest later.

    With a prompt of P tokens and answers of C, five at once cost P + 5C. Three, and two more for about four
    requests in ten, cost P + 3C + 0.4 (P + 2C). That is more once P is over 3C.
    """
    cap = request.max_tokens or request.default_cap or _TYPICAL_ANSWER
    return (request.prompt_tokens or 0) > 3 * min(cap, _TYPICAL_ANSWER)
