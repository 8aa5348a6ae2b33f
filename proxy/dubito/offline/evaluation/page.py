"""An evaluation's page, with its charts as inline SVG. A profile has one colour in all of them."""

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

from dubito.offline.evaluation.results import (
    Detection,
    Evaluation,
    ProfileResult,
    ResultTable,
    SignalResult,
    duration,
    overview,
    remarks,
    tables,
)
from dubito.offline.pages import (
    Axis,
    Frame,
    definitions,
    document,
    figure,
    linear_axis,
    log_axis,
    note_list,
    table_of,
    tag,
)
from dubito.offline.terminal import NO_FIGURE

_HEADINGS = {
    "Profile": "Profiles",
    "Witness": "Each witness alone",
    "Money": "What the extra calls would cost",
    "Claims": "Claim by claim",
    "Signal": "Single signals",
}
_GLOSSARY = {
    "AUROC": "The chance that a wrong answer scores above a right one. Guessing gives 0.5.",
    "AUC-PR": "Average precision for wrong answers. Guessing gives the share that is wrong.",
    "PRR": "The accuracy gained by rejecting up to half of the answers, as a share of the most possible.",
    "Time": "Scoring only, without the upstream. A signal shows the cost of the profile it was measured in.",
}


def page(results: Evaluation) -> str:
    """The evaluation as HTML."""
    return document("evaluation", results.file, _sections(results))


def _sections(results: Evaluation) -> Iterator[Element]:
    yield definitions(overview(results), "overview")
    yield tag("div", *map(_card, results.profiles), class_="cards")
    yield from note_list(remarks(results))
    if any(profile.answers.auroc is not None for profile in results.profiles):
        is_priced = all(profile.cost_per_answer is not None for profile in results.profiles)
        yield tag("h2", "Detection against cost")
        yield _legend(results)
        yield tag(
            "div",
            figure("AUROC by samples", _by_samples(results)),
            *([figure("AUROC by money", _by_money(results))] if is_priced else ()),
            figure("AUROC by time", _by_time(results)),
            figure("Accuracy of what is kept", _by_rejection(results)),
            definitions(list(_GLOSSARY.items()), "glossary panel"),
            class_="figures",
        )
    for table in tables(results):
        yield tag("h2", _HEADINGS[table.title])
        yield tag("div", _table(table), class_="panel scrolls")


def _card(profile: ProfileResult) -> Element:
    auroc = profile.answers.auroc
    cost = f"{profile.samples_per_answer:.1f} samples and {duration(profile.seconds_per_answer)} an answer"
    is_unscored = profile.answers.unscored == profile.answers.count
    return tag(
        "div",
        tag("h3", profile.name),
        tag("p", NO_FIGURE if auroc is None else f"{auroc:.3f}", tag("small", "AUROC"), class_="headline"),
        tag("p", "Nothing could be scored" if is_unscored else cost),
        class_=f"panel card {profile.name}",
    )


def _legend(results: Evaluation) -> Element:
    keys = [tag("li", p.name, class_=p.name) for p in results.profiles if p.answers.auroc is not None]
    dashes = tag("li", "guessing, and perfect detection", class_="dashes")
    return tag("ul", *keys, tag("li", "a single signal"), dashes, class_="legend")


def _table(table: ResultTable) -> Element:
    rows = (
        tag(
            "tr",
            tag("th", line.name, scope="row"),
            tag("td", _interval_bar(line.detection)),
            *(tag("td", cell) for cell in line.cells),
            class_="" if table.title == "Signal" else line.name,
        )
        for line in table.lines
    )
    return table_of(("0 · guessing · 1", *table.columns), rows)


_CHANCE = 0.5
_LEAST_SECONDS = 1e-4

Cost = Callable[[SignalResult], float]


def _by_samples(results: Evaluation) -> Element:
    most = max(profile.samples_per_answer for profile in results.profiles)
    axis = linear_axis("Extra samples per answer", 0, max(most, 4))
    return _auroc_by(results, axis, lambda measured: measured.samples_per_answer)


