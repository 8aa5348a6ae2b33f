"""DeBERTa's forward pass (He et al., arXiv 2006.03654), without the work that classifying does not need.

It gives the same logits as transformers does, for less:
- the relative positions are projected once, not for every batch, and only those in reach are scored;
- padding goes through attention but not through the linear layers, where the time is spent;
- the last layer computes only the first token, which is all that the classifier reads.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Linear = Callable[[Tensor], Tensor]
MakeLinear = Callable[[Tensor, Tensor], Linear]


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
    """Takes what the tokenizer gives, padded on the right to `window` tokens at most, and returns logits."""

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
