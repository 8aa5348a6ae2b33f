"""Draw samples from an upstream: one call with `n` where that works, single calls otherwise."""

import contextlib
import random
from collections.abc import Sequence

from msgspec import Raw, Struct
from msgspec.structs import replace

from dubito.core.backend import GENERIC, Backend
from dubito.core.errors import Unavailable
from dubito.core.generation import Generation
from dubito.text.final_answer import final_answer
from dubito.upstream.budget import has_long_prompt
from dubito.upstream.errors import UpstreamError
from dubito.upstream.exchange import Exchange
from dubito.upstream.extra_calls import CallFailed, ExtraCalls
from dubito.upstream.habits import are_identical, is_sure
from dubito.upstream.upstream import GUESSED_SECONDS, KNOWN_SECONDS
from dubito.wire.api import Request, TokenCount
from dubito.wire.objects import INTEGER, TEXT, Members, raw, read
from dubito.workers.offload import all_of, offload

# What to give up when the server does not say what it minds, cheapest loss first.
_DISPENSABLE = ("n", "logprobs", "stream", "tuning", "store", "seed", "temperature")
# The first try, two with more room, and one for what the unspent part of their reserve pays for.
_TRIES = 4
# Shorter prompts cost less than the samples that they would go with.
_LONG_PROMPT = 1024
_CUT_OFF = "samples reached their length cap before they gave an answer"
_DEARER_TIERS = ("priority", "fast")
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
    """A `Sampler` of an upstream's final answers. It gives up the fields that the upstream refuses."""

    def __init__(
        self,
        exchange: Exchange,
        temperature: float,
        top_logprobs: int = SAMPLE_TOP_LOGPROBS,
        streams: bool = False,
    ) -> None:
        self.samples: list[Generation] = []
        self._exchange = exchange
        self._calls = ExtraCalls(exchange.target, exchange.budget)
        self._temperature = temperature
        self._top_logprobs = top_logprobs
        self._next_seed: int | None = None
        self._cut_at = 0
        """The greatest length at which a sample was cut off too early to be of use."""
        self._avoided: frozenset[str] = frozenset()
        self._streams = streams

    @property
    def under_way(self) -> Sequence[str]:
        return [text for stream in self._calls.streams for text in stream.texts]

    @property
    def is_round_costly(self) -> bool:
        return has_long_prompt(self._exchange.request) and "n" not in self._refused()

    def start_after(self, count: int) -> None:
        """Skip the seeds of `count` samples that exist already. To repeat them would fake agreement."""
        self._seed(count * _SEEDS_PER_SAMPLE)

    async def draw(self, count: int) -> None:
        exchange = self._exchange
        exchange.request.require_repeatable()
        if self._needs_answer(count):
            await exchange.answered.wait()
        wanted, shortage = len(self.samples) + count, None
        for _ in range(_TRIES):
            had, cut_at, was_answered = len(self.samples), self._cut_at, exchange.answered.is_set()
            tuning = exchange.backend.sample_fields
            shortage = await self._try(wanted - had)
            if exchange.backend.sample_fields != tuning and self._may_be_narrowed(self.samples[had:]):
                del self.samples[had:]  # Their own replies were the first to show which server this is.
            elif len(self.samples) >= wanted:
                return
            elif self._cut_at > cut_at:
                if exchange.room(self._cut_at).most <= self._cut_at:
                    break
            elif shortage and len(self.samples) == had and not was_answered and self._may_cost_less():
                await exchange.answered.wait()  # Its usage may show that they cost less than was feared.
            elif not (shortage and len(self.samples) > had and exchange.may_think):
                break
        if shortage and (self.samples or not self._cut_at):
            raise shortage
        raise Unavailable("truncated", f"{_CUT_OFF}, and {shortage}" if shortage else _CUT_OFF)

    def _may_cost_less(self) -> bool:
        """Whether a better count of the prompt could make room. A short one frees no day's quota."""
        exchange = self._exchange
        return not exchange.budget.is_quota_short or (exchange.prompt_tokens or 0) >= _LONG_PROMPT

    def _needs_answer(self, count: int) -> bool:
        """Whether to wait for the answer's usage, as there is no guessing the cost or no second try."""
        exchange = self._exchange
        if (prompt := exchange.prompt_tokens) is None:
            return True
        prompts, left = prompt * (count if "n" in self._refused() else 1), exchange.budget.left
        if prompt < _LONG_PROMPT or 3 * prompts < left:
            return False
        room = exchange.room()
        length = room.ample if exchange.may_think else room.most
        return not exchange.habits.is_known or prompts + count * length > left

    async def _try(self, count: int) -> Unavailable | None:
        """Draw samples once. Return the budget's refusal, if it did not pay for them all."""
        try:
            await self._draw(count, {})
        except Unavailable as error:
            if error.skipped.code != "budget":
                raise
            return error
        return None

    async def _draw(self, count: int, given_up: dict[str, UpstreamError]) -> None:
        exchange = self._exchange
        refused, room = self._refused().union(given_up), exchange.room(self._cut_at)
        if self.samples:  # Only a first sample is worth the risk of too little room.
            room = replace(room, least=room.ample)
        in_one_call = "n" not in refused
        prompt = self._prompt_tokens()  # Once, since the upstream's count may replace the estimate meanwhile.
        affordable, length = await exchange.budget.fit(exchange.target, count, prompt, room, in_one_call)
        sizes = [affordable] if in_one_call else [1] * affordable
        await all_of(self._draw_in_one_call(size, prompt, length, refused, given_up) for size in sizes)
        if affordable < count:
            raise exchange.budget.shortage()

    async def _draw_in_one_call(
        self,
        count: int,
        prompt: int,
        length: int,
        refused: frozenset[str],
        given_up: dict[str, UpstreamError],
    ) -> None:
        exchange, request = self._exchange, self._exchange.request
        settings = SampleSettings(count, self._temperature, self._seed(count), length, self._top_logprobs)
        body = sample_body(request, exchange.backend, settings, refused)
        if self._streams and "stream" not in refused:
            body |= request.api.stream_fields()
        most = TokenCount(prompt, count * length)
        try:
            output = await self._calls.generate(request.api, body, most)
        except CallFailed as error:
            # A field that was not added is not to blame.
            blameless = {"n"} if count == 1 else set()
            if not self._streams:
                blameless.add("stream")
            if not _adds_store(request, exchange.backend):
                blameless.add("store")
            field = await self._field_to_give_up(error.reply, refused | blameless)
            if field is None:
                raise
            await self._draw(count, {**given_up, field: error.reply})
            return

        generations = output.generations
        if count == 1 and not generations:
            raise Unavailable("upstream_error", "the upstream answered a call for a sample with no choice")
        self._learn(given_up)
        finals = await offload(sum(g.size for g in generations), lambda: list(map(final_answer, generations)))
        exchange.learn_from(output, finals)
        had = len(self.samples)
        await self._keep(finals[:count], length)
        if len(generations) < count:  # `n` was ignored.
            exchange.upstream.unsupported.learn(exchange.sample_shape, None, "n")
            await self._draw(count - len(generations), given_up)
        elif count > 1 and self._temperature > 0 and len(self.samples) == had + count:
            await self._check_independence(generations[:count])

    async def _keep(self, finals: Sequence[Generation], length: int) -> None:
        """Add the samples that are of use. The others are noted, to be drawn again with more room."""
        self.samples += [final for final in finals if not final.truncated]
        cut = [final for final in finals if final.truncated]
        if any(final.size for final in cut):  # Only the answer shows how far they should have come.
            await self._exchange.answered.wait()
        useful = [final for final in cut if self._is_of_use(final, length)]
        self.samples += useful
        if len(useful) < len(cut):
            self._cut_at = max(self._cut_at, length)

    def _is_of_use(self, cut: Generation, length: int) -> bool:
        exchange = self._exchange
        # Where the chat template opens the reasoning, a sample that never closes it looks like an answer.
        if not cut.size or (exchange.habits.thinks_in_text and exchange.is_reasoning and not cut.unchecked):
            return False
        if exchange.cap and length >= exchange.cap:
            return True
        if length == exchange.request.default_cap:  # The server turned out not to cap the answer there.
            return False
        return not exchange.may_think or 2 * cut.size >= exchange.answer_size

    def _is_sure(self, sample: Generation) -> bool | None:
        """After reasoning, an answer is sure of whatever that arrived at."""
        return None if self._exchange.may_think else is_sure(sample)

    def _may_be_narrowed(self, samples: Sequence[Generation]) -> bool:
        """Whether samples may agree only because of a default such as the model's own `top_k`."""
        return len(samples) > 1 and are_identical(samples) and not self._is_sure(samples[0])

    async def _check_independence(self, choices: Sequence[Generation]) -> None:
        """Replace the choices of the last call by single calls if they may be clones, and learn from that."""
        independence, model = self._exchange.upstream.independence, self._exchange.target.model
        if not are_identical(choices):
            return independence.record_different(model)
        is_sure = self._is_sure(choices[0])
        if is_sure or not independence.record_identical(model, shows_doubt=is_sure is False):
            return None
        singles = UpstreamSampler(self._exchange, self._temperature, self._top_logprobs)
        singles._avoided, singles._next_seed = frozenset({"n"}), self._seed(len(choices) * _TRIES)
        with contextlib.suppress(Unavailable):  # The choices may well be sound, so they stay if this fails.
            await singles.draw(len(choices) - 1)
        if singles.samples:
            self.samples[-len(singles.samples) :] = singles.samples
            independence.record_check(model, not are_identical(self.samples[-len(choices) :]))
        return None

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
        backend = self._exchange.backend
        if not backend.sample_fields:
            left = [field for field in left if field != "tuning"]
        if backend is not GENERIC:  # No guess is worth leaving samples with a server that is known to store.
            left = [field for field in left if field != "store"]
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
        return self._exchange.refused_fields(self._exchange.sample_shape) | self._avoided

    def _prompt_tokens(self) -> int:
        if (tokens := self._exchange.prompt_tokens) is None:
            raise Unavailable("budget", "part of the prompt is stored upstream, so its cost is unknown")
        return tokens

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
    if read(body.get("service_tier"), TEXT) in _DEARER_TIERS:
        del body["service_tier"]
    if _must_not_store(request) or (_adds_store(request, backend) and "store" not in refused):
        body["store"] = Raw(b"false")
    return body


def _must_not_store(request: Request) -> bool:
    return request.api.stores_replies or "store" in request.body


def _adds_store(request: Request, backend: Backend) -> bool:
    """Whether `store` goes with a sample as a precaution, which the server may not know and refuse."""
    takes_it = request.api.takes_messages and "store" not in request.api.lacks
    return backend.stores_chats and takes_it and not _must_not_store(request)
