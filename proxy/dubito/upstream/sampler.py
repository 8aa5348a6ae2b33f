"""Draw samples from an upstream: one call with `n` where that works, single calls otherwise."""

import random

from dubito.core.errors import Unavailable
from dubito.core.generation import Generation
from dubito.core.report import Usage
from dubito.upstream.budget import has_long_prompt, wanted_length
from dubito.upstream.exchange import Exchange
from dubito.upstream.extra_calls import ExtraCalls, Failed
from dubito.upstream.lessons import LESSON_SECONDS, SUSPICION_SECONDS
from dubito.upstream.refusal import UpstreamError
from dubito.upstream.sample_body import SAMPLE_TOP_LOGPROBS, SampleSettings, sample_body
from dubito.wire.api import Request, TokenCount
from dubito.wire.objects import INTEGER, read
from dubito.workers.offload import all_of

# What to give up when the server does not say what it minds, cheapest loss first.
_DISPENSABLE = ("n", "logprobs", "tuning", "seed", "temperature")
# Far more than retries use up.
_SEEDS_PER_SAMPLE = 1000


class UpstreamSampler:
    def __init__(
        self, exchange: Exchange, temperature: float, top_logprobs: int = SAMPLE_TOP_LOGPROBS
    ) -> None:
        self.samples: list[Generation] = []
        self._exchange = exchange
        self._calls = ExtraCalls(exchange)
        self._temperature = temperature
        self._top_logprobs = top_logprobs
        self._next_seed: int | None = None

    @property
    def usage(self) -> Usage:
        return self._exchange.budget.usage

    @property
    def is_round_costly(self) -> bool:
        return has_long_prompt(self._exchange.request) and "n" not in self._refused()

    def start_after(self, count: int) -> None:
        """`count` samples exist already, perhaps from this very seed. To repeat them would fake agreement."""
        self._seed(count * _SEEDS_PER_SAMPLE)

    async def draw(self, count: int) -> None:
        request = self._exchange.request
        require_repeatable(request)
        if request.prompt_tokens is None:  # Only the answer's usage says what a sample would cost.
            await self._exchange.answered.wait()
        wanted = len(self.samples) + count
        await self._draw(count, {})
        if len(self.samples) < wanted:
            raise Unavailable("truncated", "samples reached their length cap before they said anything")

    async def _draw(self, count: int, given_up: dict[str, UpstreamError]) -> None:
        exchange = self._exchange
        refused = self._refused().union(given_up)
        length = wanted_length(exchange.request.max_tokens, exchange.is_reasoning, exchange.answer_tokens)
        in_one_call = "n" not in refused
        affordable, length = await exchange.budget.fit(count, self._prompt_tokens(), length, in_one_call)
        sizes = [affordable] if in_one_call else [1] * affordable
        await all_of(self._draw_in_one_call(size, length, refused, given_up) for size in sizes)
        if affordable < count:
            raise exchange.budget.shortage()

    async def _draw_in_one_call(
        self, count: int, length: int, refused: frozenset[str], given_up: dict[str, UpstreamError]
    ) -> None:
        exchange, request = self._exchange, self._exchange.request
        settings = SampleSettings(count, self._temperature, self._seed(count), length, self._top_logprobs)
        body = sample_body(request, exchange.backend, settings, refused)
        most = TokenCount(self._prompt_tokens(), count * length)
        try:
            output = await self._calls.call(request.api, exchange.target, body, most)
        except Failed as error:
            field = await self._field_to_give_up(error.refusal, refused if count > 1 else refused | {"n"})
            if field is None:
                raise
            await self._draw(count, {**given_up, field: error.refusal})
            return

        generations = output.generations[:count]
        if count == 1 and not generations:
            raise Unavailable("upstream_error", "the upstream answered a call for a sample with no choice")
        self._learn(given_up)
        self.samples += [g for g in generations if g.text or g.tool_calls or not g.truncated]
        if len(generations) < count:  # `n` was ignored.
            exchange.upstream.lessons.learn(exchange.sample_shape, None, "n")
            await self._draw(count - len(generations), given_up)

    async def _field_to_give_up(self, refusal: UpstreamError, refused: frozenset[str]) -> str | None:
        left = [field for field in _DISPENSABLE if field not in refused]
        if not refusal.is_deliberate:
            if not refusal.is_unexplained_crash or "n" in refused:
                return None
            await self._exchange.accepted.wait()
            return "n"  # The server is up, and yet crashed on every attempt at several choices.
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

    def _learn(self, given_up: dict[str, UpstreamError]) -> None:
        exchange = self._exchange
        for field, refusal in given_up.items():
            is_named = field not in ("room", "tuning") and refusal.holds_for_everyone(field)
            # Of fields given up by guessing, only the last is known to have been in the way.
            if is_named or (field != "room" and field == next(reversed(given_up))):
                seconds = LESSON_SECONDS if is_named or refusal.is_deliberate else SUSPICION_SECONDS
                exchange.upstream.lessons.learn(
                    exchange.sample_shape, None if is_named else exchange.caller, field, seconds
                )

    def _refused(self) -> frozenset[str]:
        return self._exchange.refused_fields(self._exchange.sample_shape)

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


def require_repeatable(request: Request) -> None:
    if request.side_effect:
        raise Unavailable("side_effects", f"a request with {request.side_effect} is never sent twice")
    if request.is_batch:
        raise Unavailable("unsupported", "a batch of prompts is not sampled")
