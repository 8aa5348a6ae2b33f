"""Find Feature Gaps' directions, their layers and their weights in hidden states. All of it is pure."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from dubito.calibration.feature_gaps import Feature
from dubito.offline.evaluation.metrics import Floats, auroc, has_both_classes, prediction_rejection_ratio

States = NDArray[np.float32]
"""By row, layer and dimension."""
Flags = NDArray[np.bool_]

FOLDS = 5
# The paper leaves out the first 7 of 32 layers, which hold little but the words themselves.
_SKIPPED_SHARE = 0.2
_PENALTY = 1.0


class Direction(Struct, frozen=True):
    """At each layer, the mean of the differences between paired prompts, and their first principal axis."""

    centres: Floats
    axes: Floats

    @classmethod
    def of(cls, differences: States) -> "Direction":
        centres = differences.mean(axis=0, dtype=np.float64)
        by_layer = (differences[:, layer] - centre for layer, centre in enumerate(centres))
        return cls(centres, np.array([np.linalg.svd(one, full_matrices=False)[2][0] for one in by_layer]))

    def values(self, states: States) -> Floats:
        """By row and layer."""
        return np.asarray(np.einsum("rld,ld->rl", states, self.axes) - (self.centres * self.axes).sum(axis=1))


def fit(directions: Mapping[str, Direction], states: States, is_wrong: Flags) -> tuple[float, list[Feature]]:
    """The bias and the features of the logistic model of an answer's being right."""
    layers, weights = _model([direction.values(states) for direction in directions.values()], is_wrong)
    return float(weights[0]), [
        Feature(name, layer, float(weight), _rounded(own.centres[layer]), _rounded(own.axes[layer]))
        for (name, own), layer, weight in zip(directions.items(), layers, weights[1:], strict=True)
    ]


def cross_validated(
    directions: Mapping[str, Direction], states: States, is_wrong: Flags, groups: Sequence[int]
) -> Floats | None:
    """Each row's score by layers and weights that were chosen without its group. Directions use no labels."""
    values = [direction.values(states) for direction in directions.values()]
    fold, scores = np.array(groups) % FOLDS, np.zeros(len(states))
    for held_out in (fold == number for number in np.unique(fold)):
        if not has_both_classes(is_wrong[~held_out]):
            return None
        layers, weights = _model([one[~held_out] for one in values], is_wrong[~held_out])
        scores[held_out] = expit(-weights[0] - _at(layers, values)[held_out] @ weights[1:])
    return scores


def _model(values: Sequence[Floats], is_wrong: Flags) -> tuple[list[int], Floats]:
    layers = [_best_layer(one, is_wrong) for one in values]
    return layers, _logistic(_at(layers, values), ~is_wrong)


def _at(layers: Sequence[int], values: Sequence[Floats]) -> Floats:
    return np.column_stack([one[:, layer] for one, layer in zip(values, layers, strict=True)])


def _best_layer(values: Floats, is_wrong: Flags) -> int:
    def gain(layer: int) -> float:
        sign = 1 if auroc(values[:, layer], is_wrong) >= 0.5 else -1
        return prediction_rejection_ratio(sign * values[:, layer], is_wrong)

    depth = values.shape[1]
    return max(range(round(_SKIPPED_SHARE * depth), depth), key=gain)


def _logistic(inputs: Floats, outcomes: Flags) -> Floats:
    """The bias, then the weights. Layers differ in scale a hundredfold, so the penalty is in deviations."""
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0).clip(1e-9)
    standard = np.column_stack([np.ones(len(inputs)), (inputs - centre) / spread])
    signed = standard * np.where(outcomes, 1, -1)[:, None]
    penalties = np.array([0, *[_PENALTY] * inputs.shape[1]])

    def cost(weights: Floats) -> tuple[float, Floats]:
        margins = signed @ weights
        loss = np.logaddexp(0, -margins).sum() + penalties @ weights**2 / 2
        return float(loss), penalties * weights - expit(-margins) @ signed

    found = minimize(cost, np.zeros(len(penalties)), jac=True, method="L-BFGS-B").x
    weights = found[1:] / spread
    return np.array([found[0] - weights @ centre, *weights])


def _rounded(vector: Floats) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in vector)
