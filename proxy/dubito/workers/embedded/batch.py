"""Generate for many choices in one batch. Decoding reads every weight once, however many rows there are."""

import random
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicLayer

from dubito.core.errors import ApiError
from dubito.workers.embedded.model import LoadedModel
from dubito.workers.embedded.replies import ChoiceDelta, FinishReason, GeneratedToken, TokenBuffer
from dubito.workers.embedded.request import GenerationOptions

# Dividing by less overflows float32, and the choice is the greedy one anyway.
_GREEDY_BELOW = 1e-5

DEFAULT_MAX_TOKENS = 512

# A long prompt is read in parts, so that streams flow meanwhile and a client that leaves is noticed.
PREFILL_TOKENS = 128
# Each step copies the whole cache. Past this many padded tokens, that costs more than a step of one's own.
MAX_PADDING = 1024


def sample_token(logprobs: Tensor, options: GenerationOptions, chance: float) -> int:
    """Return the token that `chance`, uniform in [0, 1), lands on after temperature, `top_k` and `top_p`."""
    if options.temperature < _GREEDY_BELOW:
        return int(logprobs.argmax())
    weights = (logprobs.double() / options.temperature).softmax(-1)
    tokens = torch.arange(len(weights))
    if options.top_k > 0 or options.top_p < 1:
        kept = min(options.top_k, len(weights)) if options.top_k > 0 else len(weights)
        weights, tokens = weights.topk(kept)
    mass = weights.cumsum(0)
    mass = mass[: int(torch.searchsorted(mass, options.top_p * mass[-1])) + 1]
    return int(tokens[torch.searchsorted(mass, chance * mass[-1])])


class GenerationJob:
    """One request's generation. Its output goes to `deliver`, which is called on the generation thread."""

    def __init__(
        self,
        model: LoadedModel,
        prompt: list[int],
        options: GenerationOptions,
        deliver: Callable[[ChoiceDelta | ApiError], object],
    ) -> None:
        self.model = model
        self.prompt = prompt
        self.options = options
        self.deliver = deliver
        asked = options.max_completion_tokens or options.max_tokens or DEFAULT_MAX_TOKENS
        self.max_tokens = min(asked, model.context - len(prompt))
        self.completion_tokens = 0
        self.cancelled = False

    def rows(self) -> list["BatchRow"]:
        # Each choice has its own random numbers, so that a seed holds whatever shares the batch.
        seeds = random.Random(None if self.options.seed is None else str(self.options.seed))
        return [BatchRow(self, index, seeds.getrandbits(64)) for index in range(self.options.n)]


class BatchRow:
    """One choice of a job, while it is being generated."""

    def __init__(self, job: GenerationJob, index: int, seed: int) -> None:
        self.job = job
        self.tokens_left = job.max_tokens
        self._random = random.Random(seed)
        self._buffer = TokenBuffer(index, job.options.stops)

    def advance(self, logprobs: Tensor) -> int | None:
        """Choose a token and deliver what it settles. Return it, or None when this choice is finished."""
        job = self.job
        chosen = sample_token(logprobs, job.options, self._random.random())
        self.tokens_left -= 1
        job.completion_tokens += 1
        finish_reason: FinishReason | None = (
            "stop" if chosen in job.model.end_tokens else None if self.tokens_left else "length"
        )
        likeliest = logprobs.topk(job.options.alternatives or 0).indices.tolist()
        alternatives = tuple(self._token(other, logprobs) for other in likeliest)
        delta = self._buffer.add(self._token(chosen, logprobs, alternatives), finish_reason)
        if delta:
            job.deliver(delta)
        return None if delta and delta.finish_reason else chosen

    def _token(
        self, token: int, logprobs: Tensor, alternatives: tuple[GeneratedToken, ...] = ()
    ) -> GeneratedToken:
        model = self.job.model
        data = b"" if token in model.end_tokens else model.vocabulary.data(token)
        return GeneratedToken(data, model.vocabulary.name(token), float(logprobs[token]), alternatives)


class Batch:
    """Rows that go through the model together.

    Starts as one job's prompt. Choices share a slot until they part, and slots are padded on the left.
    """

    def __init__(self, job: GenerationJob) -> None:
        self.rows: list[BatchRow] = job.rows()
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
        """Whether `other` can be merged in. Sliding windows and recurrent states cannot be padded."""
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
