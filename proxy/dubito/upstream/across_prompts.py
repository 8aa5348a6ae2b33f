"""Samples that are each drawn under another system prompt, as Textual Bayes serves them."""

from dubito.calibration.fitted import PromptChain
from dubito.core.generation import Generation
from dubito.text.prompts import spread, with_system_prompt
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler
from dubito.workers.offload import all_of


class AcrossPromptsSampler:
    """A `Sampler` that takes the chain's system prompts in turn."""

    under_way = ()

    def __init__(self, exchange: Exchange, temperature: float, chain: PromptChain) -> None:
        self.samples: list[Generation] = []
        self._exchange = exchange
        self._temperature = temperature
        self._chain = chain
        self._turn = 0

    @property
    def is_round_costly(self) -> bool:
        return False  # Each prompt is paid for by itself anyway.

    def start_after(self, count: int) -> None:
        self._turn += count

    async def draw(self, count: int) -> None:
        self._exchange.request.require_repeatable()
        turns: dict[str, list[int]] = {}
        for turn in range(self._turn, self._turn + count):
            turns.setdefault(spread(self._chain.prompts, turn), []).append(turn)
        self._turn += count
        await all_of(self._draw(prompt, own) for prompt, own in turns.items())

    async def _draw(self, prompt: str, turns: list[int]) -> None:
        request = self._exchange.request
        messages = with_system_prompt(request.prompt.messages, prompt, self._chain.start)
        sampler = UpstreamSampler(
            self._exchange.with_messages(messages, request.max_tokens), self._temperature
        )
        sampler.start_after(turns[0])
        try:
            await sampler.draw(len(turns))
        finally:
            self.samples += sampler.samples
