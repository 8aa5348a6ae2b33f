"""The benchmark's page: for each task, accuracy against set size, and the table."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from dubito.offline.benchmark.results import Results, TaskResult
from dubito.offline.benchmark.wording import COLUMNS, caption, cells, remarks, tables
from dubito.offline.report.axes import Axis, Frame, round_ticks
from dubito.offline.report.markup import tag
from dubito.offline.report.page import definitions, document, figure

_GLOSSARY = {
    "Set size": "How many answers a set needs to hold the right one as often as was asked. Fewer is surer. "
    "It is the mean under two conformal scores, LAC and APS.",
    "Coverage": "The share of test questions whose set held the right answer.",
    "UAcc": "Accuracy, times the root of the number of options, over set size. It can exceed 100.",
    "Perplexity": "The model's own idea of a set size. Nothing holds its coverage to what was asked.",
    "ECE": "How far the top answer's probability is from its accuracy, on average.",
}


def page(results: Results) -> str:
    title = ", ".join(task.name for task in results.tasks)
    return document(f"{title} · Dubito benchmark", _sections(results, title))


def _sections(results: Results, title: str) -> Iterator[Element]:
    yield tag("p", "Dubito benchmark", class_="eyebrow")
    yield tag("h1", title)
    if notes := [tag("li", remark) for remark in remarks(results)]:
        yield tag("ul", *notes, class_="notes")
    for index, task in enumerate(tables(results)):
        chart = figure("Accuracy against set size: up and to the left is better", _chart(task))
        glossary = [] if index else [definitions(list(_GLOSSARY.items()), "glossary panel")]
        yield tag("h2", task.name)
        yield tag("p", caption(task, results.coverage), class_="legend")
        yield tag("div", chart, *glossary, class_="figures ranked")
        yield tag("div", _table(task), class_="panel scrolls ranking")


def _chart(task: TaskResult) -> Element:
    """Points carry their rank in the table, as names would run into each other."""
    sizes, accuracies = [m.set_size for m in task.models], [m.accuracy for m in task.models]
    frame = Frame(
        Axis("Mean set size", round_ticks(max(min(sizes) - 0.1, 1), max(sizes) + 0.1), "{:g}".format),
        Axis(
            "Accuracy",
            round_ticks(max(min(accuracies) - 0.02, 0), min(max(accuracies) + 0.02, 1)),
            "{:.0%}".format,
        ),
    )
    points = []
    for rank, model in enumerate(task.models, 1):
        x, y = frame.x(model.set_size), frame.y(model.accuracy)
        tooltip = tag("title", f"{model.model}: {model.accuracy:.1%}, sets of {model.set_size:.2f}")
        number = tag("text", str(rank), x=x, y=y + 3.5, text_anchor="middle")
        points.append(tag("g", tooltip, tag("circle", cx=x, cy=y, r=9), number, class_="rank"))
    return frame.around(*reversed(points))


def _table(task: TaskResult) -> Element:
    head = tag("tr", *(tag("th", column, scope="col") for column in ("", *COLUMNS)))
    rows = (
        tag(
            "tr",
            tag("th", tag("span", str(rank), class_="rank"), tag("span", model.model), scope="row"),
            *(tag("td", cell) for cell in cells(model)),
        )
        for rank, model in enumerate(task.models, 1)
    )
    return tag("table", tag("thead", head), tag("tbody", *rows))
