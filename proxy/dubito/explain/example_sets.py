"""Draw the sets of few-shot examples that a request is tried with.

Ling et al., "Uncertainty Quantification for In-Context Learning of Large Language Models" (2024).
"""

import heapq
import random
from collections import Counter
from collections.abc import Sequence

from dubito.policy.options import Demonstrations
from dubito.text.demonstrations import Example

ExampleSet = tuple[Example, ...]

_USUAL_SIZE = 4
_MOST_CLASSES = 20
_TRIES_PER_SET = 5


def example_sets(own: Sequence[Example], wanted: Demonstrations) -> list[ExampleSet]:
    """All differ, so a few examples give fewer sets than are wanted."""
    # Every request with these examples gets the same sets, so that the server's prefix cache holds them.
    pool, draw = list(dict.fromkeys(wanted.pool or own)), random.Random(0)
    classes = list(dict.fromkeys(example.output for example in pool))
    draw.shuffle(classes)
    size = min(len(pool), wanted.size or _size(len(own), len(classes), bool(wanted.pool)))
    sets: dict[ExampleSet, None] = {}
    for turn in range(wanted.sets * _TRIES_PER_SET if pool else 0):
        if wanted.selection == "random":
            sets[tuple(draw.sample(pool, size))] = None
        else:  # Models copy their last example, so its label takes turns too.
            sets[_balanced(pool, size, classes[turn % len(classes)], draw)] = None
        if len(sets) == wanted.sets:
            break
    return list(sets)


def _size(shown: int, classes: int, has_pool: bool) -> int:
    if has_pool:
        return shown or max(_USUAL_SIZE, classes if classes <= _MOST_CLASSES else 0)
    # A quarter is left out, so that the sets differ in more than their order. But no class is.
    return shown if shown <= classes else max(classes, shown - shown // 4)


def _balanced(pool: Sequence[Example], size: int, last: str, draw: random.Random) -> ExampleSet:
    """Every label gives its first example before any gives its second."""
    ranks: Counter[str] = Counter()
    ranked: list[tuple[int, bool, int, Example]] = []
    for example in draw.sample(pool, len(pool)):
        ranked.append((ranks[example.output], example.output != last, len(ranked), example))
        ranks[example.output] += 1
    final, *others = (example for *_, example in heapq.nsmallest(size, ranked))
    return (*draw.sample(others, len(others)), final)
