"""Choose the next token."""

import torch
from torch import Tensor

from dubito.workers.embedded.request import Options

# Dividing by less overflows float32, and the choice is the greedy one anyway.
_GREEDY_BELOW = 1e-5


def choose(logprobs: Tensor, options: Options, chance: float) -> int:
    """The token that `chance`, uniform in [0, 1), lands on after temperature, then `top_k`, then `top_p`."""
    if options.temperature < _GREEDY_BELOW:
        return int(logprobs.argmax())
    weights = (logprobs.double() / options.temperature).softmax(-1)
    tokens = torch.arange(len(weights))
    if options.top_k > 0 or options.top_p < 1:
        weights, tokens = weights.topk(
            min(options.top_k, len(weights)) if options.top_k > 0 else len(weights)
        )
    mass = weights.cumsum(0)
    mass = mass[: int(torch.searchsorted(mass, options.top_p * mass[-1])) + 1]
    return int(tokens[torch.searchsorted(mass, chance * mass[-1])])
