"""DeBERTa-v3 with one-way attention: an excerpt is read alone, and claims attend to its keys and values.

A cross-encoder reads the context again for each claim. This network reads it once, in training and in use.
DeBERTa suits that since it has only relative positions. Every claim token sees each excerpt from the same
distance, so the two position terms fold into the keys and into one bias for each key.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from dubito.workers.verifier.encoding import LEAD, MARKS

LAYERS, HEADS, WIDTH = 12, 6, 384
HEAD = WIDTH // HEADS
FROZEN_LAYERS = 4
REACH = 127
"""Longer distances count as this one."""
_GAP = 7
"""Between the end of an excerpt and any token of a claim."""
_SCALE = (3 * HEAD) ** -0.5
HIDDEN = -1e4


class Memory(NamedTuple):
    """What one layer keeps of M tokens."""

    keys: Tensor  # (HEADS, M, HEAD)
    values: Tensor  # (HEADS, M, HEAD)
    biases: Tensor  # (HEADS, M)


@dataclass
class Texts:
    """Texts laid end to end. Only attention pads them, so the dense layers waste nothing."""

    tokens: Tensor
    to_end: Tensor
    """How many tokens of its text follow each token."""
    real: Tensor | None = None
    """(texts, longest): false for padding. None for a single text."""

    def __post_init__(self) -> None:
        if self.real is not None:
            self._places = self.real.flatten().nonzero()[:, 0]

    def padded(self, flat: Tensor) -> Tensor:
        """(HEADS, tokens, n) to (HEADS, texts, longest, n)."""
        if self.real is None:
            return flat[:, None]
        grid = flat.new_zeros(HEADS, self.real.numel(), flat.shape[-1]).index_copy_(1, self._places, flat)
        return grid.unflatten(1, self.real.shape)

    def flat(self, padded: Tensor) -> Tensor:
        return padded[:, 0] if self.real is None else padded.flatten(1, 2).index_select(1, self._places)


@dataclass
class View:
    """How T tokens of claims see M tokens of excerpts. Each field broadcasts to (T, M)."""

    matches: Tensor
    relevance: Tensor
    mask: Tensor | None = None


def _diagonals(scores: Tensor) -> Tensor:
    """(..., L, 2L) to (..., L, L), where [i, j] is the input's [i, L - 1 - i + j]. Cheaper than a gather."""
    size = scores.shape[-2]
    skewed = scores.flatten(-2)[..., size - 1 : size - 1 + size * (2 * size - 1)]
    return skewed.reshape(HEADS, -1, size, 2 * size - 1)[..., :size]


