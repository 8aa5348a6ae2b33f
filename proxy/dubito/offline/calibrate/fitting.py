"""From labelled answers to a calibration, or to the reason why they cannot give the guarantee asked for."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from dubito.calibration import conformal
from dubito.calibration.calibration import (
    HISTOGRAM_BINS,
    NEWEST_FORMAT,
    SHIPPED_SCORE,
    AnswerGuarantee,
    Calibration,
    ClaimGuarantee,
    Regression,
    SetGuarantee,
    bin_of,
    claim_features,
    features,
)
from dubito.calibration.conformal import LabelledClaim
from dubito.core.errors import SetupError
from dubito.offline.calibrate import certify
from dubito.offline.calibrate.examples import FITTING_SHARE, AnswerSplit, LabelledAnswer
from dubito.offline.learning import fit_logistic
from dubito.offline.metrics import Floats

CONFIDENCE = 0.95
_DELTA = 0.05
_FEWEST_TO_FIT = 10
# Above every score, and unlike infinity it can be written as JSON.
_FLAGS_NOTHING = 1.0001


class WantedBounds(Struct, frozen=True):
    """The guarantees that the user asked for."""

    max_error: float | None = None
    claim_error: float | None = None
    coverage: float | None = None
    set_method: conformal.Method = "lac"


class TooFewLabels(SetupError):
    """A bound could not be certified. About `needed` labels might do, if any number would."""

    def __init__(self, message: str, needed: int | None) -> None:
        super().__init__(message)
        self.needed = needed


def fewest_labels(max_error: float) -> int:
    """How many labels a bound takes if all answers pass and none is wrong."""
    to_pass = certify.fewest_passes(max_error, _DELTA)
    return math.ceil(max(_FEWEST_TO_FIT / FITTING_SHARE, to_pass / (1 - FITTING_SHARE)))


def calibrate(parts: AnswerSplit, aims: WantedBounds, at_any_temperature: bool = False) -> Calibration:
    """Fit and certify a calibration. All examples have one method."""
    drawn = _drawn(parts.fitting + parts.certifying)
    if not drawn:
        raise SetupError("There is no label that may certify")
    fitting, certifying = _scored(parts.fitting), _scored(parts.certifying)
    calibration = Calibration(
        method=drawn[0].seen.method,
        cases=tuple(dict.fromkeys(example.seen.case for example in drawn)),
        at_any_temperature=at_any_temperature,
        sets=_sets(drawn, aims.coverage, aims.set_method) if aims.coverage else None,
    )
    with_claim_signals = sum(bool(e.parts_true and e.seen.claim_signals) for e in fitting)
    # Each of these rests on labels that the one before never saw: the claims' regression, their threshold,
    # and the certificate, of whose rule the claims' flags are a part.
    share, spare = (FITTING_SHARE, _drawn(fitting)) if aims.max_error else (1, _scored(drawn))
    if (aims.claim_error or aims.max_error) and with_claim_signals >= _FEWEST_TO_FIT:
        share, spare = (FITTING_SHARE / 2, spare[::2]) if aims.max_error else (1 - FITTING_SHARE, certifying)
        reserved = {example.question for example in spare if aims.claim_error}
        calibration = _with_claim_regression(calibration, [e for e in fitting if e.question not in reserved])
    if aims.claim_error:
        calibration = replace(calibration, claims=_claims(calibration, spare, aims.claim_error, share))
    if aims.max_error:
        fitting, certifying = covered(calibration, fitting), covered(calibration, certifying)
        _require_enough(fitting, certifying, aims.max_error)
        calibration = _with_answers(calibration, fitting, certifying, aims.max_error)
    return calibration


def labelled(calibration: Calibration, examples: Sequence[LabelledAnswer]) -> certify.LabelledScores:
    """Scored answers as the served rule sees them: a flagged claim or field fails one at any threshold."""
    seen = [example.seen for example in examples]
    scores = [math.inf if calibration.has_flagged_part(one) else calibration.probability(one) for one in seen]
    is_wrong = [example.is_wrong for example in examples]
    return certify.LabelledScores(np.array(scores, dtype=np.float64), np.array(is_wrong, dtype=np.bool_))


def covered(calibration: Calibration, examples: Sequence[LabelledAnswer]) -> list[LabelledAnswer]:
    """The scored examples that have the claim signals it needs. The proxy would not calibrate the others."""
    return [example for example in _scored(examples) if not calibration.lack_in(example.seen)]


def _drawn(examples: Sequence[LabelledAnswer]) -> list[LabelledAnswer]:
    return [example for example in examples if example.is_drawn]


def _scored(examples: Sequence[LabelledAnswer]) -> list[LabelledAnswer]:
    return [example for example in examples if example.seen.score is not None]


def _require_enough(
    fitting: Sequence[LabelledAnswer], certifying: Sequence[LabelledAnswer], max_error: float
) -> None:
    to_fit, to_pass = sum(e.is_drawn for e in fitting), certify.fewest_passes(max_error, _DELTA)
    if to_fit < _FEWEST_TO_FIT or len(certifying) < to_pass:
        least = fewest_labels(max_error)
        raise TooFewLabels(
            f"{to_fit + len(certifying):,} scored answers that may certify are too few for an error of "
            f"{percent(max_error)}. It takes {least:,} if all of them pass and none is wrong, and usually "
            "several hundred",
            least,
        )


def _with_answers(
    calibration: Calibration,
    fitting: Sequence[LabelledAnswer],
    certifying: Sequence[LabelledAnswer],
    max_error: float,
) -> Calibration:
    regressions = fit_regressions(
        [features(example.seen.score or 0, example.seen.signals) for example in fitting],
        [example.is_wrong for example in fitting],
        [example.is_drawn for example in fitting],
    )
    calibration = replace(calibration, regressions=regressions)
    fitted = labelled(calibration, _drawn(fitting))
    tested = labelled(calibration, certifying)
    if (threshold := _threshold(fitted, tested, max_error)) is None:
        raise TooFewLabels(_what_would_do(fitted, tested, max_error), _needed(fitted, max_error) or None)
    bins = Counter(bin_of(calibration.probability(example.seen) or 0) for example in certifying)
    return replace(
        calibration,
        answers=AnswerGuarantee(threshold, max_error, CONFIDENCE),
        histogram=tuple(bins[index] for index in range(HISTOGRAM_BINS)),
    )


def _threshold(
    fitted: certify.LabelledScores, tested: certify.LabelledScores, max_error: float
) -> float | None:
    return certify.certified(tested, certify.sequence(fitted, max_error), max_error, _DELTA)


def _needed(fitted: certify.LabelledScores, max_error: float) -> int:
    return math.ceil((certify.answers_needed(fitted, max_error, _DELTA) or 0) / (1 - FITTING_SHARE))


def _what_would_do(fitted: certify.LabelledScores, tested: certify.LabelledScores, max_error: float) -> str:
    advice = [f"No threshold can be certified to keep the error at {percent(max_error)}"]
    have = len(fitted.scores) + len(tested.scores)
    needed = _needed(fitted, max_error)
    if needed > have:
        advice.append(f"About {needed:,} labels, in place of {have:,}, might do")
    elif needed:
        advice.append(f"It looked within reach on the fitting part, so more than {have:,} labels might do")
    else:
        advice.append(
            "Even the surest answers are wrong too often: try --profile thorough, or a better model"
        )
    for bound in (percent / 100 for percent in range(1, 100) if percent / 100 > max_error):
        if (threshold := _threshold(fitted, tested, bound)) is not None:
            share = tested.passed(threshold)[0] / len(tested.scores)
            advice.append(f"These labels support --max-error {bound:g}, which passes {share:.0%} of answers")
            break
    return ". ".join(advice)


def _with_claim_regression(calibration: Calibration, examples: Sequence[LabelledAnswer]) -> Calibration:
    """Only if the signals help. A wrong answer whose claims are not labelled teaches nothing."""
    claims = [
        (row, not is_true, example.is_drawn, number)
        for number, example in enumerate(e for e in examples if e.parts_true or not e.is_wrong)
        for row, is_true in zip(claim_features(example.seen), example.are_parts_true, strict=False)
    ]
    if claims and len((best := fit_regressions(*zip(*claims, strict=True))[0]).weights) > 1:
        return replace(calibration, format_version=NEWEST_FORMAT, claim_regression=best)
    return calibration


def _claims(
    calibration: Calibration, examples: Sequence[LabelledAnswer], max_error: float, share: float
) -> ClaimGuarantee:
    """`examples` are this share of the user's labels."""
    answers = labelled_claims(calibration, examples)
    if len(answers) < (least := conformal.fewest_scores(max_error)):
        least = math.ceil(least / share)
        raise SetupError(f"--claim-error {max_error:g} takes {least:,} labelled answers with claims, or more")
    return ClaimGuarantee(min(conformal.claim_threshold(answers, max_error), _FLAGS_NOTHING), max_error)


