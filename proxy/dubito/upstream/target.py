"""Where a call goes, and on whose behalf."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.backend import Backend
from dubito.upstream.transport import (
    Headers,
    caller_of,
    for_rewritten_request,
    of_the_trace,
    without_identity,
)
from dubito.upstream.upstream import LITELLM, Upstream, choose, find
from dubito.wire.api import Api, Request

_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")
_MODEL_IN_PATH = re.compile(r"/(?:deployments/([^/]+)|models/(.+))")


class Caller:
    """Someone on whose behalf Dubito calls upstreams, with the headers that they sent."""

    def __init__(self, upstreams: Sequence[Upstream], headers: Headers = (), known_as: str = "") -> None:
        self.id = known_as or caller_of(headers)
        self.upstreams = upstreams
        self.headers = headers

    def target(self, model: str, api: Api, route: str | None = None) -> "Target":
        """Return the way to a model, or raise `ApiError` if no upstream serves it."""
        upstream = choose(self.upstreams, model)
        headers = for_rewritten_request(upstream.headers_for(self.headers))
        return Target(self, upstream, model, api, route or "/v1" + api.path, headers)

    def as_seen_by(self, other: str, model: str) -> "Caller":
        """Return the caller as another model sees it. Its key and headers are for the provider of `model`."""
        upstream = find(self.upstreams, other)
        is_same = upstream is find(self.upstreams, model)
        if is_same and upstream and upstream.url == LITELLM:  # One upstream, with many providers behind it.
            is_same = "/" in model and other.startswith(model.partition("/")[0] + "/")
        return self if is_same else Caller(self.upstreams, of_the_trace(self.headers), self.id)


class Target(Struct, frozen=True):
    """One model on one upstream, with the route and the credential that reach it."""

    caller: Caller
    upstream: Upstream
    model: str
    api: Api
    route: str
    """The path and query, with the prefix and the version that Azure needs."""
    headers: Headers

    @property
    def backend(self) -> Backend:
        """The kind of server, as far as its replies have shown."""
        return self.upstream.backend_of(self.model)

    def for_model(self, model: str) -> "Target":
        """Return the way to another model, on its own upstream and with that one's credential."""
        route = _DEPLOYMENT.sub(quote(model, safe=""), self.route)  # Azure names the model in the path.
        target = self.caller.target(model, self.api, route)
        return replace(target, headers=without_identity(target.headers))

    def for_api(self, api: Api) -> "Target":
        """Return the way to the same model in another protocol."""
        route = re.sub(rf"{self.api.path}(?=\?|$)", api.path, self.route, count=1)
        return replace(self, api=api, route=route)

    def reasons_on(self, request: Request) -> bool:
        """Whether the request, or a plugin's pattern, says that the model thinks before it answers."""
        if request.reasoning_effort:
            return request.reasoning_effort != "none"
        pattern = self.backend.reasoning_models
        return pattern is not None and re.search(pattern, self.model) is not None


def model_in_path(path: str) -> str | None:
    """Return the model or the Azure deployment that a path names."""
    match = _MODEL_IN_PATH.search(path)
    return match and (match[1] or match[2])
