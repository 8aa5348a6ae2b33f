"""When to stop sampling. `benchmarks/fit_stopping.py` finds the bands."""

from importlib.resources import files

import msgspec
from msgspec import Struct

from dubito.policy.plan import Plan

_FITTED_THRESHOLD = 0.5


class Band(Struct, frozen=True):
    """The scores that are worth another round of samples."""

    low: float
    high: float

    def holds(self, score: float, threshold: float) -> bool:
        """It stretches towards another threshold, so that no score near that one is taken as settled."""
        low = self.low * min(1, threshold / _FITTED_THRESHOLD)
        high = 1 - (1 - self.high) * min(1, (1 - threshold) / (1 - _FITTED_THRESHOLD))
        return low <= score <= high


class Bands(Struct, frozen=True):
    before_samples: Band
    after_first_round: Band


BANDS = msgspec.json.decode(
    files("dubito.calibration").joinpath("stopping_bands.json").read_bytes(), type=Bands
)


def samples_to_add(plan: Plan, score: float | None, drawn: int) -> int:
    """`score` rests on the logprobs and the `drawn` samples, by the lexical judge."""
    band = BANDS.after_first_round if drawn else BANDS.before_samples
    if score is not None and not band.holds(score, plan.stopping_threshold):
        return 0
    return (plan.max_samples if drawn else plan.first_samples) - drawn
