"""The split of entropy that all variations share."""

import math
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_mutual_info_score

from dubito.explain.entropy import of_pseudo_probabilities, of_samples


def counted(*groups):
    return of_samples([[{answer: 1.0} for answer in group] for group in groups])


@pytest.mark.parametrize(
    ("rows", "bits"),
    [
        ([(1, 0), (0, 1)], (1, 1, 0)),
        ([(0.5, 0.5), (0.5, 0.5)], (1, 0, 1)),
        ([(0.9, 0.1, 0), (0.2, 0.6, 0.2)], (1.336666, 0.416693, 0.919973)),
    ],
)
def test_known_probabilities_give_the_mutual_information_with_or_without_samples(rows, bits):
    for found in (of_pseudo_probabilities(rows), of_samples([[dict(enumerate(row))] * 4 for row in rows])[0]):
        assert [nats / math.log(2) for nats in (found.total, found.between, found.within)] == pytest.approx(
            bits, abs=1e-6
        )


def test_the_papers_matrix():
    rows = [(1.7, 0.6, 0), (0.5, 1.3, 0.4)]
    found = of_pseudo_probabilities(rows)
    assert (found.total, found.within, found.between) == pytest.approx(
        (0.929052, 0.765760, 0.163292), abs=1e-6
    )
    shares = [[weight / sum(row) for weight in row] for row in rows]
    assert of_pseudo_probabilities(shares).between == pytest.approx(0.167202, abs=1e-6)
    assert of_pseudo_probabilities([(9, 0), (0.5, 0.5)]).between == 0, "the paper's formula gives -0.148"


def test_the_correction_is_that_of_adjusted_mutual_information():
    groups = [[0] * 8 + [1] * 2, [1] * 7 + [2] * 3, [0] * 3 + [3] * 5 + [4, 5]]
    found, _ = counted(*groups)
    variants = [at for at, group in enumerate(groups) for _ in group]
    # The answers have more entropy than the variants, so theirs is the larger.
    expected = adjusted_mutual_info_score(
        variants, [a for group in groups for a in group], average_method="max"
    )
    assert found.between / found.total == pytest.approx(expected, abs=0.01)


def test_equal_variants_show_little_between_and_seldom_a_significant_one():
    """Uncorrected, five fair coins tossed three times each show 0.261 bits."""
    coin = random.Random(1)
    trials = [counted(*([coin.randrange(2) for _ in range(3)] for _ in range(5))) for _ in range(100)]
    assert fmean(found.between for found, _ in trials) / math.log(2) < 0.261 / 2
    assert sum(p_value <= 0.05 for _, p_value in trials) <= 5


def test_the_p_value_is_that_of_fishers_exact_test():
    assert counted([0] * 3, [1] * 3)[1] == pytest.approx(2 / math.comb(6, 3), abs=0.03)
    found, p_value = counted([0, 1, 2], [3, 4, 5])
    assert (found.between, p_value) == (0, 1), "answers that all differ say nothing of the variants"


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3), min_size=1, max_size=3))
def test_no_part_is_negative(groups):
    found, _ = counted(*groups)
    assert 0 <= found.between <= found.total
    assert found.between + found.within == pytest.approx(found.total)
