"""A calibration's page, with the reliability diagram and the risk-coverage curve."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from dubito.calibration.calibration import Calibration
from dubito.offline.calibrate import wording
from dubito.offline.calibrate.findings import Bin, HeldOut
from dubito.offline.calibrate.sources import Source
from dubito.offline.report.axes import Axis, Frame, round_ticks
from dubito.offline.report.markup import tag
from dubito.offline.report.page import definitions, document, figure

_PERCENT = "{:.0%}".format
# Where fewer pass, one wrong answer would stretch the scale.
_LEAST_SHOWN = 0.03


def page(calibration: Calibration, source: Source, found: HeldOut | None) -> str:
    return document(f"{source.name} · Dubito calibration", _sections(calibration, source, found))


def _sections(calibration: Calibration, source: Source, found: HeldOut | None) -> Iterator[Element]:
    yield tag("p", "Dubito calibration", class_="eyebrow")
    yield tag("h1", source.name)
    yield definitions(wording.overview(calibration, source), "overview")
    promised = (
        tag("p", text, class_="panel card balanced") for text in wording.guarantees(calibration, source)
    )
    yield tag("div", *promised, class_="cards")
    if found and calibration.answers:
        yield tag("h2", f"On the {found.count:,} answers that were held out of the fit")
        yield tag("div", *(_tile(*pair) for pair in wording.figures(found)), class_="tiles")
        yield tag(
            "div",
            figure("Reliability: a good score lies on the diagonal", _reliability(found)),
            figure(
                "Risk against coverage: the dot is the threshold",
                _risks(found, calibration.answers.max_error),
            ),
            class_="figures balanced",
        )
    yield tag("ul", *(tag("li", remark) for remark in wording.remarks(calibration, source)), class_="notes")


def _tile(label: str, value: str) -> Element:
    return tag("div", tag("p", label, class_="eyebrow"), tag("p", value, class_="headline"), class_="panel")


def _reliability(found: HeldOut) -> Element:
    ticks = round_ticks(0, 1)
    frame = Frame(Axis("Score", ticks, "{:g}".format), Axis("Share wrong", ticks, _PERCENT))

    def dot(each: Bin) -> Element:
        tooltip = tag("title", f"{each.count:,} answers: score {each.score:.2f}, {each.wrong:.0%} wrong")
        radius = 2.5 + 9 * math.sqrt(each.count / found.count)
        return tag(
            "circle", tooltip, cx=frame.x(each.score), cy=frame.y(each.wrong), r=radius, class_="point"
        )

    curve = frame.line([(each.score, each.wrong) for each in found.bins], "trend")
    return frame.around(frame.line([(0, 0), (1, 1)], "guide"), curve, *map(dot, found.bins))


def _risks(found: HeldOut, max_error: float) -> Element:
    shown = [point for point in found.risks if point[0] >= min(_LEAST_SHOWN, found.passed)]
    frame = Frame(
        Axis("Share of answers that pass", round_ticks(0, 1), _PERCENT),
        Axis(
            "Share of those that is wrong", round_ticks(0, max(max_error, *(r for _, r in shown))), _PERCENT
        ),
    )
    return frame.around(
        frame.line([(0, max_error), (1, max_error)], "guide"),
        tag("text", "the bound", x=frame.x(0), y=frame.y(max_error) - 6),
        frame.line(shown, "curve"),
        tag("circle", cx=frame.x(found.passed), cy=frame.y(found.wrong_of_passed), r=6, class_="point"),
    )
