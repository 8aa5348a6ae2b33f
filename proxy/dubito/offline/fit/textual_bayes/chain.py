"""Metropolis-Hastings over prompts: Ross et al., Textual Bayes, arXiv 2506.10060. It does no I/O itself."""

import math
import random
from collections.abc import AsyncIterator, Sequence
from typing import Literal, Protocol

from msgspec import Struct

StepOutcome = Literal["accepted", "rejected", "unchanged", "invalid"]

# The paper's: of 20 steps it burns 2 and keeps every second.
_BURNT_SHARE = 0.1
_THINNING = 2
_SEED_BITS = 30


class Space(Protocol):
    """Prompts, with a posterior over them and ways to move. Logarithms are natural.

    `move` is a random number that picks one way to propose, such as the example to learn from. It is drawn
    without regard to the prompt and serves both directions, so each step is a reversible kernel of its own.
    """

    async def propose(self, prompt: str, move: int, seed: int) -> str | None:
        """None for a draw that is no prompt."""

    async def log_proposal(self, proposed: str, prompt: str, move: int) -> float:
        """Of `propose` giving `proposed`, out of all its draws, the invalid ones too."""

    async def log_prior(self, prompt: str) -> float: ...

    async def log_likelihood(self, prompt: str) -> float: ...


class ChainState(Struct, frozen=True):
    """A prompt, with the two terms of its posterior."""

    prompt: str
    log_prior: float
    log_likelihood: float

    @classmethod
    async def of(cls, prompt: str, space: Space) -> "ChainState":
        return cls(prompt, await space.log_prior(prompt), await space.log_likelihood(prompt))


class ChainStep(Struct, frozen=True):
    """One proposal's fate."""

    outcome: StepOutcome
    state: ChainState
    """Where the chain is afterwards."""


def acceptance(old: ChainState, new: ChainState, forward: float, reverse: float, beta: float) -> float:
    """`forward` is ln q(new | old), and `reverse` is ln q(old | new)."""
    gain = new.log_prior - old.log_prior + beta * (new.log_likelihood - old.log_likelihood)
    return math.exp(min(gain + reverse - forward, 0.0))


async def walk(
    space: Space, state: ChainState, steps: int, beta: float, seed: int
) -> AsyncIterator[ChainStep]:
    """Give the chain's steps. A longer walk from the same seed begins with the shorter one."""
    chance = random.Random(seed)
    for _ in range(steps):
        step = await _step(space, state, beta, chance)
        state = step.state
        yield step


def kept(steps: Sequence[ChainStep]) -> list[ChainState]:
    """The states left by burn-in and thinning, counted from the end so that the last step is never wasted."""
    settled = steps[int(_BURNT_SHARE * len(steps)) :]
    return [step.state for step in settled[::-_THINNING]][::-1]


async def _step(space: Space, old: ChainState, beta: float, chance: random.Random) -> ChainStep:
    move, seed, luck = chance.getrandbits(_SEED_BITS), chance.getrandbits(_SEED_BITS), chance.random()
    proposed = await space.propose(old.prompt, move, seed)
    if proposed is None:  # To draw again would scale q by a factor that differs from prompt to prompt.
        return ChainStep("invalid", old)
    if proposed == old.prompt:
        return ChainStep("unchanged", old)
    new = await ChainState.of(proposed, space)
    forward = await space.log_proposal(proposed, old.prompt, move)
    reverse = await space.log_proposal(old.prompt, proposed, move)
    if luck < acceptance(old, new, forward, reverse, beta):
        return ChainStep("accepted", new)
    return ChainStep("rejected", old)