class Layer(nn.Module):
    position_keys: Tensor
    position_queries: Tensor

    def __init__(self, steered: bool) -> None:
        super().__init__()
        self.attend, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.widen, self.narrow = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH, 1e-7), nn.LayerNorm(WIDTH, 1e-7)
        # Projected once from the base model, and never trained.
        self.register_buffer("position_keys", torch.zeros(HEADS, 2 * REACH + 1, HEAD))
        self.register_buffer("position_queries", torch.zeros(HEADS, 2 * REACH + 1, HEAD))
        # How much each head favours the same term, and the relevant statement.
        self.steering = nn.Parameter(torch.full((2, HEADS, 1, 1), 0.5)) if steered else None

    def project(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, keys, values = self.attend(hidden).reshape(-1, 3, HEADS, HEAD).permute(1, 2, 0, 3).unbind()
        return queries * _SCALE, keys, values

    def memory(self, keys: Tensor, values: Tensor, texts: Texts) -> Memory:
        distance = (texts.to_end + 1 + _GAP).clamp(max=REACH) + REACH
        biases = (keys * self.position_queries.index_select(1, distance)).sum(-1) * _SCALE
        # The claim brings a separator of its own, so the excerpt's is hidden.
        biases = biases + HIDDEN * (texts.to_end == 0)
        return Memory(keys + self.position_keys.index_select(1, distance), values, biases)

    def forward(
        self, hidden: Tensor, projected: tuple[Tensor, ...], texts: Texts, seen: tuple[Memory, View] | None
    ) -> Tensor:
        queries, keys, values = map(texts.padded, projected)
        size = keys.shape[2]
        steps = (torch.arange(2 * size, device=keys.device) - (size - 1)).clamp(-REACH, REACH)
        to_keys = queries.flatten(1, 2) @ self.position_keys.index_select(1, REACH - steps).transpose(1, 2)
        to_queries = keys.flatten(1, 2) @ (
            self.position_queries.index_select(1, REACH + steps) * _SCALE
        ).transpose(1, 2)
        scores = queries @ keys.transpose(2, 3) + _diagonals(to_keys.reshape(HEADS, -1, size, 2 * size))
        scores = scores + _diagonals(to_queries.reshape(HEADS, -1, size, 2 * size)).transpose(2, 3)
        if texts.real is not None:
            scores = scores + HIDDEN * ~texts.real[:, None]
        if seen is None:
            mixed = texts.flat(scores.softmax(-1) @ values)
        else:
            memory, view = seen
            across = self._across(projected[0], memory, view)
            weights = torch.cat([texts.flat(scores), across], -1).softmax(-1)
            mixed = (
                texts.flat(texts.padded(weights[..., :size]) @ values) + weights[..., size:] @ memory.values
            )
        hidden = self.first_norm(hidden + self.merge(mixed.transpose(0, 1).reshape(-1, WIDTH)))
        return self.second_norm(hidden + self.narrow(gelu(self.widen(hidden))))  # type: ignore[no-any-return]

    def _across(self, queries: Tensor, memory: Memory, view: View) -> Tensor:
        scores = queries @ memory.keys.transpose(1, 2)
        scores += memory.biases[:, None]
        if view.mask is not None:
            scores += view.mask
        if self.steering is not None:
            scores += self.steering[0] * view.matches
            scores += self.steering[1] * view.relevance
        return scores


class Network(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.words, self.word_norm = nn.Embedding(vocabulary, WIDTH), nn.LayerNorm(WIDTH, 1e-7)
        self.marks = nn.Embedding(MARKS, WIDTH, padding_idx=0)
        self.layers: Any = nn.ModuleList(Layer(steered=n >= FROZEN_LAYERS) for n in range(LAYERS))
        self.pool, self.classify = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 3)
        self.doubt = nn.Linear(WIDTH, 1)
        for weight in (self.marks.weight, self.doubt.weight):
            nn.init.zeros_(weight)
        nn.init.constant_(self.doubt.bias, -2)
        for frozen in (self.words, self.word_norm, self.layers[:FROZEN_LAYERS]):
            frozen.requires_grad_(False)

    def read(self, excerpts: Texts) -> list[Memory]:
        hidden = self.word_norm(self.words(excerpts.tokens))
        memories = []
        for layer in self.layers:
            projected = layer.project(hidden)
            memories.append(layer.memory(*projected[1:], excerpts))
            if len(memories) < LAYERS:
                hidden = layer(hidden, projected, excerpts, None)
        return memories

    def forward(
        self,
        claims: Texts,
        marks: Tensor,
        memories: list[Memory],
        view: View,
        kept: list[Memory] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Logits of the labels for each claim, and of doubt for each token. `kept` collects new memories."""
        hidden = self.word_norm(self.words(claims.tokens))
        for n, (layer, memory) in enumerate(zip(self.layers, memories, strict=True)):
            if n == FROZEN_LAYERS:  # Any lower, and their gradient would have to cross the frozen layers.
                hidden = hidden + self.marks(marks).sum(1)
            projected = layer.project(hidden)
            if kept is not None:
                kept.append(layer.memory(*projected[1:], claims))
            hidden = layer(hidden, projected, claims, (memory, view))
        doubts = self.doubt(hidden)[:, 0]
        # A claim is as wrong as its worst word, so the most doubtful tokens speak for it.
        say = (doubts + HIDDEN * (marks[:, 0] == LEAD))[None]
        if claims.real is not None:
            owners = claims.real.nonzero()[:, 0]
            say = say + HIDDEN * (owners != torch.arange(len(claims.real), device=owners.device)[:, None])
        return self.classify(gelu(self.pool(say.softmax(-1) @ hidden))), doubts
