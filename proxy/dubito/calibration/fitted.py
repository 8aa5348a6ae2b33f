"""The JSON files that fitting writes, to and from bytes, and the contents of those of `dubito fit`."""

import json
import math
from collections.abc import Sequence
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from dubito.calibration.calibration import NEWEST_FORMAT, Calibration, logistic
from dubito.core.errors import SetupError
from dubito.core.judging import Vector

F = TypeVar("F", bound=Struct)


class _FileHeader(Struct):
    format_version: int


def encode(fitted: Struct) -> bytes:
    """A fitted file's bytes."""
    return msgspec.json.format(msgspec.json.encode(fitted)) + b"\n"


def decode(data: bytes, name: str) -> Calibration:
    """Read a calibration. `name` is for messages."""
    calibration = decode_fitted(data, name, Calibration, "dubito calibrate", NEWEST_FORMAT)
    if not calibration.cases:
        raise SetupError(f"{name} lists no cases, so it would never apply. Calibrate again")
    return calibration


def decode_fitted(data: bytes, name: str, kind: type[F], command: str, newest: int = 1) -> F:
    """Read a file that `command` wrote, in a format up to `newest`."""
    try:
        text = data.decode(json.detect_encoding(data))
        if msgspec.json.decode(text, type=_FileHeader).format_version > newest:
            raise SetupError(f"{name} was written by a newer Dubito. Upgrade, or run {command} again")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise SetupError(f"{name} is not a file from {command}: {error}") from None


class Feature(Struct, frozen=True):
    """A direction in one layer's hidden states, and its weight."""

    name: str
    layer: Annotated[int, Meta(ge=0)]
    weight: float
    centre: Vector
    direction: Vector

    def __post_init__(self) -> None:
        if len(self.centre) != len(self.direction) or not any(self.direction):
            raise ValueError("a feature needs a centre and a direction of one length")

    def of(self, state: Vector) -> float:
        along = math.fsum((h - m) * v for h, m, v in zip(state, self.centre, self.direction, strict=True))
        return along / math.hypot(*self.direction)


class FeatureGaps(Struct, frozen=True, kw_only=True):
    """A logistic model of an answer's being right, over directions in one model's hidden states.

    Bakman et al., "Uncertainty as Feature Gaps" (2025).
    """

    format_version: int = 1
    model: str
    fingerprint: str
    """Of the weights whose states it was fitted on."""
    bias: float
    features: Annotated[tuple[Feature, ...], Meta(min_length=1)]

    def chance_of_right(self, states: Sequence[Vector]) -> float:
        """`states` has the answer's mean state at each feature's layer."""
        values = (
            feature.weight * feature.of(state) for feature, state in zip(self.features, states, strict=True)
        )
        return logistic(self.bias + sum(values))


class PromptChain(Struct, frozen=True, kw_only=True):
    """System prompts from the posterior of `dubito fit textual-bayes`, which samples are drawn across."""

    format_version: int = 1
    model: str
    start: str
    """The prompt that the chain began with. Where a request has it, the others take its place."""
    prompts: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=1)]
    """In the chain's order, with repeats, which are their weights."""
