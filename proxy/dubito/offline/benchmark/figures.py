"""From a model's outputs to its figures: calibrate on one half of the questions, and test on the other."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from dubito.calibration import conformal
from dubito.offline.benchmark.outputs import Choice, ChoiceOutputs, FreeFormOutputs
from dubito.offline.benchmark.protocol import split
from dubito.offline.benchmark.results import Figures, ModelResult, Run, TaskResult

_BINS = 10


def of_choices(outputs: ChoiceOutputs, alpha: float) -> ModelResult:
    calibrating, testing = split(len(next(iter(outputs.by_prompt.values()))))
    runs = [
        run
        for prompt, rows in outputs.by_prompt.items()
        for run in choice_runs([rows[i] for i in calibrating], [rows[i] for i in testing], alpha, prompt)
    ]
    return ModelResult(
        model=outputs.model,
        calibration_questions=len(calibrating),
        test_questions=len(testing),
        option_mass=outputs.mass,
        runs=runs,
        **_means(runs),
    )


def choice_runs(
    calibration: Sequence[Choice], test: Sequence[Choice], alpha: float, prompt: str
) -> list[Run]:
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
        runs.append(Run(prompt=prompt, method=method, uacc=uacc, **plain, **found))
    return runs


def of_meanings(outputs: FreeFormOutputs, alpha: float) -> ModelResult:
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
    run = Run(
        prompt=None,
        method="lac",
        uacc=None,
        **_plain_figures(shares, places, [True] * len(test)),
        **_set_figures(sets, [row.right for row in test], threshold),
    )
    return ModelResult(
        model=outputs.model,
        calibration_questions=len(calibration),
        test_questions=len(test),
        reachable_coverage=conformal.reachable_coverage(scores),
        runs=[run],
        **_means([run]),
    )


def ranked(models: Sequence[ModelResult]) -> list[ModelResult]:
    return sorted(models, key=lambda result: (-result.accuracy, result.set_size))


def mean_of(tasks: Sequence[TaskResult]) -> TaskResult | None:
    """Each task counts the same, whatever its size."""
    tables = [{m.model: m for m in task.models} for task in tasks if task.kind == "multiple_choice"]
    if len(tables) < 2:
        return None
    models = [_over_tasks([t[name] for t in tables]) for name in tables[0] if all(name in t for t in tables)]
    return TaskResult(f"Mean of {len(tables)} tasks", "multiple_choice", ranked(models)) if models else None


def perplexity(probabilities: Sequence[float]) -> float:
    return math.exp(-math.fsum(p * math.log(p) for p in probabilities if p))


def calibration_error(confidences: Sequence[float], is_right: Sequence[bool]) -> float:
    """The expected calibration error, over ten bins of equal width."""
    gaps = [0.0] * _BINS
    for confidence, outcome in zip(confidences, is_right, strict=True):
        gaps[min(int(confidence * _BINS), _BINS - 1)] += outcome - confidence
    return sum(map(abs, gaps)) / len(confidences)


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


def _means(parts: Sequence[Figures]) -> dict[str, Any]:
    """UAcc too is averaged as it stands, not worked out again from the means, as in the authors' table."""
    columns = {name: [getattr(part, name) for part in parts] for name in Figures.__struct_fields__}
    return {name: None if None in values else fmean(values) for name, values in columns.items()}


def _over_tasks(results: Sequence[ModelResult]) -> ModelResult:
    return ModelResult(
        model=results[0].model,
        calibration_questions=sum(result.calibration_questions for result in results),
        test_questions=sum(result.test_questions for result in results),
        runs=[],
        **_means(results),
    )
