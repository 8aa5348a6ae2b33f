"""What someone said of an answer, with all that a calibration needs once its report has expired."""

from typing import Literal

from msgspec import Struct

from dubito.core.observation import Observation


class ClaimVerdict(Struct, frozen=True, forbid_unknown_fields=True):
    start: int
    end: int
    correct: bool


class Feedback(Struct, frozen=True, kw_only=True):
    """One line of `dubito feedback`. It holds no text."""

    feedback_version: Literal[1] = 1
    id: str
    """The report's."""
    created: float
    policy: str = "default"
    correct: bool
    claims: tuple[ClaimVerdict, ...] = ()
    is_drawn: bool
    """Dubito had drawn the answer at random for review. Other labels are a biased sample."""
    question: str
    """A digest, equal for repeats of a request."""
    score: float | None
    """As it was served."""
    signals: dict[str, float]
    seen: Observation | None
