"""Every setting, with its default."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from dubito.core.errors import SetupError
from dubito.core.limits import MAX_GIVEN_SAMPLES
from dubito.policy.options import suggest
from dubito.policy.policy import ConflictingSetting, JudgeName, Policy
from dubito.upstream.prices import Price
from dubito.upstream.upstream import LITELLM, MAX_CALLS, MAX_TOKENS

LOCAL = "local:"
DEFAULT = "default"
REDIS = ("redis://", "rediss://", "unix://")


def _is_one_word(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("must be one word of ASCII characters, such as `openssl rand -hex 24` prints")
    return SecretStr(text)


def _is_a_name(name: str) -> str:
    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise ValueError("is no usable name. Use up to 64 letters, digits, dots, dashes or underscores")
    return name


Key = Annotated[SecretStr, AfterValidator(_is_one_word)]
Name = Annotated[str, AfterValidator(_is_a_name)]


class UpstreamSettings(BaseModel):
    """One entry of `upstreams`: a server, its key and its models."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str
    api_key: SecretStr | None = None
    models: tuple[str, ...] = Field(default=("*",), min_length=1)
    backend: str | None = None
    weights: str | None = Field(default=None, min_length=1)
    max_forced_tokens: int = Field(default=MAX_TOKENS, ge=0)
    max_forced_calls: int = Field(default=MAX_CALLS, gt=0)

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

    @property
    def has_credential(self) -> bool:
        """litellm finds its own in the environment."""
        return self.url == LITELLM or bool(self.api_key or urlsplit(self.url).username)


class KeySettings(BaseModel):
    """One entry of `keys`: a client's key and what it may do."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    key: Key
    policy: str = DEFAULT
    requests_per_minute: int | None = Field(default=None, gt=0)
    extra_tokens_per_day: int | None = Field(default=None, ge=0)
    extra_cost_per_day: float | None = Field(default=None, ge=0, le=1_000_000)
    review_key: Key | None = None


class Settings(BaseSettings):
    """All settings, validated."""

    model_config = SettingsConfigDict(
        frozen=True, extra="forbid", env_prefix="DUBITO_", env_nested_delimiter="__", env_ignore_empty=True
    )

    upstreams: dict[str, UpstreamSettings] = {}
    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65535)
    workers: int = Field(default=1, ge=1, le=256)
    probe_host: str | None = None
    probe_port: int | None = Field(default=None, ge=0, le=65535)
    judge: JudgeName = "auto"
    judge_model: str | None = None
    judge_key: Key | None = None
    store: str | None = Field(default=None, repr=False)
    store_text: bool = False
    retention_hours: float = Field(default=24, gt=0)
    cache_minutes: float = Field(default=60, ge=0)
    log_format: Literal["text", "json"] = "text"
    max_samples: int = Field(default=20, ge=0, le=MAX_GIVEN_SAMPLES)
    max_requests: int = Field(default=4096, gt=0)
    max_megabytes_in_flight: int = Field(default=128, gt=0)
    shutdown_seconds: int = Field(default=300, ge=0)
    prices: dict[str, Price] = {}
    policies: dict[Name, Policy] = {}
    keys: dict[Name, KeySettings] = {}
    admin_key: Key | None = None
    allow_anonymous: bool = False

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
        return self.policies.get(DEFAULT) or Policy()

    def each_policy(self) -> Iterator[tuple[tuple[str, ...], Policy]]:
        """With their variants for models, each after its path."""
        for name, policy in {DEFAULT: self.policy, **self.policies}.items():
            yield ("policies", name), policy
            yield from ((("policies", name, "models", pattern), v) for pattern, v in policy.models.items())

    def for_one_command(self, name: str = DEFAULT, model: str | None = None, **changes: object) -> Self:
        """Nothing is kept and no key is needed. The only policy is that one, changed so, and it annotates."""
        if name != DEFAULT and name not in self.policies:
            raise SetupError(f"There is no policy '{name}'. {suggest(name, {DEFAULT, *self.policies})}")
        chosen = (self.policies.get(name) or Policy()).for_model(model or "").model_copy(update=changes)
        judge, judge_model = self.judge_of(chosen)
        plain = {"action": "annotate", "sample_rate": 1.0, "models": {}, "judge": None, "judge_model": None}
        private: dict[str, object] = {
            "store": ":memory:",
            "keys": {},
            "admin_key": None,
            "judge": judge,
            "judge_model": judge_model,
        }
        return self.model_copy(update={**private, "policies": {DEFAULT: chosen.model_copy(update=plain)}})

    def judge_of(self, policy: Policy) -> tuple[str, str | None]:
        """The judge and its model. One judge's model is not meant for another."""
        judge = policy.judge or self.judge
        return judge, policy.judge_model or (self.judge_model if judge == self.judge else None)

    @model_validator(mode="after")
    def _samples_fit(self) -> Self:
        for path, policy in self.each_policy():
            if (policy.samples or 0) > self.max_samples:
                raise ConflictingSetting(
                    f"is over max_samples ({self.max_samples}). Raise that", *path, "samples"
                )
        return self

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        holders = {self.admin_key: "admin_key"}
        for name, given in self.keys.items():
            if name == "admin":
                raise ConflictingSetting("has the name that admin_key goes by. Choose another", "keys", name)
            if given.policy != DEFAULT and given.policy not in self.policies:
                choices = suggest(given.policy, {DEFAULT, *self.policies})
                raise ConflictingSetting(f"names no policy. {choices}", "keys", name, "policy")
            for setting, secret in (("key", given.key), ("review_key", given.review_key)):
                if secret and (other := holders.get(secret)):
                    raise ConflictingSetting(
                        f"is the same as {other}. Give each its own", "keys", name, setting
                    )
                holders[secret] = f"keys.{name}.{setting}"
        if not self.keys and DEFAULT not in self.policies and self.policies:
            problem = f"would never be used. Name it '{DEFAULT}', or give it to a key under `keys`"
            raise ConflictingSetting(problem, "policies", next(iter(self.policies)))
        return self