def labelled_claims(
    calibration: Calibration, examples: Sequence[LabelledAnswer]
) -> list[list[LabelledClaim]]:
    """Return each factual answer's claims: their scores as they would be served, and whether each is true."""
    factual = (example for example in covered(calibration, examples) if example.seen.case.kind == "factual")
    return [list(zip(calibration.part_scores(e.seen), e.are_parts_true, strict=True)) for e in factual]


def _sets(examples: Sequence[LabelledAnswer], coverage: float, method: conformal.Method) -> SetGuarantee:
    has_labels = any(example.seen.case.has_labels for example in examples)
    scores = [
        min((conformal.SCORES[method](e.seen.options)[at] for at in e.right_options), default=math.inf)
        for e in examples
        if e.seen.options and e.right_options is not None and e.seen.case.has_labels == has_labels
    ]
    alpha = float(1 - conformal.exactly(coverage))
    if len(scores) < (least := conformal.fewest_scores(alpha)):
        raise SetupError(
            f"--coverage {coverage:g} takes {least:,} rows of a file with gold, and with labels or samples. "
            f"There are {len(scores):,}"
        )
    if math.isinf(threshold := conformal.quantile(scores, alpha)):
        reachable = math.floor(100 * conformal.reachable_coverage(scores)) / 100
        raise SetupError(
            f"No set can reach a coverage of {percent(coverage)}: too often, no sample is right. "
            f"These answers support --coverage {reachable:g}. More samples may raise that"
        )
    return SetGuarantee(threshold, coverage, method, "labels" if has_labels else "meanings")


