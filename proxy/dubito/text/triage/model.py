"""A linear classifier over hashed features, and its file. It is plain Python: serving loads no numpy."""

import math
import zlib
from collections.abc import Sequence
from typing import Literal, Self

import msgspec

BUCKETS = 1 << 18

Features = Sequence[set[str]]
"""Groups of features, none of them empty. Each group is scaled to unit length."""


def buckets(group: set[str]) -> list[int]:
    """Return the row of the weights for each feature."""
    return [zlib.crc32(feature.encode(errors="replace")) % BUCKETS for feature in group]


class Classifier(msgspec.Struct, frozen=True):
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
        logits, weights = list(self.biases), memoryview(self.weights).cast("b")
        columns = [weights[label :: len(logits)] for label in range(len(logits))]
        for group in features:
            rows, scale = buckets(group), self.step / math.sqrt(len(group))
            for label, column in enumerate(columns):
                logits[label] += scale * sum(map(column.__getitem__, rows))
        largest = max(logits)
        odds = [math.exp(logit - largest) for logit in logits]
        return [each / sum(odds) for each in odds]
