"""Scales, and the frame that a chart is drawn in."""

import math
from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from msgspec import Struct

from dubito.offline.report.markup import tag

_WIDTH, _HEIGHT = 480, 300
LEFT, RIGHT, TOP, BOTTOM = 46, 462, 12, 252
_MOST_STEPS = 6


class Axis(Struct, frozen=True):
    title: str
    ticks: Sequence[float]
    label: Callable[[float], str]
    is_logarithmic: bool = False

    def share(self, value: float) -> float:
        """How far along the axis a value is."""
        low, high = self.ticks[0], self.ticks[-1]
        if self.is_logarithmic:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)


def round_ticks(low: float, high: float) -> list[float]:
    steps = (digit * 10.0**power for power in range(-2, 4) for digit in (1, 2, 5))
    step = next(step for step in steps if (high - low) / step <= _MOST_STEPS)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [index * step for index in range(min(first, last - 1), last + 1)]


def decade_ticks(low: float, high: float) -> list[float]:
    return [10.0**power for power in range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)]


class Frame(Struct, frozen=True):
    across: Axis
    up: Axis

    def x(self, value: float) -> float:
        inset = 14  # Keeps a point at either end clear of the labels.
        return LEFT + inset + (RIGHT - LEFT - 2 * inset) * self.across.share(value)

    def y(self, value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * self.up.share(value)

    def line(self, points: Sequence[tuple[float, float]], style: str) -> Element:
        return tag(
            "polyline", points=" ".join(f"{self.x(x):.1f},{self.y(y):.1f}" for x, y in points), class_=style
        )

    def around(self, *marks: Element) -> Element:
        description = f"{self.up.title} against {self.across.title.lower()}"
        box = f"0 0 {_WIDTH} {_HEIGHT}"
        return tag("svg", *self._grid(), *marks, viewBox=box, role="img", aria_label=description)

    def _grid(self) -> Iterator[Element]:
        for tick in self.up.ticks:
            yield tag("line", x1=LEFT, x2=RIGHT, y1=self.y(tick), y2=self.y(tick), class_="grid")
            yield tag("text", self.up.label(tick), x=LEFT - 8, y=self.y(tick) + 4, text_anchor="end")
        for tick in self.across.ticks:
            yield tag("text", self.across.label(tick), x=self.x(tick), y=BOTTOM + 19, text_anchor="middle")
        yield tag("text", self.across.title, x=(LEFT + RIGHT) / 2, y=_HEIGHT - 6, text_anchor="middle")
