"""Answers to the client's request under other messages."""

from collections.abc import Sequence

from dubito.core.errors import Unavailable
from dubito.core.generation import Generation, Messages
from dubito.core.sources import LEAST_SAMPLES, AnswerLength
from dubito.text.final_answer import final_answer
from dubito.upstream.exchange import TOP_LOGPROBS, Exchange
from dubito.upstream.extra_calls import ExtraCalls
from dubito.upstream.sampler import SampleSettings, UpstreamSampler, sample_body
from dubito.wire.api import TokenCount, estimate_tokens
from dubito.wire.objects import TRUE
from dubito.workers.offload import all_of

_BRIEF_TOKENS = 64


class UpstreamVariantSampler:
    """A `VariantSampler` that calls the client's own upstream."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    async def check(self) -> None:
        request = self._exchange.request
        request.require_repeatable()
        least = min(_BRIEF_TOKENS, self._exchange.cap or _BRIEF_TOKENS)
        await self._afforded([request.prompt.messages] * 2, LEAST_SAMPLES, 1, least)

    async def samples(
        self, variants: Sequence[Messages], count: int, temperatures: Sequence[float], length: AnswerLength
    ) -> list[list[Generation]]:
        exchanges, count = await self._afforded(variants, count, len(temperatures), self._tokens_for(length))
        samplers = [[UpstreamSampler(each, t, TOP_LOGPROBS) for t in temperatures] for each in exchanges]
        every = [sampler for own in samplers for sampler in own]
        for at, sampler in enumerate(every):
            sampler.start_after(at)
        try:
            await all_of(sampler.draw(max(1, count // len(temperatures))) for sampler in every)
        except Unavailable:
            if any(sum(len(sampler.samples) for sampler in own) < LEAST_SAMPLES for own in samplers):
                raise
        return [[sample for sampler in own for sample in sampler.samples] for own in samplers]

    async def beams(
        self, variants: Sequence[Messages], count: int, length: AnswerLength
    ) -> list[list[Generation]]:
        if self._exchange.backend.white_box != "vllm":
            raise Unavailable("unsupported", "only vLLM searches beams: choose the method temperatures")
        exchanges, count = await self._afforded(variants, count, 1, tokens := self._tokens_for(length))

        async def search(exchange: Exchange) -> list[Generation]:
            request, settings = exchange.request, SampleSettings(count, 0, 0, tokens, 1)
            body = {**sample_body(request, exchange.backend, settings, frozenset()), "use_beam_search": TRUE}
            most = TokenCount(request.prompt_tokens or 0, count * tokens)
            output = await ExtraCalls(exchange.target, exchange.budget).generate(request.api, body, most)
            return list(map(final_answer, output.generations))

        return await all_of(map(search, exchanges))

    def _tokens_for(self, length: AnswerLength) -> int:
        """Twice what the answer took. What it took beyond its text was reasoning, which stays as long."""
        own, shown = self._exchange, estimate_tokens(other_bytes=length.served.size)
        spent = own.answer_length or own.habits.length or shown
        tokens = _BRIEF_TOKENS + 2 * (max(0, spent - shown) if length.is_shortened else max(spent, shown))
        return min(tokens, own.cap or tokens)

    async def _afforded(
        self, variants: Sequence[Messages], count: int, calls: int, length: int
    ) -> tuple[list[Exchange], int]:
        """The budget is shared out beforehand. Otherwise the first variants would leave the last nothing."""
        own = self._exchange
        exchanges = [own.with_messages(messages, length) for messages in variants]
        prompts = sum(each.request.prompt_tokens or 0 for each in exchanges)
        is_single = "n" in exchanges[0].refused_fields(exchanges[0].sample_shape)
        fixed, each_sample = (0, prompts) if is_single else (calls * prompts, 0)
        each_sample += len(variants) * length
        affordable = (await own.budget.secure(fixed + count * each_sample) - fixed) // each_sample
        if affordable < min(count, max(LEAST_SAMPLES, calls)):
            raise own.budget.shortage()
        return exchanges, affordable
