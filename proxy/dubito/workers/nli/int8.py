"""A linear layer in 8-bit integers for x86 CPUs, which needs no calibration data.

Torch's own dynamic quantisation ruins DeBERTa, because one scale for a whole batch is set by a few huge
activations. Here each token has its own scale, and each block of features is first rotated, inputs and
weights alike, which leaves their product as it was and spreads a huge value over its block.
"""

import os

import torch
from torch import Tensor

# oneDNN keeps about 0.6 MB of compiled code for each shape, and nearly every batch has a new one.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

_BLOCK = 16
_WEIGHT_LEVELS = 127
# Seven bits, because a CPU without VNNI adds pairs of products in 16 bits, which eight would overflow.
_INPUT_LEVELS = 63
_INPUT_ZERO = 64


def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) * 0.5**0.5, _hadamard(size // 2))


_ROTATION = _hadamard(_BLOCK)


def _rotate_and_scale(rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """The rotated rows, each stretched to reach `levels` either side of zero, and the scales that undo it."""
    rotated = (rows.reshape(-1, _BLOCK) @ _ROTATION).view_as(rows)
    peaks = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    scales = peaks.clamp_(min=1e-12) / levels
    return rotated.div_(scales), scales


class Int8Linear:
    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        levels, scales = _rotate_and_scale(weight.detach(), _WEIGHT_LEVELS)
        self._weight = torch.ops.onednn.qlinear_prepack(levels.round_().to(torch.int8), None)
        self._scales = scales.flatten()
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._bias = bias.detach()

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, scales = _rotate_and_scale(inputs, _INPUT_LEVELS)
        unsigned = levels.add_(_INPUT_ZERO + 0.5).to(torch.uint8)  # The cast truncates, so the half rounds.
        quantised = unsigned, 1.0, _INPUT_ZERO, self._weight, self._scales, self._zeros
        # No bias, float output with no rescaling, and no activation function.
        products = torch.ops.onednn.qlinear_pointwise(*quantised, None, 1.0, 0, torch.float32, "none", [], "")
        return torch.addcmul(self._bias, products, scales, out=products)
