"""One configured upstream, and what Dubito has come to know about it."""

import math
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dubito.core.backend import GENERIC, Backend
from dubito.core.errors import ApiError
from dubito.upstream.headers import end_to_end, with_credential
from dubito.upstream.lessons import LESSON_SECONDS, UnsupportedFields
from dubito.upstream.memory import TTLCache
from dubito.upstream.throttle import Throttle
from dubito.upstream.transport import Headers, Transport, header

_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 60.0
# Signatures are in a reply's outer fields, which come before or after its long ones.
_OUTER_BYTES = 1024


class Upstream:
    def __init__(
        self,
        name: str,
        transport: Transport,
        *,
        url: str = "",
        models: Sequence[str] = ("*",),
        credential: tuple[bytes, bytes] | None = None,
        backend: Backend | None = None,
        candidates: Sequence[Backend] = (),
        throttle: Throttle | None = None,
        copy: Transport | None = None,
    ) -> None:
        """Without a `backend`, the server is recognised among the `candidates` from its replies.

        `copy` leads to an embedded model with the same weights.
        """
        self.name = name
        self.url = url
        """It may hold a secret."""
        self.transport = transport
        self.models = models
        self.lessons = UnsupportedFields()
        self.throttle = throttle or Throttle()
        self.copy = copy
        self.findings: TTLCache[object] = TTLCache()
        """What white-box calls have shown of the server."""
        self._credential = credential
        self._backend = backend
        self._signatures = [(re.compile(b.signature), b) for b in candidates if b.signature]
        self._recognised: TTLCache[Backend] = TTLCache()
        self._is_fresh: TTLCache[bool] = TTLCache()
        self._paused: TTLCache[bool] = TTLCache()

    def headers_for(self, client_headers: Headers) -> Headers:
        headers = end_to_end(client_headers)
        return with_credential(headers, self._credential) if self._credential else headers

    def backend_of(self, model: str) -> Backend:
        return self._backend or self._recognised.get(model) or GENERIC

    def has_seen(self, model: str) -> bool:
        """Whether `backend_of` rests on anything."""
        return bool(self._backend or self._recognised.get(model))

    def recognise(self, model: str, headers: Headers, body: bytes) -> Backend:
        """By model, because a gateway can have a different server behind each."""
        if self._backend is None and not self._is_fresh.get(model):
            seen = b"\n".join([*map(b": ".join, headers), body[:_OUTER_BYTES], body[-_OUTER_BYTES:]])
            found = next((backend for signature, backend in self._signatures if signature.search(seen)), None)
            # A stream's first event may lack the signature, so not finding one is soon tried again.
            self._is_fresh.put(model, True, LESSON_SECONDS if found else 1)
            # It holds until a reply says otherwise, so that it never lapses in the middle of a request.
            self._recognised.put(model, found or GENERIC, math.inf if found else 1)
        return self.backend_of(model)

    def pause_samples(self, model: str, caller: str, headers: Headers) -> None:
        """After a 429, what is left of a rate limit goes to the clients' own calls."""
        try:
            seconds = min(_MAX_PAUSE_SECONDS, float(header(headers, b"retry-after")))
        except ValueError:
            seconds = _PAUSE_SECONDS
        self._paused.put(self._account(model, caller), True, seconds)

    def are_samples_paused(self, model: str, caller: str) -> bool:
        return bool(self._paused.get(self._account(model, caller)))

    def _account(self, model: str, caller: str) -> tuple[str, str]:
        return model, "" if self._credential else caller


def matches(patterns: Sequence[str], model: str) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in patterns)


def find(upstreams: Sequence[Upstream], model: str) -> Upstream | None:
    return next((upstream for upstream in upstreams if matches(upstream.models, model)), None)


def choose(upstreams: Sequence[Upstream], model: str) -> Upstream:
    if upstream := find(upstreams, model):
        return upstream
    patterns = ", ".join(pattern for upstream in upstreams for pattern in upstream.models)
    message = f"No upstream serves the model {model[:200]!r}. Dubito is set up for: {patterns}."
    raise ApiError(404, "model_not_found", message, "model")
