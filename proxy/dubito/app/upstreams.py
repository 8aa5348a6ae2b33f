"""Upstreams from their settings."""

import base64
from collections.abc import Mapping
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from dubito.app.settings import LOCAL, UpstreamSettings
from dubito.core.backend import GENERIC, Backend
from dubito.core.errors import SetupError
from dubito.policy.options import suggest
from dubito.scoring.registry import load_entry_points
from dubito.upstream.http import Address, HttpTransport, WorkerTransport
from dubito.upstream.transport import Transport
from dubito.upstream.upstream import LITELLM, Throttle, Upstream
from dubito.workers.process import Worker, require


class UpstreamPool:
    """Builds upstreams. Across reloads, an unchanged one keeps what it learned, and a URL its connections."""

    def __init__(self, transports: Mapping[str, Transport]) -> None:
        """`transports` are by URL, and take the place of a connection to it."""
        self.transports = dict(transports)
        self._backends = {b.name: b for b in (GENERIC, *load_entry_points("dubito.backends").values())}
        self._made: dict[tuple[str, UpstreamSettings], Upstream] = {}

    def upstreams(self, settings: Mapping[str, UpstreamSettings]) -> list[Upstream]:
        self._made = {key: self._made.get(key) or self._upstream(*key) for key in settings.items()}
        return list(self._made.values())

    def _upstream(self, name: str, settings: UpstreamSettings) -> Upstream:
        backends, url = self._backends, settings.url
        if settings.backend is not None and settings.backend not in backends:
            raise SetupError(f"upstreams.{name}.backend is unknown. {suggest(settings.backend, backends)}")
        host = urlsplit(url).hostname or ""
        by_host = (b for b in backends.values() if any(fnmatchcase(host, pattern) for pattern in b.hosts))
        backend = backends[settings.backend] if settings.backend else next(by_host, None)
        return Upstream(
            name,
            self._transport(url),
            url=url,
            models=settings.models,
            credential=_credential(settings, backend or GENERIC),
            backend=backend,
            candidates=list(backends.values()),
            throttle=Throttle(settings.max_forced_tokens, settings.max_forced_calls),
            copy=self._transport(LOCAL + settings.weights.removeprefix(LOCAL)) if settings.weights else None,
        )

    def _transport(self, url: str) -> Transport:
        if url not in self.transports:
            self.transports[url] = _connection_to(url)
        return self.transports[url]


def _connection_to(url: str) -> Transport:
    if url.startswith(LOCAL):
        require("local", "An embedded model", "torch", "transformers")
        factory = "dubito.workers.embedded.app:create_app"
        return WorkerTransport(Worker("The embedded model", factory, url.removeprefix(LOCAL)))
    if url == LITELLM:
        require("litellm", "The upstream litellm:", "litellm")
        return WorkerTransport(Worker("The litellm bridge", "dubito.workers.litellm_bridge:create_app"))
    return HttpTransport(Address(url))


def _credential(settings: UpstreamSettings, backend: Backend) -> tuple[bytes, bytes] | None:
    if settings.api_key:
        scheme = "Bearer " if backend.key_header == "authorization" else ""
        return backend.key_header.encode(), (scheme + settings.api_key.get_secret_value()).encode()
    parts = urlsplit(settings.url)
    if parts.username is None:
        return None
    return b"authorization", b"Basic " + base64.b64encode(
        unquote(f"{parts.username}:{parts.password or ''}").encode()
    )
