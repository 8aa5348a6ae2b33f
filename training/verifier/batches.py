"""Pack examples into tensors, and score the network on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from training.verifier.example import Example, Label, Labelled
from training.verifier.network import HIDDEN, Network, Texts, View

from dubito.workers.verifier.encoding import ContextIndex, EncodedPart

Item = tuple[EncodedPart, Labelled]

_LONGEST_CLAIM = 100
_SMOOTHING = 0.02


def encoded(example: Example, tokenizer: Tokenizer) -> list[Item]:
    context = ContextIndex(example.passages, tokenizer)
    claims = ((context.encode(claim.question, claim.claim).parts, claim) for claim in example.claims)
    return [
        (parts[0], claim)
        for parts, claim in claims
        if len(parts) == 1 and parts[0].excerpts and len(parts[0].tokens) <= _LONGEST_CLAIM
    ]


def cost(items: Sequence[Item]) -> int:
    """The tokens that the network reads."""
    excerpts = {excerpt for part, _ in items for excerpt in part.excerpts}
    return sum(map(len, excerpts)) + sum(len(part.tokens) for part, _ in items)


def _texts(texts: Sequence[Sequence[int]], device: str) -> Texts:
    lengths = torch.tensor([len(text) for text in texts])
    tokens = torch.tensor([token for text in texts for token in text])
    to_end = torch.cat([torch.arange(len(text)).flip(0) for text in texts])
    real = torch.arange(int(lengths.max())) < lengths[:, None]
    return Texts(tokens.to(device), to_end.to(device), real.to(device))


def logits(network: Network, parts: Sequence[EncodedPart], device: str = "cpu") -> tuple[Tensor, Tensor]:
    excerpts = list(dict.fromkeys(excerpt for part in parts for excerpt in part.excerpts))
    starts = dict(zip(excerpts, np.cumsum([0, *map(len, excerpts)]), strict=False))
    view = np.zeros((3, sum(len(part.tokens) for part in parts), sum(map(len, excerpts))), np.float32)
    view[2] = HIDDEN
    row = 0
    for part in parts:
        columns = np.concatenate([starts[excerpt] + np.arange(len(excerpt)) for excerpt in part.excerpts])
        own = view[:, row : row + len(part.tokens)]
        own[0][:, columns], own[1][:, columns], own[2][:, columns] = part.matches, part.relevance, 0
        row += len(part.tokens)
    marks = torch.from_numpy(np.concatenate([part.marks for part in parts])).to(device)
    claims = _texts([part.tokens.tolist() for part in parts], device)
    # Where excerpts are most of the tokens, no gradient flows into them. That nearly halves the cost.
    with torch.set_grad_enabled(torch.is_grad_enabled() and view.shape[2] < 1.2 * view.shape[1]):
        memories = network.read(_texts(excerpts, device))
    return network.forward(claims, marks, memories, View(*torch.from_numpy(view).to(device)))


@dataclass
class Losses:
    """One value for each claim."""

    support: Tensor
    kind: Tensor
    span: Tensor

    def total(self) -> Tensor:
        return (self.support + 0.3 * self.kind + self.span).sum()


def losses(network: Network, items: Sequence[Item], device: str) -> Losses:
    claims, doubts = logits(network, [part for part, _ in items], device)
    labels = torch.tensor([claim.label for _, claim in items], device=device)
    wrong = (labels != Label.SUPPORTED).float()
    odds = claims[:, 1:].logsumexp(1) - claims[:, 0]
    support = binary_cross_entropy_with_logits(
        odds, wrong * (1 - 2 * _SMOOTHING) + _SMOOTHING, reduction="none"
    )
    kind = binary_cross_entropy_with_logits(
        claims[:, 1] - claims[:, 2], (labels == Label.CONTRADICTED).float(), reduction="none"
    )
    spans = []
    for (part, claim), own in zip(items, doubts.split([len(part.tokens) for part, _ in items]), strict=True):
        starts, ends = part.offsets.T
        marked = np.zeros(len(starts), bool)
        for span in claim.spans:
            marked |= (starts < span.end) & (ends > span.start)
        known = (ends > starts) & (claim.label is Label.SUPPORTED or marked.any())
        # A short wrong span would otherwise drown among the claim's right words.
        weights = known * np.where(marked, 2, 1) / max(1, known.sum())
        target, weight = (
            torch.tensor(array, dtype=torch.float32, device=device) for array in (marked, weights)
        )
        spans.append(binary_cross_entropy_with_logits(own, target, weight, reduction="sum"))
    return Losses(support, kind * wrong * (labels != Label.UNSUPPORTED), torch.stack(spans))
