"""How unlike the calibration's data the latest scores are."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import accumulate

from dubito.calibration.calibration import bin_of

WINDOW = 1000


class Drift:
    """The latest calibrated scores, and their distance from a calibration's histogram."""

    def __init__(self, histogram: Sequence[int]) -> None:
        self._expected = histogram
        self._latest: deque[int] = deque(maxlen=WINDOW)

    def add(self, score: float) -> None:
        self._latest.append(bin_of(score))

    @property
    def count(self) -> int:
        return len(self._latest)

    @property
    def distance(self) -> float:
        """Kolmogorov and Smirnov's: the largest gap between the shares of scores below any bin's edge."""
        total, seen = sum(self._expected), Counter(self._latest)
        if not total or not seen:
            return math.nan
        gaps = (seen[at] / self.count - expected / total for at, expected in enumerate(self._expected))
        return max(map(abs, accumulate(gaps)))
