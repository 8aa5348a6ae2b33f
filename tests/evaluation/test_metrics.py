from itertools import permutations
from statistics import fmean

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from dubito.offline.metrics import (
    OneClass,
    auroc,
    average_precision,
    bootstrap_interval,
    prediction_rejection_ratio,
)


def noisy(seed, size=200, decimals=1):
    random = np.random.default_rng(seed)
    is_wrong = random.random(size) < 0.35
    return (random.normal(size=size) + is_wrong).round(decimals), is_wrong


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_areas_equal_scikit_learns_with_and_without_ties(decimals):
    scores, is_wrong = noisy(decimals, decimals=decimals)
    assert auroc(scores, is_wrong) == pytest.approx(roc_auc_score(is_wrong, scores))
    assert average_precision(scores, is_wrong) == pytest.approx(average_precision_score(is_wrong, scores))


def test_rejection_ratio_of_a_worked_example():
    # Rejecting 0, 1 and 2 of the four leaves accuracies 1/2, 2/3, 1/2. An oracle leaves 1/2, 2/3, 1.
    expected = (fmean([1 / 2, 2 / 3, 1 / 2]) - 1 / 2) / (fmean([1 / 2, 2 / 3, 1]) - 1 / 2)
    assert prediction_rejection_ratio([4, 3, 2, 1], [True, False, True, False]) == pytest.approx(expected)


def test_a_tie_counts_as_the_mean_of_every_way_to_break_it():
    is_wrong = [True, False, True, False, False, True]
    broken = [prediction_rejection_ratio([9, *order, 0], is_wrong) for order in permutations([1, 2, 3, 4])]
    assert prediction_rejection_ratio([9, 1, 1, 1, 1, 0], is_wrong) == pytest.approx(fmean(broken))


def test_the_interval_is_seeded_and_as_wide_as_delongs():
    scores, is_wrong = noisy(1, size=400, decimals=8)
    wins = scores[is_wrong][:, None] > scores[~is_wrong]
    error = np.sqrt(wins.mean(1).var() / wins.shape[0] + wins.mean(0).var() / wins.shape[1])
    low, high = bootstrap_interval(scores, is_wrong)
    assert (low, high) == bootstrap_interval(scores, is_wrong)
    assert low < wins.mean() < high
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_copies_within_a_group_do_not_narrow_the_interval():
    scores, is_wrong = noisy(2, size=50)
    copied = bootstrap_interval(scores.repeat(4), is_wrong.repeat(4), groups=np.arange(50).repeat(4))
    assert copied == pytest.approx(bootstrap_interval(scores, is_wrong))


@pytest.mark.parametrize("metric", [auroc, average_precision, prediction_rejection_ratio, bootstrap_interval])
def test_one_class_and_missing_scores_are_refused(metric):
    with pytest.raises(OneClass):
        metric([0.1, 0.2], [True, True])
    with pytest.raises(ValueError, match="missing"):
        metric([0.1, None], [True, False])
