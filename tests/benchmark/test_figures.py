"""Worked values are derived by hand from the definitions in Ye et al., arXiv 2401.12794."""

import math

import pytest
from sklearn.model_selection import train_test_split

from dubito.offline.benchmark import figures
from dubito.offline.benchmark.figures import ChoiceOutputs, FreeFormOutputs, OptionScores, SampledMeanings
from dubito.offline.benchmark.protocol import split


@pytest.mark.parametrize("count", [18, 9995])
def test_the_split_is_the_one_that_the_authors_get(count):
    assert list(split(count)) == train_test_split(list(range(count)), train_size=0.5, random_state=42)


def test_perplexity_and_ece():
    assert figures.perplexity([0.5, 0.38, 0.12, 0]) == pytest.approx(2.634483)
    outcomes = [True, False, True, True, False]
    assert figures.calibration_error([0.95, 0.95, 0.65, 0.65, 0.25], outcomes) == pytest.approx(0.37)
    assert figures.calibration_error([1.0], [False]) == 1


def test_the_figures_of_a_run():
    # The LAC threshold is 0.7 and the APS one 0.9.
    calibration = [OptionScores([0.6, 0.3, 0.1, 0, 0, 0], 1)] * 9
    test = [OptionScores([0.5, 0.38, 0.12, 0, 0, 0], answer) for answer in (0, 0, 0, 1, 2)]
    for run, threshold in zip(figures.choice_runs(calibration, test, 0.1, "base"), (0.7, 0.9), strict=True):
        assert (run.threshold, run.accuracy, run.set_size, run.coverage) == (threshold, 0.6, 2, 0.8)
        assert (run.uacc, run.ece, run.perplexity_coverage) == pytest.approx((0.734847, 0.1, 1))


def test_uacc_is_averaged_after_the_division():
    sure, torn = (
        [OptionScores([0.7, 0.1, 0.1, 0.1], 0)] * 18,
        [OptionScores([0.45, 0.45, 0.05, 0.05], 0)] * 18,
    )
    result = figures.choice_result(ChoiceOutputs("m", {"base": sure, "task": torn}), 0.1)
    assert (result.set_size, result.uacc) == (1.5, (math.sqrt(4) / 1 + math.sqrt(4) / 2) / 2)


def test_no_preference_is_not_a_right_answer():
    result = figures.choice_result(ChoiceOutputs("m", {"base": [OptionScores([0.25] * 4, 0)] * 18}), 0.1)
    assert (result.accuracy, result.set_size, result.coverage) == (0, 4, 1)


def test_sets_of_meanings():
    question = SampledMeanings([5, 5, 5, 7, 7, 9], right=[7])
    result = figures.meaning_result(FreeFormOutputs("m", [question] * 18), 0.1)
    assert (result.accuracy, result.set_size, result.coverage, result.uacc) == (0, 2, 1, None)
    assert result.runs[0].threshold == pytest.approx(2 / 3)
