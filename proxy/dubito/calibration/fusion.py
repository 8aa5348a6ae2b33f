"""One score from whichever signals there are: a small logistic model for each set of them."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Literal

import msgspec
from msgspec import Struct

from dubito.calibration.calibration import logistic

Target = Literal["answer", "claim", "field"]

_SHIPPED = ("answer_weights.json", "claim_weights.json", "field_weights.json")


class Model(Struct, frozen=True, omit_defaults=True):
    target: Target
    bias: float
    weights: dict[str, float]
    judge: str | None = None
    """The judge whose verdicts it was fitted on, if it uses any."""
    min_samples: int = 0
    """Three samples that agree say less than ten, so each count has its own model."""


class Fusion(Struct, frozen=True):
    version: Literal[1]
    models: tuple[Model, ...]
    """Best informed first."""

    @classmethod
    def shipped(cls) -> "Fusion":
        texts = (files(__package__).joinpath(name).read_bytes() for name in _SHIPPED)
        return cls(1, tuple(model for text in texts for model in msgspec.json.decode(text, type=cls).models))

    def score(self, target: Target, signals: Mapping[str, float], judge: str, samples: int) -> float | None:
        """By the first model that has all it needs. A missing signal is never filled in."""
        for model in self.models:
            if (
                model.target == target
                and model.min_samples <= samples
                and model.judge in (None, judge)
                and model.weights.keys() <= signals.keys()
            ):
                logit = model.bias + sum(weight * signals[name] for name, weight in model.weights.items())
                return logistic(logit)
        return None
