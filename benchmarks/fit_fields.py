"""Fit the weights that fuse a field's signals, and write them to the newest scorer's folder.

    python benchmarks/fit_fields.py

It reads what benchmarks/record_fields.py recorded, and never the held-out templates. Right and wrong fields
count the same, so that 0.5 does not rest on one model's error rate.
"""

import math
from itertools import combinations

import numpy as np
from extraction import FITTING
from fields import cases_of, signal_table, summary
from recorded import write_weights
from scipy.optimize import LinearConstraint

from dubito.calibration.fusion import LogisticModel
from dubito.offline.learning import fit_logistic

SIGNALS = ("field.disagreement", "field.ungrounded", "field.nll")
PENALTY = 0.002
FLAGGED, PASSED = 0.55, 0.45
# Far enough from the threshold for `balanced` to draw no more samples.
SURELY_FLAGGED, SURELY_PASSED = 0.86, 0.25


def promises(names):
    """Verdicts that users count on, whatever would rank the recorded fields best: signals and a score."""
    found = [({"field.nll": -math.log(0.9)}, SURELY_PASSED if "field.disagreement" in names else PASSED)]
    if "field.ungrounded" in names:
        found += [({"field.ungrounded": 1}, SURELY_FLAGGED), ({"field.nll": -math.log(0.5)}, PASSED)]
    if "field.disagreement" in names:
        found += [
            ({"field.disagreement": 0.6}, FLAGGED),
            ({"field.disagreement": 0.25, "field.nll": -math.log(0.8)}, PASSED),
        ]
        found += [({"field.disagreement": 1}, SURELY_FLAGGED), ({"field.nll": -math.log(0.3)}, PASSED)]
    if names == ("field.nll",):
        found += [({"field.nll": -math.log(0.2)}, FLAGGED), ({"field.nll": -math.log(0.7)}, PASSED)]
    return found


def fit(names, cases):
    """Logistic regression with no negative weight, which keeps the promises."""
    rows = zip(
        signal_table(case.evidence for case in cases).fields, (case.is_wrong for case in cases), strict=True
    )
    rows = [(signals, is_wrong) for signals, is_wrong in rows if signals.keys() >= set(names)]

    def inputs(signals):
        return [1, *(signals.get(name, 0) for name in names)]

    wrong = np.array([is_wrong for _, is_wrong in rows])
    table = np.array([inputs(signals) for signals, _ in rows])
    shares = np.where(wrong, 0.5 / wrong.sum(), 0.5 / (~wrong).sum())
    kept = [
        LinearConstraint([inputs(signals)], **{"lb" if score > 0.5 else "ub": math.log(score / (1 - score))})
        for signals, score in promises(names)
    ]
    penalties, bounds = [0] + [2 * PENALTY] * len(names), [(None, None)] + [(0, None)] * len(names)
    found = fit_logistic(table, wrong, penalties, row_weights=shares, bounds=bounds, constraints=kept)
    bias, *weights = (round(float(value), 3) for value in found)
    return LogisticModel("field", bias, dict(zip(names, weights, strict=True)))


def main():
    cases = cases_of(FITTING)
    if not cases:
        raise SystemExit("Nothing is recorded. Run benchmarks/record_fields.py first")
    models = [fit(names, cases) for size in (3, 2, 1) for names in combinations(SIGNALS, size)]
    write_weights("fields", models)
    print(summary(cases))


if __name__ == "__main__":
    main()
