"""Learn-then-Test, against the worked values and in simulations where the true error is known."""

import numpy as np
import pytest

from dubito.offline.calibrate.certify import (
    LabelledScores,
    answers_needed,
    certified,
    fewest_passes,
    p_value,
    sequence,
)


@pytest.mark.parametrize(
    ("wrong", "passed", "expected"),
    [(0, 30, 0.042391), (2, 60, 0.053045), (4, 100, 0.023711), (11, 150, 0.170896), (0, 0, 1)],
)
def test_p_values(wrong, passed, expected):
    assert p_value(passed, wrong, 0.1) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("max_error", "expected"), [(0.1, 29), (0.05, 59), (0.01, 299)])
def test_the_fewest_answers_that_certify(max_error, expected):
    assert fewest_passes(max_error, 0.05) == expected
    assert p_value(expected, 0, max_error) <= 0.05 < p_value(expected - 1, 0, max_error)


def test_the_sequence_stops_at_its_first_failure_though_a_later_test_would_succeed():
    scores = np.repeat([0.1, 0.2, 0.3, 0.4], [30, 30, 40, 50])
    is_wrong = np.isin(np.arange(150), [30, 31, 60, 61, *range(100, 107)])
    tested = LabelledScores(scores, is_wrong)
    thresholds = [0.15, 0.25, 0.35, 0.45]
    assert [tested.passed(t) for t in thresholds] == [(30, 0), (60, 2), (100, 4), (150, 11)]
    assert certified(tested, thresholds, 0.1, 0.05) == 0.15
    assert certified(tested, thresholds[1:], 0.1, 0.05) is None


def test_an_answer_at_the_threshold_or_with_a_flagged_claim_does_not_pass():
    assert LabelledScores(np.array([0.1, 0.2, np.inf]), np.array([False, True, True])).passed(0.2) == (1, 0)


def draw(random, count, chance_of_wrong=lambda scores: scores):
    scores = random.random(count).round(4)
    return LabelledScores(scores, random.random(count) < chance_of_wrong(scores))


def test_the_bound_is_broken_in_about_one_run_of_twenty_and_no_more():
    """With uniform, calibrated scores, the true error below t is t / 2. So 0.2 holds up to t = 0.4."""
    random = np.random.default_rng(0)
    found = [certified(draw(random, 1500), sequence(draw(random, 300), 0.2), 0.2, 0.05) for _ in range(400)]
    thresholds = np.array([t for t in found if t is not None])
    assert len(thresholds) > 380
    assert 0.01 < np.sum(thresholds > 0.4) / 400 < 0.07
    assert np.median(thresholds) > 0.33


def test_scores_that_say_nothing_are_seldom_certified_even_from_few_answers():
    """The error is 0.11 at every threshold. One wrong answer too few in the count would certify 14%."""
    random = np.random.default_rng(1)
    runs = [draw(random, 30, lambda _: 0.11) for _ in range(1500)]
    assert 0.01 < np.mean([certified(run, [1.1], 0.1, 0.05) is not None for run in runs]) < 0.05


def test_the_number_of_answers_that_it_asks_for_is_enough_most_of_the_time():
    random = np.random.default_rng(2)
    fitted = draw(random, 5000)
    needed, thresholds = answers_needed(fitted, 0.1, 0.05), sequence(fitted, 0.1)
    successes = [certified(draw(random, needed), thresholds, 0.1, 0.05) is not None for _ in range(200)]
    assert 0.5 < np.mean(successes) < 0.97
    assert answers_needed(LabelledScores(np.full(100, 0.5), np.arange(100) % 2 == 0), 0.1, 0.05) is None
