"""The prior, the likelihood and the proposals, all from one language model."""

import math
from collections.abc import Sequence

from msgspec import Struct

from dubito.core.errors import SetupError
from dubito.core.generation import Messages
from dubito.offline.evaluation.asking import a_few_at_a_time
from dubito.offline.fit.textual_bayes.calls import PaidModel, Unscorable
from dubito.offline.fit.textual_bayes.examples import Solved
from dubito.offline.fit.textual_bayes.wording import critique_in, prompt_in, tagged, to_criticise, to_write
from dubito.text.system_prompts import with_system_prompt
from dubito.wire.api import estimate_tokens

_CRITIQUE_TOKENS = 48
_SPARE_TOKENS = 16


class PromptSpace(Struct, frozen=True):
    """A state is the text between the tags, with any spaces around it, which the prompt in use lacks."""

    model: PaidModel
    start: str
    description: str
    examples: Sequence[Solved]

    async def propose(self, prompt: str, move: int, seed: int) -> str | None:
        request = await self._request(prompt, move)
        proposed = prompt_in(await self.model.sample(request, _room_for(tagged(self.start)), seed))
        if proposed is not None and proposed != prompt:
            try:
                await self.model.score(request, tagged(proposed))
            except Unscorable:
                return None
        return proposed

    async def log_proposal(self, proposed: str, prompt: str, move: int) -> float:
        return await self.model.score(await self._request(prompt, move), tagged(proposed))

    async def log_prior(self, prompt: str) -> float:
        return await self.model.score(to_write(self.start, self.description), tagged(prompt))

    async def log_likelihood(self, prompt: str) -> float:
        logprobs: list[float] = []

        async def score(example: Solved) -> None:
            try:
                logprobs.append(await self.model.score(self._asked(example, prompt), example.answer))
            except SetupError as error:
                raise SetupError(f"At {example.place} of the examples: {error}") from None

        await a_few_at_a_time(score, self.examples)
        return math.fsum(logprobs)  # The same in any order, so that a replay takes the same turns.

    async def _request(self, prompt: str, move: int) -> Messages:
        """The critique is greedy and kept, so it is a function of the prompt and the move, either way.

        A revision is often hard to undo, and is then refused however good it is. So half the moves draw from
        the prior, which cancels against q and leaves the likelihood to decide.
        """
        which, is_revision = divmod(move, 2)
        if not is_revision:
            return to_write(self.start, self.description)
        example, draft = self.examples[which % len(self.examples)], prompt.strip()
        reply = await self.model.greedy(self._asked(example, prompt), _room_for(example.answer))
        critique = await self.model.greedy(to_criticise(draft, example, reply), _CRITIQUE_TOKENS)
        return to_write(self.start, self.description, draft=draft, critique=critique_in(critique))

    def _asked(self, example: Solved, prompt: str) -> Messages:
        return with_system_prompt(example.messages, prompt.strip(), self.start)


def _room_for(text: str) -> int:
    return 2 * estimate_tokens(text) + _SPARE_TOKENS
