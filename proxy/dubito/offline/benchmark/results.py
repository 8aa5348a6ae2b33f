"""What `dubito benchmark` saves. Fields may be added within a version, but none renamed."""

from typing import Literal

from msgspec import Struct

from dubito.calibration.conformal import Method


class Figures(Struct, frozen=True, kw_only=True):
    accuracy: float
    set_size: float
    coverage: float
    uacc: float | None
    """None for free-form answers, as it needs a number of options."""
    perplexity: float
    perplexity_coverage: float
    ece: float


class Run(Figures, frozen=True, kw_only=True):
    """One prompt under one conformal score."""

    prompt: str | None
    method: Method
    threshold: float | None
    """None if it is infinite: no set reaches the coverage, and each holds all that was seen."""


class ModelResult(Figures, frozen=True, kw_only=True):
    """The means of its runs."""

    model: str
    calibration_questions: int
    test_questions: int
    option_mass: float | None = None
    reachable_coverage: float | None = None
    """For free-form answers: the most that can be promised."""
    runs: list[Run]

    @property
    def is_out_of_reach(self) -> bool:
        return any(run.threshold is None for run in self.runs)


class TaskResult(Struct, frozen=True):
    name: str
    kind: Literal["multiple_choice", "free_form"]
    models: list[ModelResult]
    """The most accurate first."""


class Results(Struct, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    coverage: float
    """What was asked for."""
    tasks: list[TaskResult]
    mean: TaskResult | None
    """Over the multiple-choice tasks, if there are several, for the models that took them all."""
    notes: list[str]
