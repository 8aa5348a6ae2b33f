"""From examples to a calibration, on simulated answers whose true chance of being wrong is known."""

import math

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression

from dubito.calibration import fitted as file
from dubito.calibration.calibration import DRIFT_WINDOW, HISTOGRAM_BINS, Drift, bin_of
from dubito.core.errors import SetupError
from dubito.core.records import Case, Method, Observation, ScoredPart
from dubito.offline.calibrate.examples import LabelledAnswer, split
from dubito.offline.calibrate.fitting import WantedBounds, calibrate, fit_regressions, labelled
from dubito.offline.calibrate.report import held_out, kept_claims

METHOD = Method(
    model="m",
    profile="balanced",
    first_samples=3,
    max_samples=5,
    samples_wait=False,
    sample_temperature=1.0,
    stopping_threshold=0.5,
    has_context=False,
    splits_sentences=False,
    rules="0",
)
CASE = Case(
    kind="factual", judge="lexical", has_logprobs=True, has_labels=False, in_one_round=False, temperature=0
)


def seen(score, parts=None, **more):
    parts = tuple(ScoredPart(each) for each in parts or [score])
    return Observation(
        **{"method": METHOD, "case": CASE, "score": score, "signals": {}, "parts": parts, **more}
    )


def traffic(count, seed=0):
    """The shipped score is too sure, and a plugin's signal knows something that it does not."""
    random = np.random.default_rng(seed)
    odds, extra = random.normal(0, 3, count), random.normal(0, 1, count)
    is_wrong = random.random(count) < expit(-1 + 0.5 * odds + extra)
    return [
        LabelledAnswer(
            f"{seed} {n}", seen(float(expit(o)), signals={"extra": float(e), "noise": n % 7}), bool(w)
        )
        for n, (o, e, w) in enumerate(zip(odds, extra, is_wrong, strict=True))
    ]


def test_scores_become_probabilities_and_the_bound_holds_on_new_traffic():
    calibration = calibrate(split(traffic(3000)), WantedBounds(max_error=0.1))
    found = held_out(calibration, traffic(10_000, seed=1))
    assert calibration.regressions[0].weights["extra"] == pytest.approx(1, abs=0.2)
    assert found.ece < 0.03
    assert 0.06 < found.wrong_of_passed <= 0.1


def test_the_fit_on_the_shipped_score_is_scikit_learns():
    rows = [{"score": math.log(e.seen.score / (1 - e.seen.score))} for e in traffic(2000)]
    is_wrong = [example.is_wrong for example in traffic(2000)]
    theirs = LogisticRegression(C=1e6).fit([[row["score"]] for row in rows], is_wrong)
    (ours,) = fit_regressions(rows, is_wrong, [True] * len(rows))
    assert (ours.bias, ours.weights["score"]) == pytest.approx(
        (theirs.intercept_[0], theirs.coef_[0, 0]), abs=2e-3
    )


def test_a_missing_signal_is_not_taken_for_zero():
    calibration = calibrate(split(traffic(2000)), WantedBounds(max_error=0.2))
    alone = calibration.regressions[-1]
    assert calibration.probability(seen(0.5)) == pytest.approx(expit(alone.bias), abs=1e-4)


def test_complaints_neither_certify_nor_raise_the_level():
    complaints = [replace(e, is_drawn=False) for e in traffic(6000, seed=2) if e.is_wrong]
    parts = split([*complaints, *traffic(2000)])
    assert all(example.is_drawn for example in parts.certifying)
    assert held_out(calibrate(parts, WantedBounds(max_error=0.15)), traffic(10_000, seed=1)).ece < 0.04
    with pytest.raises(SetupError, match="no label that may certify"):
        calibrate(split(complaints), WantedBounds(max_error=0.15))


def test_repeats_count_once_and_the_order_of_rows_does_not_matter():
    examples = traffic(200)
    assert split(examples * 3) == split(examples[::-1]) == split(examples)
    as_complaints = [replace(example, is_drawn=False) for example in examples]
    assert split([*as_complaints, *examples]) == split(examples)


def test_too_few_labels_are_told_how_many_it_takes():
    with pytest.raises(SetupError, match=r"30 scored answers .* too few for an error of 5%\. It takes 85 "):
        calibrate(split(traffic(30)), WantedBounds(max_error=0.05))


