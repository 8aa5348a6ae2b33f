from dataclasses import dataclass
from statistics import fmean, pstdev

from dubito import Generation, Samples, Unavailable


@dataclass(frozen=True)
class Lengths:
    words: tuple[int, ...]


def lengths(answer: Generation, samples: Samples) -> Lengths:
    return Lengths(tuple(len(one.text.split()) for one in (answer, *samples.items)))


def length_spread(lengths: Lengths) -> float:
    if not any(lengths.words):
        raise Unavailable("no_text", "neither the answer nor a sample has any words")
    return pstdev(lengths.words) / fmean(lengths.words)
