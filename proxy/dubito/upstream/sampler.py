"""Draw samples from an upstream: one call with `n` where that works, single calls otherwise."""

import random

from msgspec import Raw, Struct

from dubito.core.backend import Backend
from dubito.core.errors import Unavailable
from dubito.core.generation import Generation
from dubito.upstream.budget import has_long_prompt, wanted_length
from dubito.upstream.errors import UpstreamError
from dubito.upstream.exchange import Exchange
from dubito.upstream.extra_calls import CallFailed, ExtraCalls
from dubito.upstream.upstream import GUESSED_SECONDS, KNOWN_SECONDS
from dubito.wire.api import Request, TokenCount
from dubito.wire.objects import INTEGER, Members, raw, read
from dubito.workers.offload import all_of

# What to give up when the server does not say what it minds, cheapest loss first.
_DISPENSABLE = ("n", "logprobs", "tuning", "seed", "temperature")
# Far more than retries use up.
_SEEDS_PER_SAMPLE = 1000
# Two, so that a token of probability 1 can be told from a placeholder.
SAMPLE_TOP_LOGPROBS = 2
_NARROWING = ("top_p", "top_k", "min_p", "top_a", "typical_p", "top_n_sigma", "mirostat", "samplers")
_SEARCHING = ("best_of", "use_beam_search", "do_sample", "prediction")
_OF_THE_CLIENTS_REPLY = ("stream", "stream_options", "store", "metadata", "prompt_logprobs")
_REQUEST_IDS = ("request_id", "rid")  # vLLM and SGLang refuse one that is in use.
_OUR_OWN = ("n", "seed", "random_seed", "temperature", "logprobs", "top_logprobs", "include")
_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict")
_DROPPED = frozenset(_NARROWING + _SEARCHING + _OF_THE_CLIENTS_REPLY + _REQUEST_IDS + _OUR_OWN + _LENGTHS)


class SampleSettings(Struct, frozen=True):
    """How the samples of one call are drawn."""

    count: int
    temperature: float
    seed: int
    length: int
    top_logprobs: int


class UpstreamSampler:
    """A `Sampler` that calls an upstream, and gives up the fields that it refuses."""

    def __init__(
        self, exchange: Exchange, temperature: float, top_logprobs: int = SAMPLE_TOP_LOGPROBS
    ) -> None:
        self.samples: list[Generation] = []
        self._exchange = exchange
        self._calls = ExtraCalls(exchange.target, exchange.budget)
        self._temperature = temperature
        self._top_logprobs = top_logprobs
        self._next_seed: int | None = None

    @property
    def is_round_costly(self) -> bool:
        return has_long_prompt(self._exchange.request) and "n" not in self._refused()

    def start_after(self, count: int) -> None:
        """Skip the seeds of `count` samples that exist already. To repeat them would fake agreement."""
        self._seed(count * _SEEDS_PER_SAMPLE)

    async def draw(self, count: int) -> None:
        request = self._exchange.request
        request.require_repeatable()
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
            output = await self._calls.generate(request.api, body, most)
        except CallFailed as error:
            field = await self._field_to_give_up(error.reply, refused if count > 1 else refused | {"n"})
            if field is None:
                raise
            await self._draw(count, {**given_up, field: error.reply})
            return

        generations = output.generations[:count]
        if count == 1 and not generations:
            raise Unavailable("upstream_error", "the upstream answered a call for a sample with no choice")
        self._learn(given_up)
        self.samples += [g for g in generations if g.text or g.tool_calls or not g.truncated]
        if len(generations) < count:  # `n` was ignored.
            exchange.upstream.unsupported.learn(exchange.sample_shape, None, "n")
            await self._draw(count - len(generations), given_up)

    async def _field_to_give_up(self, error: UpstreamError, refused: frozenset[str]) -> str | None:
        left = [field for field in _DISPENSABLE if field not in refused]
        if not error.is_deliberate:
            if not error.is_unexplained_crash or "n" in refused:
                return None
            await self._exchange.accepted.wait()
            return "n"  # The server is up, and yet crashed on every attempt at several choices.
        if named := [field for field in left if field != "tuning" and error.names(field)]:
            return named[-1]
        if error.names("length") and not error.is_out_of_room and "length" not in refused:
            return "length"
        # The client's request itself may be at fault. Then its own call fails too, and cancels this one.
        await self._exchange.accepted.wait()
        # With less room than the cap, the context window is the tighter cap.
        if error.is_out_of_room and "room" not in refused and not self._exchange.request.max_tokens:
            return "room"
        if not self._exchange.backend.sample_fields:
            left = [field for field in left if field != "tuning"]
        return left[0] if left else None

    def _learn(self, given_up: dict[str, UpstreamError]) -> None:
        exchange = self._exchange
        for field, error in given_up.items():
            is_named = field not in ("room", "tuning") and error.holds_for_everyone(field)
            # Of fields given up by guessing, only the last is known to have been in the way.
            if is_named or (field != "room" and field == next(reversed(given_up))):
                seconds = KNOWN_SECONDS if is_named or error.is_deliberate else GUESSED_SECONDS
                exchange.upstream.unsupported.learn(
                    exchange.sample_shape, None if is_named else exchange.target.caller.id, field, seconds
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
            seed = read(self._exchange.request.body.get("seed"), INTEGER)
            self._next_seed = random.Random(seed).getrandbits(30)
        self._next_seed += count
        return self._next_seed - count


def shaping_members(body: Members) -> Members:
    """Return the members that shape an answer. Requests that are equal in these share their samples."""
    return {name: value for name, value in body.items() if name not in _DROPPED or name in _LENGTHS}


def sample_body(
    request: Request, backend: Backend, settings: SampleSettings, refused: frozenset[str]
) -> Members:
    """Return the request for samples: the client's, less whatever would fake agreement or leave a trace."""
    body = {name: value for name, value in request.body.items() if name not in _DROPPED}
    if "tuning" not in refused:
        body |= {name: raw(value) for name, value in backend.sample_fields.items() if name not in body}
    if settings.count > 1:
        body["n"] = raw(settings.count)
    if "temperature" not in refused:
        body["temperature"] = raw(settings.temperature)
    if "seed" not in refused:
        body["seed"] = raw(settings.seed)
    if "logprobs" not in refused:
        body |= request.api.logprob_fields({}, settings.top_logprobs, backend.logprobs_as_count)
    if "room" not in refused:
        field = request.api.length_field(request.body, backend.length_field, "length" in refused)
        body[field] = raw(settings.length)
    if request.api.stores_replies or "store" in request.body:  # Otherwise the server may not know `store`.
        body["store"] = Raw(b"false")
    return body
