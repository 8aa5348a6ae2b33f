"""What all fitting shares: one logistic regression, and one way to hold rows out."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

import numpy as np
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit

from dubito.offline.metrics import Floats, Labels, Scores

T = TypeVar("T")


def fit_logistic(
    inputs: Floats,
    outcomes: Labels,
    penalties: Scores,
    *,
    prior: Scores | None = None,
    row_weights: Floats | float = 1.0,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
    constraints: Sequence[LinearConstraint] = (),
) -> Floats:
    """Fit a logistic regression, and return a weight for each column. A bias is a column of ones.

    Each weight costs half its penalty times its squared distance from `prior`, which is zero unless given.
    """
    signed, strengths = inputs * np.where(outcomes, 1, -1)[:, None], np.asarray(penalties)
    start = np.zeros(len(strengths)) if prior is None else np.asarray(prior, dtype=np.float64)

    def cost(weights: Floats) -> tuple[float, Floats]:
        margins, offsets = signed @ weights, weights - start
        loss = (row_weights * np.logaddexp(0, -margins)).sum() + strengths @ offsets**2 / 2
        return float(loss), strengths * offsets - (row_weights * expit(-margins)) @ signed

    method: Literal["SLSQP", "L-BFGS-B"] = "SLSQP" if constraints else "L-BFGS-B"
    result = minimize(cost, start, jac=True, method=method, bounds=bounds, constraints=constraints)
    if constraints and not result.success:
        raise ValueError(f"no weights meet the constraints: {result.message}")
    return np.asarray(result.x)


def split_by_hash(rows: Iterable[T], key: Callable[[T], str], share: float) -> tuple[list[T], list[T]]:
    """Return the rows with the first `share` of the keys, and the rest, in the order of the keys' hashes.

    No key is in both parts, and neither the order of the rows nor a second run changes them.
    """
    hashed = sorted(((hashlib.sha256(key(row).encode()).digest(), row) for row in rows), key=lambda p: p[0])
    distinct = list(dict(hashed))
    first = set(distinct[: round(share * len(distinct))])
    return [row for at, row in hashed if at in first], [row for at, row in hashed if at not in first]
