"""A linear classifier over hashed features, and its file. It is plain Python: serving loads no numpy."""

import math
import struct
import zlib
from collections.abc import Sequence
from typing import Literal, Self

import msgspec

from dubito.core.checkpoints import lazy

BUCKETS = 1 << 18

_REMEMBERED = 30_000
# A lane holds a weight raised by 128, so that none borrows from the next.
_LANE_BYTES, _RAISED = 4, 128
_UNSIGNED = bytes(byte ^ _RAISED for byte in range(256))

Features = Sequence[set[str]]
"""Groups of features, none of them empty. Each group is scaled to unit length."""


def buckets(group: set[str]) -> list[int]:
    """Return the row of the weights for each feature."""
    return [zlib.crc32(feature.encode(errors="replace")) % BUCKETS for feature in group]


class _Rows(dict[str, int]):
    """Features' weights, each as one integer with a lane for every label, so that one sum adds all labels."""

    def __init__(self, weights: bytes, labels: int) -> None:
        self._weights, self._labels = weights, labels

    def __missing__(self, feature: str) -> int:
        if len(self) >= _REMEMBERED:
            self.clear()
        start, lanes = buckets({feature})[0] * self._labels, bytearray(_LANE_BYTES * self._labels)
        lanes[::_LANE_BYTES] = self._weights[start : start + self._labels].translate(_UNSIGNED)
        packed = self[feature] = int.from_bytes(lanes, "little")
        return packed


class Classifier(msgspec.Struct, frozen=True, dict=True):
    """A multinomial logistic regression. Its file is this, as compressed MessagePack."""

    version: Literal[1]
    """Of the format and of the features."""
    biases: tuple[float, ...]
    step: float
    """What one unit of a weight is worth."""
    weights: bytes
    """For each bucket, a signed byte for each label."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(zlib.decompress(data), type=cls)

    def to_bytes(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), level=9)

    def probabilities(self, features: Features) -> list[float]:
        """Return the probability of each label."""
        logits, rows = list(self.biases), self._rows
        for group in features:
            scale, raised = self.step / math.sqrt(len(group)), _RAISED * len(group)
            lanes = sum(map(rows.__getitem__, group)).to_bytes(_LANE_BYTES * len(logits), "little")
            sums = struct.unpack(f"<{len(logits)}I", lanes)
            logits = [logit + scale * (one - raised) for logit, one in zip(logits, sums, strict=True)]
        largest = max(logits)
        odds = [math.exp(logit - largest) for logit in logits]
        total = sum(odds)
        return [each / total for each in odds]

    @lazy
    def _rows(self) -> _Rows:
        return _Rows(self.weights, len(self.biases))
