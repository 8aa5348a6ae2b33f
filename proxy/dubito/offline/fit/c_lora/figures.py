"""How a fitted classifier does on labelled rows."""

from collections.abc import Sequence

import torch
from msgspec import Struct
from torch import Tensor

from dubito.offline.benchmark.figures import calibration_error
from dubito.offline.evaluation.progress import progress
from dubito.offline.fit.c_lora.training import Encoded
from dubito.workers.embedded.c_lora.classifier import Classifier


class Figures(Struct, frozen=True):
    accuracy: float
    nll: float
    ece: float


def drawn(classifier: Classifier, rows: Sequence[Encoded]) -> Tensor:
    """Logprobs by row, draw and label, exactly as they will be served."""
    draws = []
    with progress("Measuring", len(rows)) as advance:
        for row in rows:
            draws.append(classifier.draws(row.prompt))
            advance()
    return torch.stack(draws)


def figures(logprobs: Tensor, labels: Tensor) -> Figures:
    top, answers = logprobs.max(-1)
    is_right = answers == labels
    return Figures(
        accuracy=float(is_right.double().mean()),
        nll=float(torch.nn.functional.nll_loss(logprobs, labels)),
        ece=calibration_error(top.exp().tolist(), is_right.tolist()),
    )