def test_a_bound_out_of_reach_is_told_one_that_works():
    parts = split([LabelledAnswer(str(n), seen(0.3), n % 10 < 3) for n in range(1000)])
    with pytest.raises(SetupError, match="wrong too often") as failure:
        calibrate(parts, WantedBounds(max_error=0.1))
    suggested = float(str(failure.value).partition("--max-error ")[2].partition(",")[0])
    assert 0.3 < suggested < 0.38
    assert calibrate(parts, WantedBounds(max_error=suggested)).answers


def test_answers_with_a_flagged_claim_never_count_as_passed():
    sure = [LabelledAnswer(f"a{n}", seen(0.1, [0.1, 0.05]), False) for n in range(300)]
    doubted = [LabelledAnswer(f"b{n}", seen(0.6, [0.6, 0.05]), False) for n in range(300)]
    calibration = calibrate(split(sure + doubted), WantedBounds(max_error=0.1))
    assert labelled(calibration, doubted).passed(1.1) == (0, 0)
    assert labelled(calibration, sure).passed(calibration.threshold) == (300, 0)


def passages(count, random):
    scores = random.random((count, 4))
    truths = random.random((count, 4)) > scores / 2
    return [
        LabelledAnswer(str(n), seen(row.max(), row.tolist()), not true.all(), parts_true=tuple(true.tolist()))
        for n, (row, true) in enumerate(zip(scores, truths, strict=True))
    ]


def test_a_false_claim_is_kept_in_as_many_answers_as_was_allowed():
    """Nine answers at 0.2 give exactly 2 in 10. A rank off by one would give 1 or 3."""
    random = np.random.default_rng(3)
    made = [calibrate(split(passages(9, random)), WantedBounds(claim_error=0.2)) for _ in range(300)]
    assert np.mean([kept_claims(one, passages(20, random))[1] for one in made]) == pytest.approx(
        0.2, abs=0.03
    )


def test_a_wrong_answer_without_claim_labels_counts_as_false_throughout():
    examples = [LabelledAnswer(str(n), seen(0.9, [0.9, 0.1 + n / 100]), True) for n in range(9)]
    assert calibrate(split(examples), WantedBounds(claim_error=0.2)).claims.threshold == pytest.approx(0.11)


def test_sets_of_meanings_say_which_coverage_they_can_reach():
    examples = [
        LabelledAnswer(
            str(n), seen(0.5, options=(0.7, 0.3)), n % 2 == 0, right_options=((0,), (1,), (0,), ())[n % 4]
        )
        for n in range(200)
    ]
    with pytest.raises(SetupError, match=r"No set can reach a coverage of 90%.*--coverage 0\.74\."):
        calibrate(split(examples), WantedBounds(coverage=0.9))
    assert calibrate(split(examples), WantedBounds(coverage=0.7)).set_of(examples[0].seen) == [0, 1]
    assert calibrate(split(examples), WantedBounds(coverage=0.4)).set_of(examples[0].seen) == [0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_reads_back_however_an_editor_saved_it(encoding):
    calibration = calibrate(split(traffic(500)), WantedBounds(max_error=0.3, claim_error=0.3))
    saved = file.encode(calibration).decode().replace("\n", "\r\n").encode(encoding)
    assert file.decode(saved, "c.json") == calibration


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a file from"),
        (b'{"format_version": 1}', "method"),
        (b'{"format_version": 3}', "newer Dubito"),
    ],
)
def test_another_file_is_refused_by_name(data, cause):
    with pytest.raises(SetupError, match=f"^c.json .*{cause}"):
        file.decode(data, "c.json")


def test_drift_is_the_ks_distance_of_the_latest_scores():
    random = np.random.default_rng(4)
    before, after = ([bin_of(score) for score in random.beta(a, 3, DRIFT_WINDOW)] for a in (1, 2))
    drift = Drift(np.bincount(before, minlength=HISTOGRAM_BINS).tolist())
    assert math.isnan(drift.distance)
    for index in (*before, *after):
        drift.add((index + 0.5) / HISTOGRAM_BINS)
    assert (drift.count, drift.distance) == (DRIFT_WINDOW, pytest.approx(ks_2samp(before, after).statistic))
