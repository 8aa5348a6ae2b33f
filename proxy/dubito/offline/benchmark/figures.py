"""A model's outputs and its figures: calibrate on half of the questions, and test on the other half."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

from msgspec import Struct

from dubito.calibration import conformal
from dubito.calibration.conformal import Method
from dubito.offline.benchmark.protocol import split
from dubito.offline.metrics import calibration_error


class SetFigures(Struct, frozen=True, kw_only=True):
    accuracy: float
    set_size: float
    coverage: float
    uacc: float | None
    """None for free-form answers, as it needs a number of options."""
    perplexity: float
    perplexity_coverage: float
    ece: float


class ConformalRun(SetFigures, frozen=True, kw_only=True):
    """One prompt under one conformal score."""

    prompt: str | None
    method: Method
    threshold: float | None
    """None if it is infinite: no set reaches the coverage, and each holds all that was seen."""


class ModelResult(SetFigures, frozen=True, kw_only=True):
    """One model's figures on one task: the means of its runs."""

    model: str
    calibration_questions: int
    test_questions: int
    option_mass: float | None = None
    reachable_coverage: float | None = None
    """For free-form answers: the most that can be promised."""
    runs: list[ConformalRun]

    @property
    def is_out_of_reach(self) -> bool:
        return any(run.threshold is None for run in self.runs)


class TaskResult(Struct, frozen=True):
    """One task's table."""

    name: str
    kind: Literal["multiple_choice", "free_form"]
    models: list[ModelResult]
    """The most accurate first."""


class Benchmark(Struct, frozen=True, kw_only=True):
    """What `dubito benchmark` saves. Fields may be added within a version, but none renamed."""

    format_version: Literal[1] = 1
    coverage: float
    """What was asked for."""
    tasks: list[TaskResult]
    mean: TaskResult | None
    """Over the multiple-choice tasks, if there are several, for the models that took them all."""
    notes: list[str]


class OptionScores(Struct, frozen=True, gc=False):
    """One question's probability for each option, and the position of the right one."""

    probabilities: Sequence[float]
    answer: int


class SampledMeanings(Struct, frozen=True, gc=False):
    """One question's samples by meaning, and the meanings that are right."""

    meanings: Sequence[int]
    """Each sample's."""
    right: Sequence[int]


class ChoiceOutputs(Struct, frozen=True):
    """What a model made of a multiple-choice task, live or stored."""

    model: str
    by_prompt: dict[str, list[OptionScores]]
    """The same questions under each prompt."""
    mass: float | None = None
    """The mean probability that fell on the options before they were made to add up to 1, if it is known."""


class FreeFormOutputs(Struct, frozen=True):
    """What a model made of a free-form task."""

    model: str
    questions: list[SampledMeanings]


def choice_result(outputs: ChoiceOutputs, alpha: float) -> ModelResult:
    """A model's figures on a multiple-choice task."""
    calibrating, testing = split(len(next(iter(outputs.by_prompt.values()))))
    runs = [
        run
        for prompt, rows in outputs.by_prompt.items()
        for run in choice_runs([rows[i] for i in calibrating], [rows[i] for i in testing], alpha, prompt)
    ]
    return _result(outputs.model, len(calibrating), len(testing), runs, option_mass=outputs.mass, runs=runs)


def choice_runs(
    calibration: Sequence[OptionScores], test: Sequence[OptionScores], alpha: float, prompt: str
) -> list[ConformalRun]:
    right = [[row.answer] for row in test]
    # Equal probabilities throughout are no answer, and must not score by the luck of "A" being right.
    is_answered = [len(set(row.probabilities)) > 1 for row in test]
    plain = _plain_figures([row.probabilities for row in test], right, is_answered)
    options = fmean(len(row.probabilities) for row in test)
    runs = []
    for method, score in conformal.SCORES.items():
        threshold = conformal.quantile((score(row.probabilities)[row.answer] for row in calibration), alpha)
        sets = [conformal.prediction_set(row.probabilities, method, threshold) for row in test]
        found = _set_figures(sets, right, threshold)
        uacc = plain["accuracy"] * math.sqrt(options) / found["set_size"]
        runs.append(ConformalRun(prompt=prompt, method=method, uacc=uacc, **plain, **found))
    return runs