def _by_money(results: Evaluation) -> Element:
    def cost(measured: SignalResult) -> float:
        return 1000 * (measured.cost_per_answer or 0)

    most = max(map(cost, results.profiles))
    return _auroc_by(results, linear_axis("US dollars for 1,000 answers", 0, max(most, 0.02)), cost)


def _by_time(results: Evaluation) -> Element:
    def seconds(measured: SignalResult) -> float:
        return max(measured.seconds_per_answer, _LEAST_SECONDS)

    times = [seconds(profile) for profile in results.profiles]
    return _auroc_by(results, log_axis("Scoring time per answer", min(times), max(times), duration), seconds)


def _by_rejection(results: Evaluation) -> Element:
    curves = {p.name: p.accuracy_after_rejection for p in results.profiles if p.accuracy_after_rejection}
    accuracy = 1 - results.wrong / results.count
    frame = Frame(
        linear_axis("Share of answers rejected, most doubtful first", 0, 1, ".0%"),
        linear_axis("Accuracy", min(map(min, curves.values())), 1, ".0%"),
    )
    oracle = [(step / 100, min(1, accuracy / (1 - step / 100))) for step in range(99)]
    return frame.around(
        frame.line(oracle, "guide"),
        frame.line([(0, accuracy), (0.98, accuracy)], "guide"),
        *(
            frame.line([(step / len(curve), value) for step, value in enumerate(curve)], f"curve {name}")
            for name, curve in curves.items()
        ),
    )


def _interval_bar(found: Detection) -> Element:
    """AUROC and its interval, on a scale from 0 to 1 with a mark at chance."""
    width = 160
    marks = [
        tag("line", x1=0, x2=width, y1=8, y2=8, class_="grid"),
        tag("line", x1=width * _CHANCE, x2=width * _CHANCE, y1=2, y2=14, class_="guide"),
    ]
    if found.auroc is not None and found.auroc_interval:
        low, high = found.auroc_interval
        marks.append(tag("line", x1=width * low, x2=width * high, y1=8, y2=8, class_="interval"))
        marks.append(tag("circle", cx=width * found.auroc, cy=8, r=3.5, class_="point"))
    return tag("svg", *marks, viewBox=f"-5 0 {width + 10} 16", class_="bar", aria_hidden="true")


def _auroc_by(results: Evaluation, across: Axis, cost: Cost) -> Element:
    bounds = [value for profile in results.profiles for value in profile.answers.auroc_interval or ()]
    signals = [
        (signal, signal.answers.auroc) for signal in results.signals if signal.answers.auroc is not None
    ]
    values = [*bounds, *(auroc for _, auroc in signals)]
    frame = Frame(across, linear_axis("AUROC", min(values), max(values), ".2f"))
    trend = [(cost(p), p.answers.auroc) for p in results.profiles if p.answers.auroc is not None]
    chance = [(tick, _CHANCE) for tick in across.ticks if 0 <= frame.up.share(_CHANCE) <= 1]
    return frame.around(
        frame.line(chance, "guide"),
        frame.line(trend, "trend"),
        *(_dot(frame, signal.name, cost(signal), auroc, 3, "signal") for signal, auroc in signals),
        *(tag("g", *_profile(frame, profile, cost), class_=profile.name) for profile in results.profiles),
    )


def _profile(frame: Frame, profile: SignalResult, cost: Cost) -> Iterator[Element]:
    found, x = profile.answers, frame.x(cost(profile))
    if found.auroc is not None and found.auroc_interval:
        low, high = map(frame.y, found.auroc_interval)
        yield tag("line", x1=x, x2=x, y1=low, y2=high, class_="interval")
        yield _dot(frame, profile.name, cost(profile), found.auroc, 6, "point")


def _dot(frame: Frame, name: str, cost: float, auroc: float, radius: float, style: str) -> Element:
    return frame.dot(cost, auroc, radius, f"{name}: AUROC {auroc:.3f}", style)
