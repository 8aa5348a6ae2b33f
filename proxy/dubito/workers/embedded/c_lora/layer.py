"""What one adapter adds to a frozen layer's output: B E(x) A x, where the small matrix E is random."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

RANK = 8
PRIOR_DEVIATION = 0.2
_SCALE = 16 / RANK
_HIDDEN = 64

Noise = Callable[[Tensor], Tensor]
"""Gives standard normal values in the shape of its argument."""


def seeded_noise(seed: int) -> Noise:
    # Made on the CPU, so that a seed means the same on every device.
    generator = torch.Generator().manual_seed(seed)
    return lambda like: torch.randn(like.shape, generator=generator).to(like.device)


def kl_from_prior(mean: Tensor, deviation: Tensor) -> Tensor:
    """Of each normal entry, in nats."""
    spread = (deviation**2 + mean**2) / (2 * PRIOR_DEVIATION**2)
    return math.log(PRIOR_DEVIATION) - deviation.clamp_min(torch.finfo().tiny).log() + spread - 0.5


class Adapter(nn.Module):
    def __init__(self, inputs: int, outputs: int, rank: int = RANK) -> None:
        super().__init__()
        self.a = nn.Linear(inputs, rank, bias=False)
        self.b = nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.b.weight)  # Fitting starts from the base model.
        self.context = nn.Sequential(nn.Linear(rank, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 2 * rank**2))

    def forward(self, x: Tensor, noise: Noise) -> Tensor:
        # The base model may run in half precision, which is too coarse to train in.
        update: Tensor = _SCALE * self.b(self.mixed(self.a(x.float()), noise))
        return update.to(x.dtype)

    def mixed(self, z: Tensor, noise: Noise) -> Tensor:
        """E z, with an E of its own for each token."""
        mean, deviation = self._posterior(z)
        return ((mean + deviation * noise(mean)) @ z.unsqueeze(-1)).squeeze(-1)

    def kl(self, x: Tensor) -> Tensor:
        """For each token. Its gradient reaches only `context`: A and B learn from the likelihood alone."""
        return kl_from_prior(*self._posterior(self.a(x.float()).detach())).sum((-2, -1))

    def _posterior(self, z: Tensor) -> tuple[Tensor, Tensor]:
        rank = z.shape[-1]
        mean, raw = self.context(z).unflatten(-1, (2, rank, rank)).unbind(-3)
        return mean, raw.sigmoid() ** 2
