import math
import random

import pytest

from dubito.calibration.conformal import claim_threshold, safe_below

CLAIMS = [(0.9, False), (0.1, True), (0.2, True), (0.3, True), (0.4, False), (0.5, True)]


@pytest.mark.parametrize(("true_share", "score"), [(1, 0.4), (0.8, 0.4), (0.75, 0.9), (0.6, math.inf)])
def test_an_answer_is_safe_until_its_true_share_first_drops(true_share, score):
    # The shares are 1, 1, 1, 3/4, 4/5 and 4/6.
    assert safe_below(CLAIMS, true_share) == score


def test_claims_with_equal_scores_are_added_together():
    assert safe_below([(0.5, False), (0.5, True)], 0.5) == math.inf
    assert safe_below([(0.5, False), (0.5, True)]) == 0.5


@pytest.mark.parametrize(
    ("alpha", "threshold"), [(0.1, -math.inf), (0.2, 0.1), (0.4, 0.3), (0.6, math.inf), (0.8, math.inf)]
)
def test_the_threshold_is_the_kth_highest_first_false_claim(alpha, threshold):
    answers = [[(0.3, False), (0.6, False)], [(0.1, False), (0.05, True)], [(0.9, True)], []]
    assert claim_threshold(answers, alpha) == threshold


def share_of_answers_that_hold(true_share, places):
    chance, trials = random.Random(3), 2000

    def answer():
        scores = [round(chance.random(), places) for _ in range(4)]
        return [(score, chance.random() > score) for score in scores] + [(1 + chance.random(), False)] * 3

    def holds():
        threshold = claim_threshold([answer() for _ in range(9)], 0.25, true_share)
        kept = [is_true for score, is_true in answer() if score < threshold]
        return sum(kept) >= true_share * len(kept)

    return sum(holds() for _ in range(trials)) / trials


def test_all_kept_claims_are_true_as_often_as_promised():
    # k / (n + 1) is 8/10, and a rank that is off by one gives 7/10 or 9/10. The standard error is 0.009.
    assert share_of_answers_that_hold(1, places=12) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("true_share", "places"), [(1, 0), (1, 1), (0.6, 12)])
def test_ties_and_a_lower_share_only_add_safety(true_share, places):
    assert share_of_answers_that_hold(true_share, places) >= 0.78
