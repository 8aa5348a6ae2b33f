"""The sampler of Textual Bayes, on a space so small that its posterior can be written down."""

import math
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from dubito.offline.fit.textual_bayes.chain import ChainState, ChainStep, acceptance, kept, walk

PROMPTS = ["terse", "polite", "stepwise", "rambling"]
PRIOR = np.array([0.4, 0.3, 0.2, 0.1])
LIKELIHOOD = np.array([0.3, 0.5, 0.9, 0.4])
# By move, and from row to column. Both like to ramble, and what a row lacks of 1 is an invalid draw.
PROPOSALS = np.array(
    [
        [[0.1, 0.1, 0.1, 0.7], [0.1, 0.1, 0.1, 0.2], [0.2, 0.1, 0.1, 0.6], [0.1, 0.1, 0.1, 0.3]],
        [[0.0, 0.3, 0.05, 0.2], [0.05, 0.0, 0.3, 0.6], [0.4, 0.1, 0.0, 0.5], [0.2, 0.05, 0.1, 0.0]],
    ]
)
STEPS = 20_000


class Toy:
    async def propose(self, prompt, move, seed):
        row = PROPOSALS[move % 2, PROMPTS.index(prompt)].tolist()
        return random.Random(seed).choices([*PROMPTS, None], [*row, max(0, 1 - sum(row))])[0]

    async def log_proposal(self, proposed, prompt, move):
        return math.log(PROPOSALS[move % 2, PROMPTS.index(prompt), PROMPTS.index(proposed)])

    async def log_prior(self, prompt):
        return math.log(PRIOR[PROMPTS.index(prompt)])

    async def log_likelihood(self, prompt):
        return math.log(LIKELIHOOD[PROMPTS.index(prompt)])


class WithoutQ(Toy):
    async def log_proposal(self, proposed, prompt, move):
        return 0.0


async def steps_of(space, count, beta=1.0, seed=0):
    return [step async for step in walk(space, await ChainState.of("rambling", space), count, beta, seed)]


async def distance_to_posterior(space, beta):
    """In total variation."""
    counts = Counter(state.prompt for state in kept(await steps_of(space, STEPS, beta)))
    shares = np.array([counts[prompt] for prompt in PROMPTS]) / counts.total()
    weights = PRIOR * LIKELIHOOD**beta
    return abs(shares - weights / weights.sum()).sum() / 2


def test_the_worked_acceptance():
    """-2 for the prior, 100 x 0.02 for the likelihood and -1 for q make a log ratio of -1."""
    old, new = ChainState("old", -40, -0.52), ChainState("new", -42, -0.50)
    assert acceptance(old, new, forward=-30, reverse=-31, beta=100) == pytest.approx(0.367879, abs=1e-6)
    assert acceptance(new, old, forward=-31, reverse=-30, beta=100) == 1


def test_a_huge_gain_does_not_overflow():
    assert acceptance(ChainState("old", -40, -5000), ChainState("new", -40, -1), -30, -30, beta=100) == 1


@pytest.mark.parametrize("beta", [1, 2])
async def test_the_chain_converges_to_the_posterior(beta):
    assert await distance_to_posterior(Toy(), beta) < 0.03


async def test_without_the_proposal_probabilities_it_would_miss():
    assert await distance_to_posterior(WithoutQ(), 1) > 0.15


async def test_only_an_accepted_step_moves():
    steps = await steps_of(Toy(), 300)
    assert {step.outcome for step in steps} == {"accepted", "rejected", "unchanged", "invalid"}
    for before, step in pairwise(steps):
        assert (step.state != before.state) == (step.outcome == "accepted")


async def test_a_longer_walk_goes_on_from_a_shorter_one():
    short = await steps_of(Toy(), 50)
    assert (await steps_of(Toy(), 80))[:50] == short != await steps_of(Toy(), 50, seed=1)


@pytest.mark.parametrize(("count", "numbers"), [(1, [1]), (5, [1, 3, 5]), (20, range(4, 21, 2))])
def test_burn_in_and_thinning(count, numbers):
    steps = [ChainStep("accepted", ChainState(str(number), 0, 0)) for number in range(1, count + 1)]
    assert [int(state.prompt) for state in kept(steps)] == list(numbers)
