"""What `dubito calibrate` would make of the labels so far, for those who are giving them."""

from collections.abc import Sequence

from dubito.calibration.calibration import Progress
from dubito.core.errors import SetupError
from dubito.core.records import Feedback
from dubito.offline.calibrate.examples import FeedbackFilter, from_feedback, split
from dubito.offline.calibrate.fitting import TooFewLabels, WantedBounds, calibrate, fewest_labels, percent
from dubito.offline.calibrate.report import held_out
from dubito.scoring.scorers import SCORERS


def progress(labels: Sequence[Feedback], max_error: float) -> Progress:
    """Fit and certify as the command would, and keep nothing."""
    wanted = FeedbackFilter(None, None, None, None, {version: one.rules for version, one in SCORERS.items()})
    try:
        examples = from_feedback("the store", labels, wanted).examples
    except SetupError:
        return Progress(0, fewest_labels(max_error), False, "No label can certify yet.")
    parts, count = split(examples), sum(one.is_drawn and one.seen.score is not None for one in examples)
    try:
        calibration = calibrate(parts, WantedBounds(max_error))
    except SetupError as error:
        return Progress(count, error.needed if isinstance(error, TooFewLabels) else None, False, f"{error}.")
    passed = held_out(calibration, parts.certifying).passed
    return Progress(
        count, count, True, f"They certify {percent(max_error)}, and {passed:.0%} of answers would pass."
    )