def meaning_result(outputs: FreeFormOutputs, alpha: float) -> ModelResult:
    """A model's figures on a free-form task, where a set holds meanings."""
    calibration, test = ([outputs.questions[i] for i in half] for half in split(len(outputs.questions)))
    scores = [conformal.meaning_score(row.meanings, row.right) for row in calibration]
    threshold = conformal.quantile(scores, alpha)
    sets = [conformal.meaning_set(row.meanings, threshold) for row in test]
    counts = [Counter(row.meanings) for row in test]
    shares = [[count / found.total() for count in found.values()] for found in counts]
    places = [
        [place for place, meaning in enumerate(found) if meaning in row.right]
        for found, row in zip(counts, test, strict=True)
    ]
    run = ConformalRun(
        prompt=None,
        method="lac",
        uacc=None,
        **_plain_figures(shares, places, [True] * len(test)),
        **_set_figures(sets, [row.right for row in test], threshold),
    )
    most = conformal.reachable_coverage(scores)
    return _result(outputs.model, len(calibration), len(test), [run], reachable_coverage=most, runs=[run])


def ranked(models: Sequence[ModelResult]) -> list[ModelResult]:
    """The most accurate model first, and of equals the one with smaller sets."""
    return sorted(models, key=lambda result: (-result.accuracy, result.set_size))


def mean_of(tasks: Sequence[TaskResult]) -> TaskResult | None:
    """The table of means over multiple-choice tasks. Each counts the same, whatever its size."""
    tables = [{m.model: m for m in task.models} for task in tasks if task.kind == "multiple_choice"]
    if len(tables) < 2:
        return None
    models = [_over_tasks([t[name] for t in tables]) for name in tables[0] if all(name in t for t in tables)]
    return TaskResult(f"Mean of {len(tables)} tasks", "multiple_choice", ranked(models)) if models else None


def perplexity(probabilities: Sequence[float]) -> float:
    return math.exp(-math.fsum(p * math.log(p) for p in probabilities if p))


def _plain_figures(
    rows: Sequence[Sequence[float]], right: Sequence[Sequence[int]], is_answered: Sequence[bool]
) -> dict[str, Any]:
    """Those that need no calibration. Perplexity is read as the size of a set of the likeliest."""
    orders = [sorted(range(len(row)), key=row.__getitem__, reverse=True) for row in rows]
    is_right = [
        has_answer and order[0] in truths
        for order, truths, has_answer in zip(orders, right, is_answered, strict=True)
    ]
    perplexities = list(map(perplexity, rows))
    sets = [order[: round(size)] for order, size in zip(orders, perplexities, strict=True)]
    return {
        "accuracy": fmean(is_right),
        "perplexity": fmean(perplexities),
        "perplexity_coverage": _coverage(sets, right),
        "ece": calibration_error(list(map(max, rows)), is_right),
    }


def _set_figures(
    sets: Sequence[list[int]], right: Sequence[Sequence[int]], threshold: float
) -> dict[str, Any]:
    return {
        "set_size": fmean(map(len, sets)),
        "coverage": _coverage(sets, right),
        "threshold": threshold if math.isfinite(threshold) else None,
    }


def _coverage(sets: Sequence[list[int]], right: Sequence[Sequence[int]]) -> float:
    return fmean(any(truth in found for truth in truths) for found, truths in zip(sets, right, strict=True))


def _result(
    model: str, calibrating: int, tested: int, parts: Sequence[SetFigures], **own: Any
) -> ModelResult:
    """The means of `parts`. As in the authors' table, UAcc too is averaged, not worked out from the means."""
    columns = {name: [getattr(part, name) for part in parts] for name in SetFigures.__struct_fields__}
    own |= {name: None if None in values else fmean(values) for name, values in columns.items()}
    return ModelResult(model=model, calibration_questions=calibrating, test_questions=tested, **own)


def _over_tasks(results: Sequence[ModelResult]) -> ModelResult:
    calibrating = sum(result.calibration_questions for result in results)
    return _result(results[0].model, calibrating, sum(r.test_questions for r in results), results, runs=[])
