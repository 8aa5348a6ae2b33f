"""Signals: the numbers that estimators give. Each is higher where there is more doubt."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from dubito.core.errors import Skipped

Level = Literal["answer", "claim", "field"]
Signals = dict[str, float]
Stage = Callable[..., Any]
"""A provider or an estimator. Its annotations say what it takes and gives."""


class ClaimSignal(Struct, frozen=True):
    """A signal with a value, or None, for each of `Claims.spans`."""

    values: Sequence[float | None]
    of_answer: float | None = None
    """Its value for the whole answer, if that is not the highest of them."""


class FieldSignal(ClaimSignal, frozen=True):
    """A signal with a value, or None, for each of `Fields.items`."""


class SignalTable(Struct, frozen=True):
    """All signals of one answer, by name: a row for the answer, and one for each claim or field."""

    answer: Signals
    claims: Sequence[Signals]
    fields: Sequence[Signals]
    skipped: dict[str, Skipped]


class Stages(Struct, frozen=True):
    """What one scorer computes, at one level or at all."""

    providers: tuple[Stage, ...]
    """They gather evidence. Each is known by the type that it returns."""
    signals: tuple[Stage, ...] = ()
    """The estimators that a request can name, each by its function's name."""
    part_signals: Mapping[str, Stage] = {}
    """The estimators that only the scorer's weights read, by the names that those give them."""

    def __or__(self, other: "Stages") -> "Stages":
        return Stages(
            self.providers + other.providers,
            self.signals + other.signals,
            {**self.part_signals, **other.part_signals},
        )


def entropy(weights: Iterable[float]) -> float:
    """Return the Shannon entropy, in nats, of the distribution that is proportional to `weights`."""
    positive = [weight for weight in weights if weight > 0]
    total = math.fsum(positive)
    return math.fsum(weight / total * math.log(total / weight) for weight in positive)
