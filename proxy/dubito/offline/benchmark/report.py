"""A benchmark for people: the same tables in the terminal and on a page."""

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from dubito.offline.benchmark.figures import Benchmark, ModelResult, TaskResult
from dubito.offline.pages import Frame, definitions, document, figure, linear_axis, note_list, table_of, tag
from dubito.offline.terminal import NO_FIGURE, aligned

COLUMNS = ("Accuracy", "Set size", "Coverage", "UAcc", "LAC", "APS", "Perplexity", "Its coverage", "ECE")


def tables(results: Benchmark) -> list[TaskResult]:
    return [*([results.mean] if results.mean else []), *results.tasks]


def caption(task: TaskResult, coverage: float) -> str:
    def count(numbers: set[int]) -> str:
        return " to ".join(f"{number:,}" for number in sorted({min(numbers), max(numbers)}))

    calibrating = count({model.calibration_questions for model in task.models})
    testing = count({model.test_questions for model in task.models})
    sets = "Sets of meanings" if task.kind == "free_form" else "Sets of options"
    halves = f"calibrated on {calibrating} questions and tested on {testing}"
    return f"{sets} for {_percent(coverage)} coverage, {halves}"


def _cells(model: ModelResult) -> tuple[str, ...]:
    def size(method: str) -> str:
        sizes = [run.set_size for run in model.runs if run.method == method]
        return f"{sum(sizes) / len(sizes):.2f}" if sizes else NO_FIGURE

    return (
        f"{model.accuracy:.1%}",
        f"{model.set_size:.2f}",
        f"{model.coverage:.1%}" + ("*" if model.is_out_of_reach else ""),
        NO_FIGURE if model.uacc is None else f"{100 * model.uacc:.1f}",
        size("lac"),
        size("aps"),
        f"{model.perplexity:.2f}",
        f"{model.perplexity_coverage:.1%}",
        f"{model.ece:.3f}",
    )


def remarks(results: Benchmark) -> Iterator[str]:
    for task in results.tasks:
        for model in task.models:
            if model.is_out_of_reach:
                most = math.floor(100 * (model.reachable_coverage or 0)) / 100
                yield (
                    f"{task.name}, {model.model}: *No set reaches {_percent(results.coverage)} coverage, as "
                    "too few questions have a right sample. Its sets hold every meaning that was sampled."
                    + (f" --coverage {most:g} is within reach." if most else "")
                )
    yield from results.notes


def lines(results: Benchmark) -> Iterator[str]:
    """The benchmark for a terminal."""
    for task in tables(results):
        yield f"{task.name}: {caption(task, results.coverage)}"
        yield from aligned([("Model", *COLUMNS), *((model.model, *_cells(model)) for model in task.models)])
        yield ""
    yield from (f"- {remark}" for remark in remarks(results))


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


_GLOSSARY = {
    "Set size": "How many answers a set needs to hold the right one as often as was asked. Fewer is surer. "
    "It is the mean under two conformal scores, LAC and APS.",
    "Coverage": "The share of test questions whose set held the right answer.",
    "UAcc": "Accuracy, times the root of the number of options, over set size. It can exceed 100.",
    "Perplexity": "The model's own idea of a set size. Nothing holds its coverage to what was asked.",
    "ECE": "How far the top answer's probability is from its accuracy, on average.",
}


def page(results: Benchmark) -> str:
    """The benchmark as HTML: for each task, accuracy against set size, and the table."""
    return document("benchmark", ", ".join(task.name for task in results.tasks), _sections(results))


def _sections(results: Benchmark) -> Iterator[Element]:
    yield from note_list(remarks(results))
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
        linear_axis("Mean set size", max(min(sizes) - 0.1, 1), max(sizes) + 0.1),
        linear_axis("Accuracy", max(min(accuracies) - 0.02, 0), min(max(accuracies) + 0.02, 1), ".0%"),
    )
    points = []
    for rank, model in enumerate(task.models, 1):
        x, y = frame.x(model.set_size), frame.y(model.accuracy)
        tooltip = tag("title", f"{model.model}: {model.accuracy:.1%}, sets of {model.set_size:.2f}")
        number = tag("text", str(rank), x=x, y=y + 3.5, text_anchor="middle")
        points.append(tag("g", tooltip, tag("circle", cx=x, cy=y, r=9), number, class_="rank"))
    return frame.around(*reversed(points))


def _table(task: TaskResult) -> Element:
    rows = (
        tag(
            "tr",
            tag("th", tag("span", str(rank), class_="rank"), tag("span", model.model), scope="row"),
            *(tag("td", cell) for cell in _cells(model)),
        )
        for rank, model in enumerate(task.models, 1)
    )
    return table_of(COLUMNS, rows)
