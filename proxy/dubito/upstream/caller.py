"""Someone on whose behalf Dubito calls upstreams."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.headers import caller_of, for_rewritten_request
from dubito.upstream.transport import Headers
from dubito.upstream.upstream import Upstream, choose
from dubito.wire.api import Request

_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")
_API_PATH = re.compile(r"(?:/chat)?/(?:completions|responses)(?=\?|$)")


class Caller:
    def __init__(self, upstreams: Sequence[Upstream], headers: Headers = (), known_as: str = "") -> None:
        self.id = known_as or caller_of(headers)
        self.upstreams = upstreams
        self.headers = headers

    def exchange(self, request: Request, budget: Budget, target: str | None = None) -> Exchange:
        upstream = choose(self.upstreams, request.prompt.model)
        headers = for_rewritten_request(upstream.headers_for(self.headers))
        return Exchange(upstream, request, target or "/v1" + request.api.path, headers, self.id, budget)


def target_beside(target: str, path: str) -> str:
    """Another API's route, with the prefix and the query that Azure needs."""
    return _API_PATH.sub(path, target, count=1)


def target_for(target: str, model: str) -> str:
    """Azure names the model in the path."""
    return _DEPLOYMENT.sub(quote(model, safe=""), target)
