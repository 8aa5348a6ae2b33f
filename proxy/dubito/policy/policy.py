"""What the operator chose."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import msgspec
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from dubito.core.explanation import Variation
from dubito.core.report import DEFAULT_THRESHOLD
from dubito.policy.options import Demonstrations, FieldRule, Profile, flaw_in_labels
from dubito.text.language import known_languages, language_code

Action = Literal["observe", "annotate", "block", "abstain", "redact", "clarify", "escalate", "revise"]

OTHER_LANGUAGES = "default"
FILES = ("calibration", "feature_gaps", "prompts")
"""The settings that name a fitted file, each of which was fitted for one model."""


class ConflictingSetting(ValueError):
    """A setting that does not go with the others. `path` leads to it from the object that objects."""

    def __init__(self, problem: str, *path: str) -> None:
        super().__init__(problem)
        self.path = path


def _names_a_judge(judge: str) -> str:
    try:
        parts = urlsplit(judge)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return judge.rstrip("/")
    except ValueError:
        pass
    if judge not in ("auto", "lexical", "nli", "llm", "verifier"):
        raise ValueError("should be 'auto', 'lexical', 'verifier', 'nli', 'llm' or the URL of a shared judge")
    return judge


JudgeName = Annotated[str, AfterValidator(_names_a_judge)]


def _demonstrations(given: object) -> Demonstrations:
    try:
        whole = {"pool": given} if isinstance(given, list) else given
        return msgspec.convert(whole, Demonstrations, strict=False)
    except msgspec.ValidationError as error:
        hint = ". Put quotes around it" if "Expected `str`" in str(error) else ""
        raise ValueError(f"is invalid. {str(error).replace('`$.', '`')}{hint}") from None


def _texts(given: object) -> str | dict[str, str]:
    if not isinstance(given, dict):
        if not (given and isinstance(given, str)):
            raise ValueError("must be a text, or one for each language, such as {en: ..., de: ...}")
        return given
    # YAML reads Norwegian's bare `no` as false.
    texts = {"no" if code is False else str(code).lower(): text for code, text in given.items()}
    if not texts or not all(text and isinstance(text, str) for text in texts.values()):
        raise ValueError("must have a text for each language that it names")
    if unknown := sorted(texts.keys() - {OTHER_LANGUAGES, *known_languages()}):
        raise ValueError(f"names '{unknown[0]}'. Use a language's code, such as en or pt, or default")
    return texts


class Policy(BaseModel):
    """How a key's answers are scored and acted on: see docs/reference/policies.md."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scorer: int | None = None
    profile: Profile = "balanced"
    samples: int | None = Field(default=None, ge=0)
    signals: tuple[str, ...] = ()
    witnesses: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    context: bool | Literal["auto"] | tuple[str, ...] | None = None
    """By default `auto`, and under scorer 1 false."""
    fields: dict[str, FieldRule] = {}
    labels: tuple[str, ...] = ()
    calibration: Path | None = None
    feature_gaps: Path | None = None
    prompts: Path | None = None
    white_box: bool = True
    explain: bool | tuple[Variation, ...] = False
    demonstrations: Annotated[
        Demonstrations, PlainValidator(_demonstrations), PlainSerializer(msgspec.to_builtins)
    ] = Demonstrations()
    clarifier_model: str | None = None
    max_questions: int = Field(default=2, ge=1)
    sampling: Literal["parallel", "after"] = "parallel"
    sample_rate: float = Field(default=1.0, ge=0, le=1)
    claims: Literal["sentences", "atomic"] = "sentences"
    judge: JudgeName | None = None
    judge_model: str | None = None
    second_opinion: str | None = Field(default=None, min_length=1)
    threshold: float = Field(default=DEFAULT_THRESHOLD, ge=0, le=1)
    flag_share: float | None = Field(default=None, gt=0, lt=1)
    action: Action = "annotate"
    on_unscored: Literal["allow", "block"] | None = None
    allow_routes: tuple[str, ...] = ()
    stream: Literal["whole", "sentences"] = "whole"
    live_claims: bool = False
    abstain_text: Annotated[str | dict[str, str], PlainValidator(_texts)] = (
        "I am not sure enough to answer that."
    )
    """Or one for each language, by its code."""
    redact_marker: str = ""
    escalate_to: str | None = None
    if_still_flagged: Literal["block", "abstain", "redact", "annotate"] = "block"
    deadline_ms: int | None = Field(default=None, gt=0)
    max_extra_tokens: int = Field(default=20_000, ge=0)
    sample_temperature: float = Field(default=1.0, gt=0, le=2)
    models: dict[str, "Policy"] = {}
    """By glob pattern, this policy with some settings changed."""

    @property
    def enforces(self) -> bool:
        """Whether it may withhold an answer."""
        return self.action not in ("observe", "annotate")

    @property
    def releases_sentences(self) -> bool:
        return self.enforces and self.stream == "sentences"

    def abstention(self, request: str) -> str:
        """Return `abstain_text` in a request's language, or else the default one, or else the first."""
        if isinstance(texts := self.abstain_text, str):
            return texts
        return texts.get(language_code(request)) or texts.get(OTHER_LANGUAGES) or next(iter(texts.values()))

    @property
    def files(self) -> list[Path]:
        return [path for name in FILES if (path := getattr(self, name))]

    def for_model(self, model: str) -> "Policy":
        """Return the policy for a model: that of the first pattern to match it, in any letter case."""
        found = (own for pattern, own in self.models.items() if fnmatchcase(model.lower(), pattern.lower()))
        return next(found, self)

    @model_validator(mode="before")
    @classmethod
    def _hand_down(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("models"), dict):
            return given
        return {**given, "models": {name: _variant(given, own) for name, own in given["models"].items()}}

    @field_validator("profile", mode="before")
    @classmethod
    def _bare_off(cls, value: object) -> object:
        return "off" if value is False else value  # YAML reads a bare `off` as false.

    @field_validator("witnesses", mode="before")
    @classmethod
    def _one_or_many(cls, models: object) -> object:
        return [models] if isinstance(models, str) else models

    @field_validator("labels")
    @classmethod
    def _are_choices(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        if flaw := flaw_in_labels(labels):
            raise ValueError(flaw)
        return labels

    @field_validator("fields")
    @classmethod
    def _are_pointers(cls, rules: dict[str, FieldRule]) -> dict[str, FieldRule]:
        if not all(pattern.startswith("/") for pattern in rules):
            raise ValueError("must each be a JSON Pointer pattern, such as '/items/*/price'")
        return rules

    @field_validator("allow_routes")
    @classmethod
    def _are_routes(cls, routes: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[A-Z*]+ /\S*", route) for route in routes):
            raise ValueError("must each be a method and a path, such as 'GET /v1/files/*'")
        return routes

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.enforces and self.on_unscored is None:
            fix = "Say what happens to an answer that cannot be checked: allow or block"
            raise ConflictingSetting(f"is required with the action {self.action}. {fix}", "on_unscored")
        if self.enforces and self.profile == "off":
            fix = "Choose another profile, or the action annotate"
            raise ConflictingSetting(
                f"is off, which gives the action {self.action} no score. {fix}", "profile"
            )
        if self.enforces and self.calibration and self.sample_rate < 1:
            raise ConflictingSetting(
                "would serve answers that the calibration does not cover. Remove it", "sample_rate"
            )
        if self.flag_share and (self.calibration or "threshold" in self.model_fields_set):
            other = "calibration" if self.calibration else "threshold"
            raise ConflictingSetting(f"and {other} both say what is flagged. Remove one", "flag_share")
        if self.action == "escalate" and not self.escalate_to:
            raise ConflictingSetting(
                "is required with the action escalate. Name the stronger model", "escalate_to"
            )
        if self.releases_sentences and self.action not in ("block", "abstain", "redact"):
            problem = (
                f"is sentences, and the action {self.action} replaces an answer, which must not have gone out"
            )
            raise ConflictingSetting(f"{problem}. Use whole, or block, abstain or redact", "stream")
        if self.releases_sentences and self.calibration:
            problem = "is sentences, and a calibration guarantees only answers that were scored whole"
            raise ConflictingSetting(f"{problem}. Use whole, or a threshold in its place", "stream")
        named = None if isinstance(self.explain, bool) else self.explain
        if named and "prompts" in named and not self.prompts:
            raise ConflictingSetting(
                "is required to explain by prompts. Make it with dubito fit textual-bayes", "prompts"
            )
        if self.action == "clarify" and named is not None and "clarifications" not in named:
            raise ConflictingSetting(
                "must list clarifications, from which the action clarify has its question", "explain"
            )
        for pattern, variant in self.models.items():
            if variant.models:
                raise ConflictingSetting(
                    "cannot be nested. List all patterns at one level", "models", pattern, "models"
                )
        return self


def _variant(policy: dict[str, Any], own: Any) -> Any:
    """Fitted files are not handed down, nor a threshold or a share that would beat the variant's own."""
    if not isinstance(own, dict):
        return own
    sets_the_bar = not own.keys().isdisjoint({"calibration", "threshold", "flag_share"})
    kept_back = {"models", *FILES, *(("threshold", "flag_share") if sets_the_bar else ())}
    return {name: value for name, value in policy.items() if name not in kept_back} | own
