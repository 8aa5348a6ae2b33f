"""Rows that go through the model together. Decoding reads every weight once, however many rows there are."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicLayer

from dubito.workers.embedded.job import Job, Row

# A long prompt is read in parts, so that streams flow meanwhile and a client that leaves is noticed.
PREFILL_TOKENS = 128
# Each step copies the whole cache. Past this many padded tokens, that costs more than a step of one's own.
MAX_PADDING = 1024


class Batch:
    """Starts as one job's prompt. Choices share a slot until they part, and slots are padded on the left."""

    def __init__(self, job: Job) -> None:
        self.rows: list[Row] = job.rows()
        self._slots = [0] * len(self.rows)
        self._network = job.model.network
        self._cache_argument = job.model.cache_argument
        self._cache, known = job.model.prefixes.resume(job.prompt, job.options.cache_salt)
        self._unread = torch.tensor([job.prompt[known:]])
        self._mask = torch.ones(1, known, dtype=torch.long)
        self._decoding = False

    @property
    def final_width(self) -> int:
        """The most columns that the cache can come to."""
        return self._mask.shape[1] + self._unread.shape[1] + max(row.tokens_left for row in self.rows)

    def can_take(self, other: "Batch") -> bool:
        """Batches that cannot merge take turns. Sliding windows and recurrent states cannot be padded."""
        narrow, wide = sorted((self._mask.shape, other._mask.shape), key=lambda shape: shape[1])
        return (
            self._decoding
            and other._decoding
            and narrow[0] * (wide[1] - narrow[1]) <= MAX_PADDING
            and all(type(layer) is DynamicLayer for layer in self._cache.layers)
        )

    def step(self) -> None:
        if all(row.job.cancelled for row in self.rows):
            self.rows = []
            return
        logprobs = self._read()
        if self._unread.numel():
            return
        if not self._decoding:
            job = self.rows[0].job
            job.model.prefixes.keep(job.prompt, job.options.cache_salt, self._cache)
        self._decoding = True
        going_on = {
            row: (slot, token)
            for row, slot in zip(self.rows, self._slots, strict=True)
            if not row.job.cancelled and (token := row.advance(logprobs[slot])) is not None
        }
        paths = list(dict.fromkeys(going_on.values()))
        self.rows, self._slots = list(going_on), list(map(paths.index, going_on.values()))
        if self.rows:
            self._unread = torch.tensor([[token] for _, token in paths])
            self._select([slot for slot, _ in paths])

    def merge(self, other: "Batch") -> None:
        self.rows += other.rows
        self._slots += [len(self._mask) + slot for slot in other._slots]
        self._unread = torch.cat([self._unread, other._unread])
        self._mask = _stack(self._mask, other._mask, time=-1)
        for ours, theirs in zip(self._layers, other._layers, strict=True):
            ours.keys = _stack(ours.keys, theirs.keys, time=-2)
            ours.values = _stack(ours.values, theirs.values, time=-2)

    @property
    def _layers(self) -> list[Any]:
        return list(self._cache.layers)

    def _read(self) -> Tensor:
        """Feed the next unread tokens, and return each slot's logprobs for the token after them."""
        tokens, self._unread = self._unread[:, :PREFILL_TOKENS], self._unread[:, PREFILL_TOKENS:]
        self._mask = pad(self._mask, (0, tokens.shape[1]), value=1)
        positions = self._mask.cumsum(1)[:, -tokens.shape[1] :] - 1
        device = self._network.device
        logits: Tensor = self._network(
            input_ids=tokens.to(device),
            attention_mask=self._mask.to(device),
            position_ids=positions.to(device),
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_argument: self._cache},
        ).logits
        return logits[:, -1].float().log_softmax(-1).cpu()

    def _select(self, slots: list[int]) -> None:
        if slots == list(range(len(self._mask))):
            return
        self._cache.reorder_cache(torch.LongTensor(slots))
        self._mask = self._mask[slots]
        # Without this, a batch that never empties would widen for ever.
        if padding := int(self._mask.any(0).long().argmax()):
            self._mask = self._mask[:, padding:]
            for layer in self._layers:
                layer.keys, layer.values = layer.keys[..., padding:, :], layer.values[..., padding:, :]


def _stack(first: Tensor, second: Tensor, time: int) -> Tensor:
    """Put the rows of both together, aligned at their newest token."""
    width = max(first.shape[time], second.shape[time])
    later_axes = (0, 0) * (-time - 1)
    return torch.cat([pad(rows, (*later_axes, width - rows.shape[time], 0)) for rows in (first, second)])
