"""Find the upstream that holds a stored reply, for a request that names the reply and no model."""

import hashlib
import time
from collections.abc import Sequence

from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.core.store import Cache
from dubito.upstream.target import Caller
from dubito.upstream.transport import Call, Headers, Reply
from dubito.upstream.upstream import Upstream

# As long as OpenAI keeps a response.
_KEPT_SECONDS = 30 * 24 * 3600
_IMPERSONAL = frozenset({b"accept", b"accept-encoding", b"content-type", b"user-agent"})
_WANTS_KEY = (401, 403)
_IN_DOUBT = (
    "Dubito cannot tell which upstream your API key is for, and sends it to none on a guess. "
    "Create any response with the same key and model, then ask again."
)


class StoredReplies:
    """Remembers where each caller has stored replies, and asks there first."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def record(self, caller: Caller, upstream: Upstream) -> None:
        """Note that the caller has chosen this upstream, and so meant its credential for it."""
        if len(caller.upstreams) > 1:
            self._cache.put({_key(caller, upstream): b"%020d" % time.time_ns()}, _KEPT_SECONDS)

    async def send(self, caller: Caller, call: Call) -> Reply:
        """Try the call on each upstream until one takes it. Else return or raise the most telling failure.

        The caller's headers go only to the upstreams that it has chosen before. If it is not known to have
        chosen any, they go to the one upstream that wants a key.
        """
        chosen = await self._chosen_by(caller)
        impersonal = [pair for pair in call.headers if pair[0] in _IMPERSONAL]
        outcomes: dict[Upstream, Reply | ApiError] = {}
        kept = None
        try:
            for upstream in dict.fromkeys((*chosen, *caller.upstreams)):
                headers = call.headers if upstream in chosen else impersonal
                outcomes[upstream] = outcome = await _attempt(upstream, call, headers)
                if outcome.status < 400:
                    break
            else:
                if not chosen and (taker := _sole_taker(outcomes)):
                    return await _send(taker, call, call.headers)
                failures = [outcomes[each] for each in chosen or outcomes]
                outcome = min(failures, key=lambda failure: failure.status == 404)
            if isinstance(outcome, ApiError):
                raise outcome
            kept = outcome
            return kept
        finally:
            for outcome in outcomes.values():
                if outcome is not kept and not isinstance(outcome, ApiError):
                    outcome.close()

    async def _chosen_by(self, caller: Caller) -> Sequence[Upstream]:
        """The latest first."""
        found = await self._cache.get([_key(caller, upstream) for upstream in caller.upstreams])
        times = {upstream: at for upstream, at in zip(caller.upstreams, found, strict=True) if at}
        return sorted(times, key=times.__getitem__, reverse=True)


def _key(caller: Caller, upstream: Upstream) -> bytes:
    return hashlib.sha256(f"stored\n{caller.id}\n{upstream.name}\n{upstream.url}".encode()).digest()


async def _send(upstream: Upstream, call: Call, headers: Headers) -> Reply:
    return await upstream.transport.send(replace(call, headers=upstream.headers_for(headers)))


async def _attempt(upstream: Upstream, call: Call, headers: Headers) -> Reply | ApiError:
    try:
        return await _send(upstream, call, headers)
    except ApiError as error:
        return error


def _sole_taker(outcomes: dict[Upstream, Reply | ApiError]) -> Upstream | None:
    """Return the upstream that wants a key, if one does. Raise if another does too, or is down and might."""
    takers = [upstream for upstream, outcome in outcomes.items() if outcome.status in _WANTS_KEY]
    if takers and (len(takers) > 1 or any(outcome.status >= 500 for outcome in outcomes.values())):
        raise ApiError(404, "unknown_upstream", _IN_DOUBT)
    return next(iter(takers), None)
