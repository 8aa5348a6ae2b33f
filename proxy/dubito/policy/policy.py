"""What the operator chose."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from dubito.core.report import DEFAULT_THRESHOLD
from dubito.policy.options import Profile, flaw_in_labels


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: Profile = "balanced"
    samples: int | None = Field(default=None, ge=0)
    signals: tuple[str, ...] = ()
    context: bool | tuple[str, ...] = False
    labels: tuple[str, ...] = ()
    calibration: Path | None = None
    sampling: Literal["parallel", "after"] = "parallel"
    claims: Literal["sentences", "atomic"] = "sentences"
    threshold: float = Field(default=DEFAULT_THRESHOLD, ge=0, le=1)
    action: Literal["annotate"] = "annotate"
    deadline_ms: int | None = Field(default=None, gt=0)
    max_extra_tokens: int = Field(default=20_000, ge=0)
    sample_temperature: float = Field(default=1.0, gt=0, le=2)

    @field_validator("profile", mode="before")
    @classmethod
    def _bare_off(cls, value: object) -> object:
        return "off" if value is False else value  # YAML reads a bare `off` as false.

    @field_validator("labels")
    @classmethod
    def _are_choices(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        if flaw := flaw_in_labels(labels):
            raise ValueError(flaw)
        return labels
