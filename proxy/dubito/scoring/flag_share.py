"""The policy's `flag_share`: a threshold that follows a model's recent scores, and needs no labels."""

import hashlib
import math
import time
from collections.abc import Iterable

from msgspec import msgpack
from msgspec.structs import replace

from dubito.core.errors import Skipped
from dubito.core.report import DEFAULT_THRESHOLD, Report
from dubito.core.store import Cache
from dubito.policy.plan import Plan

# How many answers should lie above the threshold: before it is trusted, and in a full window.
_FEWEST_ABOVE, _MOST_ABOVE = 5, 50
_SMALLEST_WINDOW, _LARGEST_WINDOW = 1000, 20_000
_FEWEST_ANSWERS = 50
_KEPT_SECONDS = 7 * 24 * 3600
_SHARE_EVERY_SECONDS = 1.0
# Callers choose the names of models.
_MOST_WINDOWS = 256
_SCORES = msgpack.Decoder(dict[int, float])


def threshold_for(scores: Iterable[float], share: float) -> float:
    """Return the lowest score that at most this share of the scores reach.

    If more than that tie for the highest, they are flagged only if the default threshold would flag them.
    """
    ranked = sorted(scores, reverse=True)
    first_passing = ranked[min(int(share * len(ranked) + 1e-9), len(ranked) - 1)]
    return min((one for one in ranked if one > first_passing), default=max(ranked[0], DEFAULT_THRESHOLD))


class _Window:
    """One model's latest scores under one policy, by the time of each in nanoseconds."""

    def __init__(self) -> None:
        self.scores: dict[int, float] = {}
        self.threshold = DEFAULT_THRESHOLD
        self.seen = 0
        """How many scores the threshold rests on."""
        self.shared_at = -math.inf


class RecentScores:
    """The scores that `flag_share` goes by.

    Replicas swap them through a cache. Each keeps all that it has seen, so a write that is lost comes again.
    """

    def __init__(self, shared: Cache) -> None:
        self._shared = shared
        self._windows: dict[bytes, _Window] = {}

    async def with_threshold(self, plan: Plan, policy: str, model: str, rules: str) -> Plan:
        """Return the plan with the threshold that its `flag_share` comes to, if it has one."""
        if not (share := plan.flag_share) or plan.profile == "off":
            return plan
        # Scores from other evidence, or by other weights, are on another scale.
        alike = msgpack.encode(["flag_share", 1, policy, repr(model), rules, plan.profile, plan.max_samples])
        key = hashlib.blake2b(alike, digest_size=16).digest()
        window, needed = self._window(key), max(_FEWEST_ANSWERS, _answers_for(_FEWEST_ABOVE, share))
        if time.monotonic() - window.shared_at >= _SHARE_EVERY_SECONDS or window.seen < needed <= len(
            window.scores
        ):
            await self._refresh(key, window, share)
        if window.seen >= needed:
            return replace(plan, threshold=window.threshold, traffic=key)
        seen = f"{len(window.scores):,} of the {needed:,} scored answers that it needs"
        why = f"it has seen {seen}, so the threshold is still {DEFAULT_THRESHOLD}"
        return replace(plan, traffic=key, too_little_traffic=Skipped("too_little_traffic", why))

    def add(self, plan: Plan, report: Report) -> None:
        """Count the score of an answer whose plan came from `with_threshold`."""
        if plan.traffic and report.score is not None:
            self._window(plan.traffic).scores[time.time_ns()] = report.score

    async def _refresh(self, key: bytes, window: _Window, share: float) -> None:
        window.shared_at = time.monotonic()
        (stored,) = await self._shared.get([key])
        theirs = _SCORES.decode(stored) if stored else {}
        size, oldest = max(_SMALLEST_WINDOW, _answers_for(_MOST_ABOVE, share)), time.time() - _KEPT_SECONDS
        latest = sorted((theirs | window.scores).items())[-size:]
        window.scores = {at: score for at, score in latest if at > oldest * 1e9}
        window.seen = len(window.scores)
        if window.scores:
            window.threshold = threshold_for(window.scores.values(), share)
        if window.scores != theirs:
            self._shared.put({key: msgpack.encode(window.scores)}, _KEPT_SECONDS)

    def _window(self, key: bytes) -> _Window:
        self._windows[key] = window = self._windows.pop(key, None) or _Window()
        if len(self._windows) > _MOST_WINDOWS:
            del self._windows[next(iter(self._windows))]
        return window


def _answers_for(above: int, share: float) -> int:
    return min(_LARGEST_WINDOW, math.ceil(above / share))
