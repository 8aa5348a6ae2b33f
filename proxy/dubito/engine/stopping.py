"""When to stop sampling."""

from dubito.core.report import Report
from dubito.policy.plan import Plan

# More samples seldom move a score from outside this band to the other side of a threshold inside it.
_SETTLED_BELOW, _SETTLED_ABOVE = 0.3, 0.85


def samples_to_add(plan: Plan, so_far: Report, drawn: int) -> int:
    """`so_far` is the report on the logprobs and the `drawn` samples, by the lexical judge."""
    low, high = min(_SETTLED_BELOW, plan.threshold), max(_SETTLED_ABOVE, plan.threshold)
    if so_far.score is not None and not low <= so_far.score < high:
        return 0
    return (plan.max_samples if drawn else plan.first_samples) - drawn
