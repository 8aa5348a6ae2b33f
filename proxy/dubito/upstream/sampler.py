"""Draw samples from an upstream: one call with `n` where that works, single calls otherwise."""

import asyncio
import random

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from dubito.core.errors import ApiError, Unavailable
from dubito.core.generation import Generation
from dubito.core.offload import offload
from dubito.core.report import Usage
from dubito.upstream.budget import Budget, is_long_prompt, wanted_length
from dubito.upstream.exchange import Exchange
from dubito.upstream.headers import for_extra_call
from dubito.upstream.refusal import Refusal
from dubito.upstream.sample_body import SampleSettings, sample_body
from dubito.upstream.transport import Call, read_all
from dubito.wire.api import Output, Reading, TokenCount, estimate_tokens, work_in
from dubito.wire.objects import INTEGER, MalformedJson, encode, members, read

_ATTEMPTS = 3
# What to give up when the server does not say what it minds, cheapest loss first.
_DISPENSABLE = ("n", "logprobs", "tuning", "seed", "temperature")
_RATE_LIMITED = ("rate_limited", "the upstream is rate limiting, so samples are paused")


class _Passing(Unavailable):
    """A failure that another attempt may not meet."""


class _Refused(Unavailable):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__("upstream_error", f"the upstream answered a call for samples with {refusal.status}")
        self.refusal = refusal