def percent(share: float) -> str:
    """A share as a percentage, with no needless digits."""
    return f"{100 * share:.4g}%"


_FOLDS = 5
# Cross-validation chooses how far the signals may move the score. With few labels, that is not at all.
_PENALTIES = (math.inf, 30.0, 3.0)
# Enough to keep weights finite when the shipped score separates the labels.
_SLIGHT_PENALTY = 0.1


def fit_regressions(
    rows: Sequence[dict[str, float]],
    is_wrong: Sequence[bool],
    is_drawn: Sequence[bool],
    groups: Sequence[int] = (),
) -> tuple[Regression, ...]:
    """Fit a regression on the signals that all rows have, if they help, and one on the shipped score alone.

    Rows that were not drawn at random, such as complaints, are wrong more often than traffic is. They get a
    bias of their own, which is then dropped, so that they teach the weights but not the level.
    Rows with the same number in `groups`, such as the claims of one answer, are held out together.
    """
    shared = sorted(set.intersection(*map(set, rows)) - {SHIPPED_SCORE})
    signals = np.array([[row[name] for name in shared] for row in rows]).reshape(len(rows), -1)
    centre, spread = signals.mean(axis=0), signals.std(axis=0)
    spread[spread < 1e-9] = math.inf
    fixed = [[1, not drawn, row[SHIPPED_SCORE]] for row, drawn in zip(rows, is_drawn, strict=True)]
    inputs = np.hstack([np.array(fixed, dtype=np.float64), (signals - centre) / spread])
    outcomes, fold = np.array(is_wrong), np.array(groups or range(len(rows))) % _FOLDS

    def regression(penalty: float) -> Regression:
        bias, _, of_score, *standardised = _fit(inputs, outcomes, penalty)
        weights = np.array(standardised) / spread
        named = {name: round(float(weight), 6) for name, weight in zip(shared, weights, strict=True)}
        return Regression(
            round(float(bias - weights @ centre), 6),
            {SHIPPED_SCORE: round(float(of_score), 6), **{name: w for name, w in named.items() if w}},
        )

    def held_out_loss(penalty: float) -> float:
        weights = np.array([_fit(inputs[fold != k], outcomes[fold != k], penalty) for k in range(_FOLDS)])
        logits = (inputs * weights[fold]).sum(axis=1)
        return float(np.logaddexp(0, np.where(outcomes, -logits, logits)).sum())

    best = min(_PENALTIES, key=held_out_loss)
    return tuple(regression(penalty) for penalty in dict.fromkeys((best, math.inf)))


def _fit(inputs: Floats, is_wrong: NDArray[np.bool_], penalty: float) -> Floats:
    """No weight is negative, so that more doubt never lowers a score, on data unlike these either."""
    count, is_used = inputs.shape[1] - 3, math.isfinite(penalty)
    penalties = [*[_SLIGHT_PENALTY] * 3, *[penalty if is_used else 0] * count]
    bounds = [(None, None), (None, None), (0, None), *[(0, None if is_used else 0)] * count]
    return fit_logistic(inputs, is_wrong, penalties, prior=[0, 0, 1, *[0] * count], bounds=bounds)
