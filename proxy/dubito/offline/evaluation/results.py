"""What an evaluation found. As JSON, its names are a contract with users' programs."""

from msgspec import Struct

from dubito.offline.evaluation.record import LabelSource

FORMAT_VERSION = 1


class Detection(Struct, frozen=True, kw_only=True):
    """Over every item, with the unscored ranked as most doubtful. None if nothing tells the items apart."""

    count: int
    wrong: int
    unscored: int
    auroc: float | None = None
    auroc_interval: tuple[float, float] | None = None
    auc_pr: float | None = None
    prr: float | None = None
    auroc_scored_only: float | None = None


class Measured(Struct, frozen=True, kw_only=True):
    """A profile's score, or one signal."""

    name: str
    profile: str
    """The run that it was measured in, and whose cost it has: signals share their evidence."""
    answers: Detection
    unscored_reasons: dict[str, int]
    samples_per_answer: float
    seconds_per_answer: float


class ProfileResult(Measured, frozen=True, kw_only=True):
    judges: dict[str, int]
    claims: Detection | None
    accuracy_after_rejection: list[float]
    """Of what is left after rejecting the most doubtful 0%, 2%, ..., 98%. Empty if nothing was scored."""


class AnswerResult(Struct, frozen=True):
    id: str
    correct: bool
    graded_by: LabelSource
    scores: dict[str, float | None]


class Results(Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    file: str
    models: list[str]
    count: int
    wrong: int
    labels: dict[LabelSource, int]
    grader: str | None
    context: bool
    profiles: list[ProfileResult]
    signals: list[Measured]
    notes: list[str]
    answers: list[AnswerResult]