class UpstreamSampler:
    def __init__(self, exchange: Exchange, max_extra_tokens: int, temperature: float) -> None:
        self.samples: list[Generation] = []
        self._exchange = exchange
        self._budget = Budget(max_extra_tokens)
        self._temperature = temperature
        self._next_seed: int | None = None

    @property
    def usage(self) -> Usage:
        spent = self._budget.spent
        return Usage(len(self.samples), self._exchange.extra_calls, spent.prompt, spent.completion)

    @property
    def is_round_costly(self) -> bool:
        request = self._exchange.request
        is_long = is_long_prompt(request.prompt_tokens or 0, request.max_tokens)
        return is_long and "n" not in self._exchange.refused_fields()

    async def draw(self, count: int) -> None:
        request = self._exchange.request
        if request.side_effect:
            raise Unavailable("side_effects", f"a request with {request.side_effect} is never sent twice")
        if request.is_batch:
            raise Unavailable("unsupported", "a batch of prompts is not sampled")
        if request.prompt_tokens is None:  # Only the answer's usage says what a sample would cost.
            await self._exchange.answered.wait()
        wanted = len(self.samples) + count
        await self._draw(count, {})
        if len(self.samples) < wanted:
            raise Unavailable("truncated", "samples reached their length cap before they said anything")

    async def _draw(self, count: int, given_up: dict[str, Refusal]) -> None:
        exchange = self._exchange
        refused = exchange.refused_fields().union(given_up)
        length = wanted_length(exchange.request.max_tokens, exchange.is_reasoning, exchange.answer_tokens)
        affordable, length = self._budget.fit(count, self._prompt_tokens(), length, "n" not in refused)
        sizes = [1] * affordable if "n" in refused else [affordable]
        calls = [self._draw_in_one_call(size, length, refused, given_up) for size in sizes]
        for outcome in await asyncio.gather(*calls, return_exceptions=True):
            if outcome is not None:
                raise outcome
        if affordable < count:
            raise self._budget.shortage()

    async def _draw_in_one_call(
        self, count: int, length: int, refused: frozenset[str], given_up: dict[str, Refusal]
    ) -> None:
        exchange = self._exchange
        try:
            output = await self._call(
                SampleSettings(count, self._temperature, self._seed(count), length), refused
            )
        except _Refused as error:
            field = await self._field_to_give_up(error.refusal, refused if count > 1 else refused | {"n"})
            if field is None:
                raise
            await self._draw(count, {**given_up, field: error.refusal})
            return

        self._learn(given_up)
        generations = output.generations[:count]
        self.samples += [g for g in generations if g.text or g.tool_calls or not g.truncated]
        if len(generations) < count:  # `n` was ignored.
            exchange.upstream.lessons.learn(exchange.shape, None, "n")
            await self._draw(count - len(generations), given_up)

    @retry(
        retry=retry_if_exception_type(_Passing),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_random_exponential(0.2, min=0.1),
        reraise=True,
    )
    async def _call(self, settings: SampleSettings, refused: frozenset[str]) -> Output:
        exchange = self._exchange
        if exchange.upstream.are_samples_paused(exchange.request.prompt.model, exchange.caller):
            raise Unavailable(*_RATE_LIMITED)
        if exchange.upstream.transport.is_busy:
            raise Unavailable("overloaded", "too many samples are under way, so these were shed")
        prompt = self._prompt_tokens()
        reserved, cost = prompt + settings.count * settings.length, TokenCount(0, 0)
        self._budget.reserve(reserved)
        exchange.extra_calls += 1
        try:
            output = await self._send(
                encode(sample_body(exchange.request, exchange.backend, settings, refused))
            )
            cost = output.tokens or TokenCount(prompt, estimate_tokens(*(g.text for g in output.generations)))
        finally:
            self._budget.settle(reserved, cost)
        if not output.generations and settings.count == 1:
            raise _Passing("upstream_error", "the upstream answered a call for a sample with no choices")
        return output

    async def _send(self, body: bytes) -> Output:
        exchange, upstream = self._exchange, self._exchange.upstream
        call = Call("POST", exchange.target, for_extra_call(exchange.headers), body, is_extra=True)
        try:
            reply = await upstream.transport.send(call)
            received = await read_all(reply)
            parsed = members(received) if reply.status == 200 else {}
        except (ApiError, MalformedJson):
            raise _Passing("upstream_error", "a call for samples got no readable reply") from None
        if "choices" in parsed or "output" in parsed:
            return await offload(
                work_in(received), lambda: exchange.request.api.read_reply(parsed, Reading())[1]
            )
        if reply.status == 429:
            upstream.pause_samples(exchange.request.prompt.model, exchange.caller, reply.headers)
            raise Unavailable(*_RATE_LIMITED)
        error = _Refused(Refusal.of(reply.status, received))
        if error.refusal.is_deliberate:
            raise error
        may_pass = reply.status >= 500 or reply.status in (200, 408, 409, 424)
        raise (_Passing if may_pass else Unavailable)(error.skipped.code, error.skipped.message)

    async def _field_to_give_up(self, refusal: Refusal, refused: frozenset[str]) -> str | None:
        left = [field for field in _DISPENSABLE if field not in refused]
        if named := next(
            (field for field in reversed(left) if field != "tuning" and refusal.names(field)), None
        ):
            return named
        if refusal.names("length") and not refusal.is_out_of_room and "length" not in refused:
            return "length"
        # The client's request itself may be at fault. Then its own call fails too, and cancels this one.
        await self._exchange.accepted.wait()
        # With less room than the cap, the context window is the tighter cap.
        if refusal.is_out_of_room and "room" not in refused and not self._exchange.request.max_tokens:
            return "room"
        if not self._exchange.backend.sample_fields:
            left = [field for field in left if field != "tuning"]
        return left[0] if left else None

    def _learn(self, given_up: dict[str, Refusal]) -> None:
        exchange = self._exchange
        for field, refusal in given_up.items():
            is_named = field not in ("room", "tuning") and refusal.holds_for_everyone(field)
            # Of fields given up by guessing, only the last is known to have been in the way.
            if is_named or (field != "room" and field == next(reversed(given_up))):
                exchange.upstream.lessons.learn(exchange.shape, None if is_named else exchange.caller, field)

    def _prompt_tokens(self) -> int:
        measured, estimated = self._exchange.answer_tokens, self._exchange.request.prompt_tokens
        if measured is None and estimated is None:
            raise Unavailable("budget", "part of the prompt is stored upstream, so its cost is unknown")
        return measured.prompt if measured else estimated or 0

    def _seed(self, count: int) -> int:
        """Repeatable if the client's call is. vLLM gives choice i the seed plus i, so calls take ranges."""
        if self._next_seed is None:
            self._next_seed = random.Random(
                read(self._exchange.request.body.get("seed"), INTEGER)
            ).getrandbits(30)
        self._next_seed += count
        return self._next_seed - count
