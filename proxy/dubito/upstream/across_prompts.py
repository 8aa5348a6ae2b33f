"""Samples that are each drawn under another system prompt, as Textual Bayes serves them."""

import contextlib

from dubito.calibration.prompt_chain import PromptChain
from dubito.core.errors import Unavailable
from dubito.core.generation import Generation
from dubito.core.report import Usage
from dubito.policy.plan import Plan
from dubito.text.prompts import spread, with_system_prompt
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler, require_repeatable
from dubito.upstream.varier import varied_exchange
from dubito.wire.varied import varied
from dubito.workers.offload import all_of


class AcrossPrompts:
    def __init__(self, exchange: Exchange, temperature: float, chain: PromptChain) -> None:
        self.samples: list[Generation] = []
        self._exchange = exchange
        self._temperature = temperature
        self._chain = chain
        self._turn = 0

    @property
    def usage(self) -> Usage:
        return self._exchange.budget.usage

    @property
    def is_round_costly(self) -> bool:
        return False  # Each prompt is paid for by itself anyway.

    def start_after(self, count: int) -> None:
        self._turn += count

    async def draw(self, count: int) -> None:
        require_repeatable(self._exchange.request)
        turns: dict[str, list[int]] = {}
        for turn in range(self._turn, self._turn + count):
            turns.setdefault(spread(self._chain.prompts, turn), []).append(turn)
        self._turn += count
        await all_of(self._draw(prompt, own) for prompt, own in turns.items())

    async def _draw(self, prompt: str, turns: list[int]) -> None:
        request = self._exchange.request
        messages = with_system_prompt(request.prompt.messages, prompt, self._chain.start)
        sampler = UpstreamSampler(
            varied_exchange(self._exchange, messages, request.max_tokens), self._temperature
        )
        sampler.start_after(turns[0])
        try:
            await sampler.draw(len(turns))
        finally:
            self.samples += sampler.samples


def sampler_for(exchange: Exchange, plan: Plan) -> AcrossPrompts | UpstreamSampler:
    """A request that cannot be varied is sampled under its own prompt."""
    if plan.prompts:
        with contextlib.suppress(Unavailable):
            varied(exchange.request, exchange.request.prompt.messages)
            return AcrossPrompts(exchange, plan.sample_temperature, plan.prompts)
    return UpstreamSampler(exchange, plan.sample_temperature)
