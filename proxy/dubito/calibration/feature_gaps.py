"""The file of `dubito fit feature-gaps`, and the rule that it serves.

Bakman et al., "Uncertainty as Feature Gaps" (2025).
"""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from dubito.calibration.calibration import logistic
from dubito.core.judging import Vector


class Feature(Struct, frozen=True):
    """A direction in one layer's hidden states, and its weight."""

    name: str
    layer: Annotated[int, Meta(ge=0)]
    weight: float
    centre: Vector
    direction: Vector

    def __post_init__(self) -> None:
        if len(self.centre) != len(self.direction) or not any(self.direction):
            raise ValueError("a feature needs a centre and a direction of one length")

    def of(self, state: Vector) -> float:
        along = math.fsum((h - m) * v for h, m, v in zip(state, self.centre, self.direction, strict=True))
        return along / math.hypot(*self.direction)


class FeatureGaps(Struct, frozen=True, kw_only=True):
    """A logistic model of an answer's being right, over directions in one model's hidden states."""

    format_version: int = 1
    model: str
    fingerprint: str
    """Of the weights whose states it was fitted on."""
    bias: float
    features: Annotated[tuple[Feature, ...], Meta(min_length=1)]

    def chance_of_right(self, states: Sequence[Vector]) -> float:
        """`states` has the answer's mean state at each feature's layer."""
        values = (
            feature.weight * feature.of(state) for feature, state in zip(self.features, states, strict=True)
        )
        return logistic(self.bias + sum(values))
