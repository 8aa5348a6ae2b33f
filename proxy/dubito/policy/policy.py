"""What the operator chose."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from dubito.policy.options import Profile


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: Profile = "balanced"
    samples: int | None = Field(default=None, ge=0)
    signals: tuple[str, ...] = ()
    context: bool | tuple[str, ...] = False
    sampling: Literal["parallel", "after"] = "parallel"
    claims: Literal["sentences", "atomic"] = "sentences"
    threshold: float = Field(default=0.5, ge=0, le=1)
    action: Literal["annotate"] = "annotate"
    deadline_ms: int | None = Field(default=None, gt=0)
    max_extra_tokens: int = Field(default=20_000, ge=0)
    sample_temperature: float = Field(default=1.0, gt=0, le=2)

    @field_validator("profile", mode="before")
    @classmethod
    def _bare_off(cls, value: object) -> object:
        return "off" if value is False else value  # YAML reads a bare `off` as false.
