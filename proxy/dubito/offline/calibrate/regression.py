"""Fit the chance that an answer is wrong to its signals: logistic regression around the shipped score."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from dubito.calibration.calibration import SHIPPED_SCORE, Regression

Floats = NDArray[np.float64]

_FOLDS = 5
# Cross-validation chooses how far the signals may move the score. With few labels, that is not at all.
_PENALTIES = (math.inf, 30.0, 3.0)
# Enough to keep weights finite when the shipped score separates the labels.
_SLIGHT_PENALTY = 0.1


def fit_regressions(
    rows: Sequence[dict[str, float]], is_wrong: Sequence[bool], is_drawn: Sequence[bool]
) -> tuple[Regression, ...]:
    """One on the signals that all rows have, if they help, and one on the shipped score alone.

    Rows that were not drawn at random, such as complaints, are wrong more often than traffic is. They get a
    bias of their own, which is then dropped, so that they teach the weights but not the level.
    """
    shared = sorted(set.intersection(*map(set, rows)) - {SHIPPED_SCORE})
    signals = np.array([[row[name] for name in shared] for row in rows]).reshape(len(rows), -1)
    centre, spread = signals.mean(axis=0), signals.std(axis=0)
    spread[spread < 1e-9] = math.inf
    fixed = [[1, not drawn, row[SHIPPED_SCORE]] for row, drawn in zip(rows, is_drawn, strict=True)]
    inputs = np.hstack([np.array(fixed, dtype=np.float64), (signals - centre) / spread])
    signed = inputs * np.where(is_wrong, 1, -1)[:, None]

    def regression(penalty: float) -> Regression:
        bias, _, of_score, *standardised = _fit(signed, penalty)
        weights = np.array(standardised) / spread
        named = {name: round(float(weight), 6) for name, weight in zip(shared, weights, strict=True)}
        return Regression(
            round(float(bias - weights @ centre), 6),
            {SHIPPED_SCORE: round(float(of_score), 6), **{name: w for name, w in named.items() if w}},
        )

    best = min(_PENALTIES, key=lambda penalty: _held_out_loss(signed, penalty))
    return tuple(regression(penalty) for penalty in dict.fromkeys((best, math.inf)))


def _held_out_loss(signed: Floats, penalty: float) -> float:
    fold = np.arange(len(signed)) % _FOLDS
    return sum(_loss(signed[fold == k] @ _fit(signed[fold != k], penalty)) for k in range(_FOLDS))


def _fit(signed: Floats, penalty: float) -> Floats:
    """No weight is negative, so that more doubt never lowers a score, on data unlike these either."""
    count = signed.shape[1] - 3
    is_used = math.isfinite(penalty)
    prior = np.array([0, 0, 1, *[0] * count], dtype=np.float64)
    penalties = np.array([*[_SLIGHT_PENALTY] * 3, *[penalty if is_used else 0] * count])

    def cost(weights: Floats) -> tuple[float, Floats]:
        margins, offsets = signed @ weights, weights - prior
        return _loss(margins) + penalties @ offsets**2 / 2, penalties * offsets - expit(-margins) @ signed

    bounds = [(None, None), (None, None), (0, None), *[(0, None if is_used else 0)] * count]
    return np.asarray(minimize(cost, prior, jac=True, method="L-BFGS-B", bounds=bounds).x)


def _loss(margins: Floats) -> float:
    return float(np.logaddexp(0, -margins).sum())
