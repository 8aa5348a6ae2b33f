"""Signals: the numbers that estimators give. Each is higher where there is more doubt."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from dubito.core.errors import Skipped

Level = Literal["answer", "claim", "field"]
Signals = dict[str, float]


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


def entropy(weights: Iterable[float]) -> float:
    """Return the Shannon entropy, in nats, of the distribution that is proportional to `weights`."""
    positive = [weight for weight in weights if weight > 0]
    total = math.fsum(positive)
    return math.fsum(weight / total * math.log(total / weight) for weight in positive)
