"""Train a classifier's adapters: the expected log likelihood, less a weighted KL from the prior."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from msgspec import Struct
from torch.nn.functional import cross_entropy

from dubito.core.errors import SetupError
from dubito.offline.evaluation.progress import progress
from dubito.workers.embedded.c_lora.classifier import Classifier, seeded_noise

# Chosen on validation rows by benchmarks/c_lora.py. More lowers the ECE, and the accuracy with it.
KL_WEIGHT = 0.1
_LEARNING_RATE = 1e-3
_WARM_UP_SHARE = 0.06
_BATCH = 4
_SORTED_TOGETHER = 16 * _BATCH


class Encoded(Struct, frozen=True):
    prompt: list[int]
    label: int


def train(
    classifier: Classifier, rows: Sequence[Encoded], steps: int, seed: int, kl_weight: float = KL_WEIGHT
) -> None:
    optimizer = torch.optim.AdamW(classifier.parameters(), _LEARNING_RATE, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
    )
    noise = seeded_noise(seed)
    with progress("Fitting", steps) as advance:
        for batch in islice(_batches(rows, random.Random(seed)), steps):
            logits, kl = classifier([row.prompt for row in batch], noise)
            labels = torch.tensor([row.label for row in batch], device=classifier.device)
            optimizer.zero_grad()
            (cross_entropy(logits, labels) + kl_weight * kl).backward()
            if not torch.nn.utils.clip_grad_norm_(classifier.parameters(), 1.0).isfinite():
                raise SetupError("Fitting diverged: a gradient is not finite. Try another --seed or --model")
            optimizer.step()
            schedule.step()
            advance()


def _batches(rows: Sequence[Encoded], chance: random.Random) -> Iterator[list[Encoded]]:
    """Without end. Rows of like length share a batch, so that little is spent on padding."""
    while True:
        batches = []
        for pool in _parts(chance.sample(rows, len(rows)), _SORTED_TOGETHER):
            batches += _parts(sorted(pool, key=lambda row: len(row.prompt)), _BATCH)
        yield from chance.sample(batches, len(batches))


def _parts(rows: list[Encoded], size: int) -> list[list[Encoded]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
