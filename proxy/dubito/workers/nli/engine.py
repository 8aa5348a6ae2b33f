"""Run an NLI model in the fastest way that is seen to agree with transformers on this machine."""

import logging
import os
import platform
from collections.abc import Callable, Mapping
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor
from torch.nn import functional

from dubito.workers.failures import first_line

log = logging.getLogger(__name__)

Forward = Callable[..., Tensor]
Linear = Callable[[Tensor], Tensor]
MakeLinear = Callable[[Tensor, Tensor], Linear]

# oneDNN keeps about 0.6 MB of compiled code for each shape, and nearly every batch has a new one.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

_INT8_BLOCK = 16
_WEIGHT_LEVELS = 127
# Seven bits, because a CPU without VNNI adds pairs of products in 16 bits, which eight would overflow.
_INPUT_LEVELS = 63
_INPUT_ZERO = 64

# Rounding to int8 moves a probability by about 0.01. A broken kernel moves it by far more than this.
_TOLERANCE = 0.1


def plain_linear(weight: Tensor, bias: Tensor) -> Linear:
    return lambda inputs: functional.linear(inputs, weight, bias)


def is_deberta_v3(config: Any) -> bool:
    """Whether the model has the shape that `Deberta` computes."""
    return bool(
        config.model_type == "deberta-v2"
        and config.relative_attention
        and getattr(config, "share_att_key", False)
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not getattr(config, "conv_kernel_size", 0)
    )


class Deberta:
    """DeBERTa's forward pass (He et al., arXiv 2006.03654), without the work that classifying does not need.

    It takes the tokenizer's output, padded on the right to `window` tokens at most, and gives the same logits
    as transformers does, for less:
    - the relative positions are projected once, not for every batch, and only those in reach are scored;
    - padding goes through attention but not through the linear layers, where the time is spent;
    - the last layer computes only the first token, which is all that the classifier reads.
    """

    @torch.inference_mode()
    def __init__(self, network: Any, window: int, linear: MakeLinear = plain_linear) -> None:
        encoder = network.deberta.encoder
        positions = encoder.get_rel_embedding()
        distances = encoder.get_rel_pos(positions.new_empty(window, 1))[0]
        self._buckets = (distances + len(positions) // 2).clamp(0, len(positions) - 1)
        self._layers = [_Layer(layer, positions, linear) for layer in encoder.layer]
        self._embed = network.deberta.embeddings
        self._classify = torch.nn.Sequential(network.pooler, network.classifier)

    def __call__(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        real = attention_mask.bool()
        length = real.shape[1]
        hidden = self._embed(input_ids, token_type_ids)[real]
        # Where each place of the padded batch is in `hidden`. Padding points to a neighbour, and is masked.
        places = real.flatten().cumsum(0).view_as(real) - 1
        for layer in self._layers:
            queries = 1 if layer is self._layers[-1] else length
            hidden = layer(hidden, places, real, self._buckets[:queries, :length])
        logits: Tensor = self._classify(hidden[:, None])
        return logits


class _Layer:
    def __init__(self, layer: Any, positions: Tensor, linear: MakeLinear) -> None:
        attention = layer.attention.self
        projections = attention.query_proj, attention.key_proj, attention.value_proj
        self._heads = attention.num_attention_heads
        self._position_queries, self._position_keys = (
            project(positions).unflatten(1, (self._heads, -1)).permute(1, 2, 0).contiguous()
            for project in projections[:2]
        )
        self._project = linear(
            torch.cat([each.weight for each in projections]), torch.cat([each.bias for each in projections])
        )
        self._mix, self._expand, self._contract = (
            linear(part.dense.weight, part.dense.bias)
            for part in (layer.attention.output, layer.intermediate, layer.output)
        )
        self._activate = layer.intermediate.intermediate_act_fn
        self._attention_norm = layer.attention.output.LayerNorm
        self._output_norm = layer.output.LayerNorm

    def __call__(self, hidden: Tensor, places: Tensor, real: Tensor, buckets: Tensor) -> Tensor:
        """New states for as many leading tokens of each text as `buckets` has rows."""
        count = len(buckets)
        padded = functional.embedding(places, self._project(hidden)).view(*places.shape, 3, self._heads, -1)
        query, key, value = padded.permute(2, 3, 0, 1, 4).contiguous()  # Each is head, text, token, feature.
        scores = self._scores(query[:, :, :count], key, buckets).masked_fill_(~real[:, None], -torch.inf)
        attended = (scores.softmax(-1) @ value).permute(1, 2, 0, 3)[real[:, :count]].flatten(1)
        hidden = self._attention_norm(self._mix(attended) + hidden[places[:, :count][real[:, :count]]])
        output: Tensor = self._output_norm(self._contract(self._activate(self._expand(hidden))) + hidden)
        return output

    def _scores(self, query: Tensor, key: Tensor, buckets: Tensor) -> Tensor:
        reach = slice(int(buckets[0, -1]), int(buckets[-1, 0]) + 1)

        def against(content: Tensor, positions: Tensor, index: Tensor) -> Tensor:
            products = (content.flatten(1, 2) @ positions[..., reach]).view(*content.shape[:3], -1)
            return products.gather(-1, (index - reach.start).expand(*content.shape[:2], -1, -1))

        scores = query @ key.mT
        scores += against(query, self._position_keys, buckets)
        scores += against(key, self._position_queries, buckets.T).mT
        return scores.mul_((3 * query.shape[-1]) ** -0.5)


_ROTATION = torch.tensor(hadamard(_INT8_BLOCK), dtype=torch.float32) / _INT8_BLOCK**0.5


def _rotate_and_scale(rows: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """The rotated rows, each stretched to reach `levels` either side of zero, and the scales that undo it."""
    rotated = (rows.reshape(-1, _INT8_BLOCK) @ _ROTATION).view_as(rows)
    peaks = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    scales = peaks.clamp_(min=1e-12) / levels
    return rotated.div_(scales), scales


class Int8Linear:
    """A linear layer in 8-bit integers for x86 CPUs, which needs no calibration data.

    Torch's own dynamic quantisation ruins DeBERTa, because one scale for a whole batch is set by a few huge
    activations. Here each token has its own scale, and each block of features is first rotated, inputs and
    weights alike, which leaves their product as it was and spreads a huge value over its block.
    """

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


ENGINES: dict[str, Callable[[Any, int], Forward]] = {
    "int8": lambda network, window: Deberta(network, window, Int8Linear),
    "float32": Deberta,
    "transformers": lambda network, _: lambda **inputs: network(**inputs).logits,
}


@torch.inference_mode()
def fastest_engine(network: Any, window: int, probe: Mapping[str, Tensor]) -> tuple[str, Forward]:
    """Return the first engine that is right on `probe`. Another torch or CPU may not suit the fast ones."""
    reference = ENGINES["transformers"](network, window)
    expected = reference(**probe).softmax(-1)
    for name in _candidates(network):
        try:
            forward = ENGINES[name](network, window)
            if torch.allclose(forward(**probe).softmax(-1), expected, atol=_TOLERANCE):
                return name, forward
            reason = "it disagrees with transformers"
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            reason = first_line(error)
        log.warning("The nli judge cannot use its %s engine here, and will be slower: %s", name, reason)
    return "transformers", reference


def _candidates(network: Any) -> list[str]:
    # A GPU is quick as it is, and would wait on the fast engines' many small operations.
    if network.device.type != "cpu" or not is_deberta_v3(network.config):
        return []
    return ["int8", "float32"] if platform.machine().lower() in {"x86_64", "amd64"} else ["float32"]
