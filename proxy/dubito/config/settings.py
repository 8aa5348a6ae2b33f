"""Every setting, with its default."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from dubito.core.limits import MAX_GIVEN_SAMPLES
from dubito.policy.policy import Policy

LOCAL, LITELLM = "local:", "litellm:"


class UpstreamSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str
    api_key: SecretStr | None = None
    models: tuple[str, ...] = Field(default=("*",), min_length=1)
    backend: str | None = None

    @field_validator("url")
    @classmethod
    def _is_usable(cls, url: str) -> str:
        url = url.strip()
        if url == LITELLM or (url.startswith(LOCAL) and url != LOCAL):
            return url
        try:
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url:
                return url
        except ValueError:
            pass
        raise ValueError("must be a base URL such as https://api.openai.com/v1, or local:MODEL, or litellm:")

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not text.isprintable():
            raise ValueError("must be one line of text")
        return SecretStr(text) if text else None

    @field_validator("models", mode="before")
    @classmethod
    def _one_or_many(cls, models: object) -> object:
        return [models] if isinstance(models, str) else models


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", env_prefix="DUBITO_", env_nested_delimiter="__", env_ignore_empty=True
    )

    upstreams: dict[str, UpstreamSettings] = {}
    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65535)
    judge: Literal["auto", "lexical", "nli", "llm"] = "auto"
    judge_model: str | None = None
    store: str | None = None
    store_text: bool = False
    retention_hours: float = Field(default=24, gt=0)
    max_samples: int = Field(default=20, ge=0, le=MAX_GIVEN_SAMPLES)
    max_requests: int = Field(default=4096, gt=0)
    shutdown_seconds: int = Field(default=300, ge=0)
    policies: dict[Literal["default"], Policy] = {}

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        *_: object,
        **__: object,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)  # `load_settings` merges the sources, so that it can say which one is wrong.

    @property
    def policy(self) -> Policy:
        return self.policies.get("default") or Policy()

    @model_validator(mode="after")
    def _samples_fit(self) -> Self:
        if (self.policy.samples or 0) > self.max_samples:
            raise ValueError(f"policies.default.samples is over max_samples ({self.max_samples})")
        return self
