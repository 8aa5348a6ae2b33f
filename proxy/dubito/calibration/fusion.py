"""One score from whichever signals there are: a small logistic model for each set of them."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Literal

from msgspec import Struct

from dubito.calibration.calibration import logistic
from dubito.core.signals import Level


class LogisticModel(Struct, frozen=True, omit_defaults=True):
    """The weights for one set of signals."""

    level: Level
    bias: float
    weights: dict[str, float]
    judge: str | None = None
    """The judge whose verdicts it was fitted on, if it uses any."""
    min_samples: int = 0
    """Three samples that agree say less than ten, so each count has its own model."""


class Fusion(Struct, frozen=True, dict=True):
    """A scorer's models, best informed first."""

    version: Literal[1]
    models: tuple[LogisticModel, ...]

    def score(self, level: Level, signals: Mapping[str, float], judge: str, samples: int) -> float | None:
        """Return the score of the first model that has all it needs. A missing signal is never filled in."""
        for model in self._candidates(level, judge, samples):
            if model.weights.keys() <= signals.keys():
                logit = model.bias + sum([weight * signals[name] for name, weight in model.weights.items()])
                return logistic(logit)
        return None

    @cached_property
    def _candidates(self) -> Callable[[Level, str, int], list[LogisticModel]]:
        return cache(
            lambda level, judge, samples: [
                model
                for model in self.models
                if model.level == level and model.min_samples <= samples and model.judge in (None, judge)
            ]
        )
