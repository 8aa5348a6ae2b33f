"""What tokens cost: by the operator's prices, or else by a price library's, which makes no network call."""

import contextlib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from genai_prices import Usage, calc_price
from pydantic import BaseModel, ConfigDict, Field

from dubito.core.backend import GENERIC
from dubito.upstream.upstream import LITELLM, TTLCache, Upstream
from dubito.wire.api import TokenCount

_PER = 1_000_000
_UNKNOWN_SECONDS = 3600


class Price(BaseModel):
    """One entry of `prices`: US dollars for a million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)

    def of(self, tokens: TokenCount) -> float:
        cached = self.input if self.cached_input is None else self.cached_input
        read = (tokens.prompt - tokens.cached) * self.input + tokens.cached * cached
        return (read + tokens.completion * self.output) / _PER


class Prices:
    """The prices of all models. `own` are by glob pattern, and the first that matches wins."""

    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self._own = {pattern.lower(): price for pattern, price in (own or {}).items()}
        self._unknown: TTLCache[bool] = TTLCache()
        _listed("gpt-4o", TokenCount(0, 0))  # The library loads its tables on the first call.

    def cost(self, model: str, tokens: TokenCount, upstream: Upstream | None = None) -> float | None:
        """Return what a call costs in US dollars, or None if the model's price is unknown."""
        for pattern, price in self._own.items():
            if fnmatchcase(model.lower(), pattern):
                return price.of(tokens)
        url, backend = (upstream.url, upstream.backend_of(model)) if upstream else ("", GENERIC)
        # A server that one hosts oneself may go by any model's name.
        if (backend is not GENERIC and not backend.hosts) or self._unknown.get((url, model)):
            return None
        provider, _, name = model.partition("/") if url == LITELLM else ("", "", "")
        found = (
            _listed(name, tokens, provider_id=provider)
            if name
            else _listed(model, tokens, provider_api_url=url or None)
        )
        if found is None and (found := _listed(model, tokens)) is None:  # Such as behind a gateway.
            self._unknown.put((url, model), True, _UNKNOWN_SECONDS)
        return found


def _listed(model: str, tokens: TokenCount, **provider: Any) -> float | None:
    usage = Usage(
        input_tokens=max(0, tokens.prompt),
        output_tokens=max(0, tokens.completion),
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
    )
    with contextlib.suppress(LookupError):
        return float(calc_price(usage, model, **provider).total_price)
    return None
