"""Worked values are derived by hand from the definitions in Ye et al., arXiv 2401.12794."""

import math
import random
import subprocess
import sys

import pytest

from dubito.calibration import conformal
from dubito.calibration.conformal import SCORES, meaning_score, meaning_set, prediction_set, quantile, rank

ROWS = [
    ((0.7, 0.2, 0.1), 0),
    ((0.6, 0.3, 0.1), 1),
    ((0.5, 0.3, 0.2), 0),
    ((0.8, 0.15, 0.05), 0),
    ((0.4, 0.35, 0.25), 2),
    ((0.9, 0.06, 0.04), 0),
    ((0.55, 0.25, 0.2), 0),
    ((0.45, 0.4, 0.15), 1),
    ((0.65, 0.3, 0.05), 0),
]


def true_scores(rows, method):
    return [SCORES[method](probabilities)[truth] for probabilities, truth in rows]


@pytest.mark.parametrize(
    ("count", "alpha", "k"),
    # In floating point, ceil(10 * (1 - 0.7)) is 4.
    [(9, 0.7, 3), (19, 0.7, 6), (29, 0.7, 9), (39, 0.7, 12), (4997, 0.1, 4499), (9, 1 - 0.9, 9), (8, 0.1, 9)],
)
def test_the_rank_is_exact(count, alpha, k):
    assert rank(count, alpha) == k


@pytest.mark.parametrize(("alpha", "count"), [(0.1, 9), (0.05, 19), (0.15, 6), (0.5, 1)])
def test_too_few_scores_give_an_infinite_threshold(alpha, count):
    assert conformal.fewest_scores(alpha) == count
    assert quantile(range(count), alpha) == count - 1
    assert quantile(range(count - 1), alpha) == math.inf


@pytest.mark.parametrize(("scores", "alpha"), [([1], 0), ([1], 1), ([1], math.nan), ([math.nan], 0.5)])
def test_nonsense_is_refused(scores, alpha):
    with pytest.raises(ValueError, match=r"alpha|not a number"):
        quantile(scores, alpha)


def test_scores():
    assert sorted(true_scores(ROWS, "lac")) == [0.1, 0.2, 0.3, 0.35, 0.45, 0.5, 0.6, 0.7, 0.75]
    assert sorted(true_scores(ROWS, "aps")) == [0.5, 0.55, 0.65, 0.7, 0.8, 0.85, 0.9, 0.9, 1.0]
    assert conformal.aps([0.25, 0.5, 0.25, 0]) == [1, 0.5, 1, 1]


@pytest.mark.parametrize(
    ("alpha", "method", "threshold", "options"),
    [
        (0.2, "lac", 0.7, [0, 1]),
        (0.2, "aps", 0.9, [0, 1]),
        (0.3, "lac", 0.6, [0]),
        (0.3, "aps", 0.9, [0, 1]),
        (0.05, "lac", math.inf, [0, 1, 2]),
    ],
)
def test_worked_sets(alpha, method, threshold, options):
    assert quantile(true_scores(ROWS, method), alpha) == threshold
    assert prediction_set((0.5, 0.38, 0.12), method, threshold) == options


def test_a_set_is_never_empty_and_starts_with_the_likeliest():
    assert prediction_set((0.2, 0.5, 0.3), "lac", 0.1) == [1]
    assert prediction_set((0.2, 0.5, 0.3), "lac", 0.7) == [1, 2]


def test_meanings():
    meanings = [1, 0, 0, 2, 0, 1, 0, 0, 1, 0]
    assert [meaning_score(meanings, right) for right in ([0], [2, 1], [])] == [0.4, 0.7, math.inf]
    assert [meaning_set(meanings, limit) for limit in (0.1, 0.7, math.inf)] == [[0], [0, 1], [0, 1, 2]]


def test_coverage_is_out_of_reach_when_too_few_questions_have_a_right_sample():
    scores = [0.5] * 15 + [math.inf] * 4
    assert conformal.reachable_coverage(scores) == 0.75
    assert (quantile(scores, 0.25), quantile(scores, 0.24)) == (0.5, math.inf)


# Without ties, coverage is k / (n + 1) exactly: 8/10 here, and 7/10 or 9/10 with a rank that is off by one.
# The standard error over the trials is 0.009.
CALIBRATION, ALPHA, TRIALS, EXPECTED = 9, 0.25, 2000, pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("method", ["lac", "aps"])
def test_sets_of_options_cover_as_promised(method):
    chance = random.Random(1)

    def question():
        """The model is badly calibrated, which must not matter. The truth is never the least likely
        option, whose APS score ties at 1, nor the likeliest, which is in every set."""
        weights = sorted(chance.random() for _ in range(5))
        return [weight / sum(weights) for weight in weights], chance.randint(1, 3)

    def is_covered():
        threshold = quantile(true_scores([question() for _ in range(CALIBRATION)], method), ALPHA)
        probabilities, truth = question()
        return truth in prediction_set(probabilities, method, threshold)

    assert sum(is_covered() for _ in range(TRIALS)) / TRIALS == EXPECTED


def test_sets_of_meanings_cover_as_promised():
    chance = random.Random(2)

    def question():
        """Meaning 1 is right and in the minority. The count varies so that few shares tie."""
        return [0] * chance.randint(41, 80) + [1] * chance.randint(1, 40)

    def is_covered():
        threshold = quantile([meaning_score(question(), [1]) for _ in range(CALIBRATION)], ALPHA)
        return 1 in meaning_set(question(), threshold)

    assert sum(is_covered() for _ in range(TRIALS)) / TRIALS == EXPECTED


def test_serving_can_use_these_modules_without_numpy():
    modules = "dubito.calibration.conformal, dubito.text.labels, dubito.cli"
    code = f"import sys, {modules}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
