"""A frozen chat model with random adapters, read as a distribution over a closed set of labels."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import cast

import torch
from msgspec import Struct
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dubito.core.errors import SetupError
from dubito.workers.embedded.model import LoadedModel

RANK = 8
PRIOR_DEVIATION = 0.2
_SCALE = 16 / RANK
_HIDDEN = 64

Noise = Callable[[Tensor], Tensor]
"""Gives standard normal values in the shape of its argument."""

# Attention's queries and values, as in the paper. Some models fuse them with the keys.
_ADAPTED = ("q_proj", "v_proj", "qkv_proj", "query_key_value")


def seeded_noise(seed: int) -> Noise:
    """Return a source of noise that repeats for the same seed."""
    # Made on the CPU, so that a seed means the same on every device.
    generator = torch.Generator().manual_seed(seed)
    return lambda like: torch.randn(like.shape, generator=generator).to(like.device)


def kl_from_prior(mean: Tensor, deviation: Tensor) -> Tensor:
    """Return each normal entry's KL divergence from the prior, in nats."""
    spread = (deviation**2 + mean**2) / (2 * PRIOR_DEVIATION**2)
    return math.log(PRIOR_DEVIATION) - deviation.clamp_min(torch.finfo().tiny).log() + spread - 0.5


class Adapter(nn.Module):
    """What C-LoRA adds to a frozen layer's output: B E(x) A x, where the small matrix E is random."""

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
        """Return E's KL for each token. It trains only `context`: A and B learn from the likelihood alone."""
        return kl_from_prior(*self._posterior(self.a(x.float()).detach())).sum((-2, -1))

    def _posterior(self, z: Tensor) -> tuple[Tensor, Tensor]:
        rank = z.shape[-1]
        mean, raw = self.context(z).unflatten(-1, (2, rank, rank)).unbind(-3)
        return mean, raw.sigmoid() ** 2


class Task(Struct, frozen=True, kw_only=True):
    """What a classifier is fitted to do, and how many draws it makes for an input."""

    labels: tuple[str, ...]
    instruction: str
    draws: int
    layers: int
    """How many of the model's layers are adapted, from the top."""


class Classifier(nn.Module):
    """A model with adapters, which are its only parameters and are hooked in for one pass at a time."""

    def __init__(self, model: LoadedModel, task: Task, adapter: type[Adapter] = Adapter) -> None:
        super().__init__()
        self.model, self.task = model, task
        self.device = model.network.requires_grad_(False).device
        self._upper = _layers(model)[-task.layers :]
        self._frozen = [linear for layer in self._upper for linear in _projections(layer)]
        if not self._frozen:
            kind = model.network.config.model_type
            raise SetupError(f"C-LoRA finds no attention layer to adapt in a {kind} model. Choose another")
        self._readout = _readout(model, task.labels)
        self.adapters = nn.ModuleList(adapter(each.in_features, each.out_features) for each in self._frozen)
        self.head = adapter(self._readout.shape[1], len(task.labels))
        self.to(self.device)

    def prompt(self, text: str) -> list[int]:
        system = [{"role": "system", "content": self.task.instruction}] if self.task.instruction else []
        return self.model.chat_prompt([*system, {"role": "user", "content": text.strip()}])

    def forward(self, prompts: Sequence[list[int]], noise: Noise) -> tuple[Tensor, Tensor]:
        """One draw of each prompt's label logits, and E's KL as a mean over adapters and tokens."""
        lengths = torch.tensor(list(map(len, prompts)), device=self.device)
        with self._adapted(noise) as inputs:
            states = self.states(prompts)
        last = states[torch.arange(len(prompts), device=self.device), lengths - 1]
        is_token = torch.arange(states.shape[1], device=self.device) < lengths[:, None]
        kls = [self.head.kl(last).mean(), *(adapter.kl(x[is_token]).mean() for adapter, x in inputs.items())]
        return self._logits(last, noise), torch.stack(kls).mean()

    @torch.inference_mode()
    def draws(self, prompt: list[int]) -> Tensor:
        """The labels' logprobs, a row for each draw. The same prompt always gets the same draws."""
        noise = seeded_noise(int.from_bytes(hashlib.sha256(str(prompt).encode()).digest()[:7]))

        # Nothing below the adapters is random, so one row passes there and fans out.
        def fan_out(_: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return arguments[0].repeat(self.task.draws, 1, 1), *arguments[1:]

        with self._adapted(noise), self._upper[0].register_forward_pre_hook(fan_out):
            last = self.states([prompt])[:, -1]
        return self._logits(last, noise).cpu().double().log_softmax(-1)

    def states(self, prompts: Sequence[list[int]]) -> Tensor:
        """Return the top layer's states. Padding follows the tokens, which never look ahead: no mask."""
        tokens = pad_sequence([torch.tensor(prompt) for prompt in prompts], batch_first=True).to(self.device)
        states: Tensor = self.model.network.base_model(tokens, use_cache=False).last_hidden_state
        return states

    def _logits(self, last: Tensor, noise: Noise) -> Tensor:
        logits: Tensor = last.float() @ self._readout.T + self.head(last.float(), noise)
        return logits

    @contextmanager
    def _adapted(self, noise: Noise) -> Iterator[dict[Adapter, Tensor]]:
        """Gives each adapter's input, which is kept only for training."""
        inputs: dict[Adapter, Tensor] = {}

        def add(adapter: Adapter, _: nn.Module, arguments: tuple[Tensor], output: Tensor) -> Tensor:
            if torch.is_grad_enabled():
                inputs[adapter] = arguments[0]
            update: Tensor = adapter(arguments[0], noise)
            return output + update

        with ExitStack() as hooks:
            for linear, adapter in zip(self._frozen, self.adapters, strict=True):
                hooks.enter_context(linear.register_forward_hook(partial(add, cast(Adapter, adapter))))
            yield inputs


def mean_of(draws: Tensor) -> Tensor:
    """The logprobs of the draws' mean distribution."""
    return draws.logsumexp(-2).log_softmax(-1)


def _layers(model: LoadedModel) -> list[nn.Module]:
    decoder = model.network.get_decoder()  # type: ignore[no-untyped-call]
    stacks = (part for part in decoder.children() if isinstance(part, nn.ModuleList))
    return list(max(stacks, key=len, default=()))


def _projections(layer: nn.Module) -> list[nn.Linear]:
    return [
        part
        for name, part in layer.named_modules()
        if isinstance(part, nn.Linear) and name.rpartition(".")[2] in _ADAPTED
    ]


def _readout(model: LoadedModel, labels: Sequence[str]) -> Tensor:
    """The model's own output weights for each label's first token, or for all if two labels begin alike."""
    spellings = [model.tokenizer.encode(label, add_special_tokens=False) for label in labels]
    if len({tokens[0] for tokens in spellings}) == len(labels):
        spellings = [tokens[:1] for tokens in spellings]
    weights = model.network.get_output_embeddings().weight  # type: ignore[no-untyped-call]
    return torch.stack([weights[tokens].float().mean(0) for tokens in spellings])
