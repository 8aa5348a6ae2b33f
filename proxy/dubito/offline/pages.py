"""The parts of the commands' HTML pages. They are trees, so that every text is escaped."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from msgspec import Struct


def tag(name: str, /, *content: Element | str, **attributes: str | float) -> Element:
    """An element. `class_` stands for `class`, and `text_anchor` for `text-anchor`. Text comes first."""
    element = Element(
        name,
        {
            key.rstrip("_").replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
            for key, value in attributes.items()
        },
    )
    element.text = "".join(item for item in content if isinstance(item, str))
    element.extend(item for item in content if isinstance(item, Element))
    return element


def document(command: str, title: str, sections: Iterable[Element]) -> str:
    """A command's page: one HTML file that needs no script, font or request."""
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{title} · Dubito {command}"),
        tag("style", files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
    )
    body = tag(
        "body", tag("main", tag("p", f"Dubito {command}", class_="eyebrow"), tag("h1", title), *sections)
    )
    return "<!doctype html>\n" + tostring(
        tag("html", head, body, lang="en"), encoding="unicode", method="html"
    )


def definitions(pairs: list[tuple[str, str]], style: str) -> Element:
    """A list of terms and their texts."""
    return tag("dl", *(tag("div", tag("dt", term), tag("dd", text)) for term, text in pairs), class_=style)


def figure(caption: str, chart: Element) -> Element:
    """A chart with its caption."""
    return tag("figure", tag("figcaption", caption), chart, class_="panel")


def note_list(notes: Iterable[str]) -> list[Element]:
    """The list of notes, or nothing if there are none."""
    items = [tag("li", note) for note in notes]
    return [tag("ul", *items, class_="notes")] if items else []


def table_of(columns: Sequence[str], rows: Iterable[Element]) -> Element:
    """A table whose first column names the rows, and has no heading."""
    head = tag("tr", *(tag("th", column, scope="col") for column in ("", *columns)))
    return tag("table", tag("thead", head), tag("tbody", *rows))


_WIDTH, _HEIGHT = 480, 300
LEFT, RIGHT, TOP, BOTTOM = 62, 462, 12, 252
_MOST_STEPS = 6


class Axis(Struct, frozen=True):
    """A chart's scale, from its first tick to its last."""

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


def linear_axis(title: str, low: float, high: float, spec: str = "g") -> Axis:
    """An axis with a few round ticks that span the range. `spec` formats them."""
    steps = (digit * 10.0**power for power in range(-2, 4) for digit in (1, 2, 5))
    step = next(step for step in steps if (high - low) / step <= _MOST_STEPS)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    ticks = [index * step for index in range(min(first, last - 1), last + 1)]
    return Axis(title, ticks, lambda tick: format(tick, spec))


def log_axis(title: str, low: float, high: float, label: Callable[[float], str]) -> Axis:
    """An axis with the powers of ten that span the range."""
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 2)
    return Axis(title, [10.0**power for power in powers], label, is_logarithmic=True)


class Frame(Struct, frozen=True):
    """The two axes of an SVG chart, which place its marks."""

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

    def dot(self, x: float, y: float, radius: float, tooltip: str, style: str = "point") -> Element:
        return tag("circle", tag("title", tooltip), cx=self.x(x), cy=self.y(y), r=radius, class_=style)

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
        yield tag(
            "text", self.up.title, x=-(TOP + BOTTOM) / 2, y=12, text_anchor="middle", transform="rotate(-90)"
        )
