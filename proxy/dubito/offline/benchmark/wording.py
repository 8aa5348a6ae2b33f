"""The words and cells that the terminal and the page share, and the terminal's lines."""

import math
from collections.abc import Iterator

from dubito.offline.benchmark.results import ModelResult, Results, TaskResult
from dubito.offline.report.wording import NO_FIGURE

COLUMNS = ("Accuracy", "Set size", "Coverage", "UAcc", "LAC", "APS", "Perplexity", "Its coverage", "ECE")


def tables(results: Results) -> list[TaskResult]:
    return [*([results.mean] if results.mean else []), *results.tasks]


def caption(task: TaskResult, coverage: float) -> str:
    def count(numbers: set[int]) -> str:
        return " to ".join(f"{number:,}" for number in sorted({min(numbers), max(numbers)}))

    calibrating = count({model.calibration_questions for model in task.models})
    testing = count({model.test_questions for model in task.models})
    sets = "Sets of meanings" if task.kind == "free_form" else "Sets of options"
    halves = f"calibrated on {calibrating} questions and tested on {testing}"
    return f"{sets} for {_percent(coverage)} coverage, {halves}"


def cells(model: ModelResult) -> tuple[str, ...]:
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


def remarks(results: Results) -> Iterator[str]:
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


def lines(results: Results) -> Iterator[str]:
    for task in tables(results):
        rows = [("Model", *COLUMNS), *((model.model, *cells(model)) for model in task.models)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        yield f"{task.name}: {caption(task, results.coverage)}"
        for name, *figures in rows:
            yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        yield ""
    yield from (f"- {remark}" for remark in remarks(results))


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
