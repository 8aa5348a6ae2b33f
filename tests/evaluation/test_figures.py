import pytest

from dubito.core.generation import Span
from dubito.core.records import ClaimLabel
from dubito.offline.evaluation.pipeline import detection
from dubito.offline.outcomes import OVERLOOKED, ScoredClaim, labelled_claims
from dubito.offline.records import Record, matches

SCORED = [ScoredClaim(Span(0, 11), 0.9), ScoredClaim(Span(11, 20), 0.2), ScoredClaim(Span(20, 30), None)]


@pytest.mark.parametrize(
    ("answer", "gold", "expected"),
    [
        ("It was the **Beatles**.", "The Beatles", True),
        ("Zurich", "Zürich", True),
        ("About one thousand.", "1,000", True),
        ("John F. Kennedy", "John Kennedy", True),
        ("No, Canberra.", "Canberra", True),
        ("서울입니다", "서울", True),
        ("3 * 6 = 18, and 18 + 2 = 20. The answer is 20.", "20.0", True),
        ("3 * 6 = 18, and 18 + 2 = 20. The answer is 20.", "18", False),
        ("It is not Paris.", "Paris", False),
        ("Yes, it is not far.", "no", False),
        ("1914", "191", False),
        ("B is a mammal", "A", False),
        ("", "Paris", False),
    ],
)
def test_the_normalised_match(answer, gold, expected):
    assert matches(answer, [gold]) is expected


def test_the_unscored_tie_for_most_doubtful():
    # Wrong: unscored, 0.9. Right: unscored, 0.1. The four pairs count 1/2, 1, 0 and 1.
    found = detection([None, 0.9, None, 0.1], [True, True, False, False])
    assert (found.count, found.unscored, found.auroc, found.auroc_scored_only) == (4, 2, 2.5 / 4, 1)


def test_no_scores_give_no_figure_rather_than_chance():
    assert detection([None, None], [True, False]).auroc is None


def test_a_labelled_claim_takes_the_score_of_the_claim_that_covers_it():
    spans = (Span(0, 10), Span(10, 20), Span(20, 30), Span(30, 40))
    record = Record(
        id="", place="", body={}, claims=tuple(ClaimLabel(span.start, span.end, False) for span in spans)
    )
    assert [score for score, _ in labelled_claims(record, SCORED)] == [0.9, 0.2, None, OVERLOOKED]


def test_an_unsupported_span_makes_its_claim_wrong_and_counts_as_missed_outside_any():
    record = Record(id="", place="", body={}, unsupported=(Span(3, 5), Span(33, 35)))
    assert labelled_claims(record, SCORED) == [(0.9, True), (0.2, False), (None, False), (OVERLOOKED, True)]
