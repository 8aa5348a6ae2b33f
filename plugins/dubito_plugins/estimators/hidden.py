"""Signals from the model's weights."""

from statistics import fmean

from dubito.core.sources import States
from dubito.policy.plan import Plan
from dubito_plugins.evidence.states import GapStates, SampleStates

_RIDGE = 1e-3


def full_token_entropy(states: States) -> float:
    return fmean(states.entropies)


def eigenscore(states: SampleStates) -> float:
    """Chen et al., "INSIDE" (2024): the log volume that the samples' states span, without its clipping."""
    import numpy as np  # Here, so that the proxy starts without it.

    rows = np.array(states.items)
    rows -= rows.mean(axis=1, keepdims=True)
    return float(np.log(np.linalg.eigvalsh(rows @ rows.T).clip(0) + _RIDGE).mean())


def feature_gaps(states: GapStates, plan: Plan) -> float:
    """Bakman et al., "Uncertainty as Feature Gaps" (2025): the fitted chance that the answer is wrong."""
    assert plan.feature_gaps
    return 1 - plan.feature_gaps.chance_of_right(states.items)
