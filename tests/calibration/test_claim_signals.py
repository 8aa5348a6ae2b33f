"""The claim regression: when it is kept, and that the guarantees survive it."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.special import expit
from tests.calibration.test_fitting import seen

from dubito.calibration import fitted as file
from dubito.core.records import ScoredPart
from dubito.offline.calibrate.examples import AnswerSplit, LabelledAnswer, split
from dubito.offline.calibrate.fitting import WantedBounds, calibrate
from dubito.offline.calibrate.report import held_out, kept_claims


def passages(count, random, slope=2.0):
    """Three claims each. A claim's log odds of being false are -3 + its shipped ones + slope * lookup."""
    odds, lookup = random.normal(0, 1, (2, count, 3))
    are_true = random.random((count, 3)) > expit(-3 + odds + slope * lookup)
    for n in range(count):
        parts = tuple(ScoredPart(float(expit(odds[n, at])), at, at + 1) for at in range(3))
        signals = tuple({"lookup": value} for value in lookup[n].tolist())
        observed = replace(seen(max(part.score for part in parts)), parts=parts, claim_signals=signals)
        yield LabelledAnswer(str(n), observed, not are_true[n].all(), parts_true=tuple(are_true[n].tolist()))


def test_a_signal_that_helps_gets_its_true_weight_and_the_second_format():
    made = calibrate(split(passages(3000, np.random.default_rng(0))), WantedBounds(claim_error=0.1))
    assert made.claim_regression.weights == pytest.approx({"score": 1, "lookup": 2}, abs=0.25)
    assert (made.format_version, "lookup" in made.inputs) == (2, True)
    assert file.decode(file.encode(made), "it") == made


def test_a_signal_that_does_not_help_leaves_the_first_format():
    examples = passages(1000, np.random.default_rng(0), slope=-0.5)
    made = calibrate(split(examples), WantedBounds(claim_error=0.1))
    assert (made.format_version, made.claim_regression) == (1, None)


def test_a_false_claim_is_kept_in_as_many_answers_as_was_allowed():
    """Forty answers to fit on, and nine for the threshold, which at 0.2 give exactly 2 in 10."""
    random, shares = np.random.default_rng(1), []
    for _ in range(100):
        examples = list(passages(49, random))
        made = calibrate(AnswerSplit(examples[:40], examples[40:]), WantedBounds(claim_error=0.2))
        shares.append(kept_claims(made, list(passages(50, random)))[1])
    assert np.mean(shares) == pytest.approx(0.2, abs=0.04)


def test_the_regression_the_threshold_and_the_certificate_each_have_their_own_labels():
    parts, bounds = split(passages(3000, np.random.default_rng(2))), WantedBounds(0.25, 0.1)
    made = calibrate(parts, bounds)
    assert held_out(made, list(passages(5000, np.random.default_rng(3)))).wrong_of_passed <= 0.25

    def cleared(example):
        return replace(example, parts_true=(True,) * 3)

    fitting = [cleared(each) if at % 2 == 0 else each for at, each in enumerate(parts.fitting)]
    other = calibrate(AnswerSplit(fitting, parts.certifying), replace(bounds, max_error=0.9))
    assert (other.claim_regression, other.claims != made.claims) == (made.claim_regression, True)
    other = calibrate(AnswerSplit(parts.fitting, list(map(cleared, parts.certifying))), bounds)
    assert (other.claim_regression, other.claims) == (made.claim_regression, made.claims)
