"""The configured upstreams: which serves a model, and what Dubito has come to know about each."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from fnmatch import fnmatchcase
from typing import Generic, TypeVar

from msgspec.structs import replace

from dubito.core.backend import GENERIC, Backend
from dubito.core.errors import ApiError, Unavailable
from dubito.upstream.habits import CloneTest, ModelHabits
from dubito.upstream.transport import (
    Call,
    Headers,
    Transport,
    end_to_end,
    header,
    read_all,
    without_credential,
)
from dubito.wire.api import Request
from dubito.wire.objects import TEXT, MalformedJson, Members, each_members, members, read

LITELLM = "litellm:"
"""The URL of the upstream that reaches providers through the litellm library."""

_PAUSE_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 60.0
# Signatures are in a reply's outer fields, which come before or after its long ones.
_OUTER_BYTES = 1024
KNOWN_SECONDS = 600
_FAILURES_IN_A_ROW = 3
GUESSED_SECONDS = 60
HABIT_SECONDS = 24 * 3600
_NOTHING: frozenset[str] = frozenset()
# No server's support for logprobs, `n` or seeds turns on whether a request has these.
_EVERYDAY_FIELDS = frozenset(
    (
        *("stream", "stream_options", "user", "safety_identifier", "prompt_cache_key", "metadata", "store"),
        *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "max_output_tokens"),
    )
)
V = TypeVar("V")
_CAPACITY = 10_000
# Prompt logprobs have crashed servers. With a vocabulary of 150,000, those of this many tokens take 1.2 GB.
MAX_TOKENS = 2048
MAX_CALLS = 2
_WAITING_PER_CALL = 8
_LISTING_SECONDS = 10


class TTLCache(Generic[V]):
    """A small table whose entries expire, as servers get upgraded. The oldest make room for new ones."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: dict[int, tuple[float, V]] = {}

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(hash(key)) if self._entries else None
        return entry[1] if entry and entry[0] > self._clock() else None

    def put(self, key: Hashable, value: V, seconds: float) -> None:
        self.forget(key)
        if len(self._entries) >= _CAPACITY:
            del self._entries[next(iter(self._entries))]
        self._entries[hash(key)] = self._clock() + seconds, value  # The hash, as a key can be of any size.

    def forget(self, key: Hashable) -> None:
        self._entries.pop(hash(key), None)


class UnsupportedFields:
    """The request fields that an upstream has refused, so that one failed call is the whole price.

    A field is learned only when a call succeeds without it. That holds for everyone only if the server named
    the field and did not blame the key. Otherwise it holds for that caller alone, so that nobody's odd
    request or restricted key can switch scoring off for others.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._refused: TTLCache[frozenset[str]] = TTLCache(clock)
        self._failures: TTLCache[int] = TTLCache(clock)

    def refused(self, shape: Hashable, caller: str) -> frozenset[str]:
        return (self._refused.get((shape, None)) or _NOTHING) | (
            self._refused.get((shape, caller)) or _NOTHING
        )

    def learn(self, shape: Hashable, caller: str | None, field: str, seconds: float = KNOWN_SECONDS) -> None:
        known = self._refused.get((shape, caller)) or _NOTHING
        self._refused.put((shape, caller), known | {field}, seconds)

    def record_failure(self, shape: Hashable, caller: str, field: str) -> None:
        """Note a bare 500 that leaving the field out cured. One may be chance; several in a row are not."""
        failures = (self._failures.get((shape, caller)) or 0) + 1
        self._failures.put((shape, caller), failures, KNOWN_SECONDS)
        if failures >= _FAILURES_IN_A_ROW:
            self.learn(shape, caller, field, GUESSED_SECONDS)

    def record_success(self, shape: Hashable, caller: str) -> None:
        self._failures.forget((shape, caller))


class Independence:
    """For each model, whether the choices of one call are independent samples."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._tests: TTLCache[CloneTest] = TTLCache(clock)
        self._verdicts: TTLCache[bool] = TTLCache(clock)

    def clones(self, model: str) -> bool:
        return self._verdicts.get(model) is False

    def record_different(self, model: str) -> None:
        """Note a call whose choices differed, which clones never do."""
        self._tests.forget(model)
        self._verdicts.put(model, True, KNOWN_SECONDS)

    def record_identical(self, model: str, shows_doubt: bool) -> bool:
        """Note a call whose choices were identical, and say whether to check them by single calls."""
        if self._verdicts.get(model):
            return False
        test = self._tests.get(model) or CloneTest()
        self._tests.put(model, replace(test, unchecked=test.unchecked + 1), HABIT_SECONDS)
        return test.is_due(shows_doubt)

    def record_check(self, model: str, differed: bool) -> None:
        """Note whether the single calls differed. A test outlives its verdict, so one strike renews it."""
        if self._verdicts.get(model):
            return
        test = (self._tests.get(model) or CloneTest()).after_check(differed)
        self._tests.put(model, test, HABIT_SECONDS)
        if differed and test.finds_clones:
            self._verdicts.put(model, False, KNOWN_SECONDS)


class Throttle:
    """Bounds the length and the number of one upstream's calls that read given text."""

    def __init__(self, max_tokens: int = MAX_TOKENS, max_calls: int = MAX_CALLS) -> None:
        self._max_tokens = max_tokens
        self._turns = asyncio.Semaphore(max_calls)
        self._places = max_calls * (1 + _WAITING_PER_CALL)

    @property
    def is_full(self) -> bool:
        return self._turns.locked()

    @contextlib.asynccontextmanager
    async def turn(self, tokens: int) -> AsyncIterator[None]:
        if tokens > self._max_tokens:
            message = f"prompt and text are over max_forced_tokens ({self._max_tokens:,})"
            raise Unavailable("too_long", message)
        if not self._places:  # A longer queue would hold every reply until its deadline.
            raise Unavailable("overloaded", "too many calls wait for max_forced_calls, so this one was shed")
        self._places -= 1
        try:
            async with self._turns:
                yield
        finally:
            self._places += 1


class Upstream:
    """A server that generates answers: how to reach it, and what its replies have shown of it."""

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
        self.unsupported = UnsupportedFields()
        self.habits: TTLCache[ModelHabits] = TTLCache()
        self.independence = Independence()
        self.throttle = throttle or Throttle()
        self.copy = copy
        self.probe_results: TTLCache[object] = TTLCache()
        """What white-box calls have shown of the server."""
        self._credential = credential
        self._backend = backend
        self._signatures = [(re.compile(b.signature), b) for b in candidates if b.signature]
        self._recognised: TTLCache[Backend] = TTLCache()
        self._is_fresh: TTLCache[bool] = TTLCache()
        self._paused: TTLCache[bool] = TTLCache()

    def headers_for(self, client_headers: Headers) -> Headers:
        """Return a client's headers as this upstream gets them: with its own credential, if it has one."""
        headers = end_to_end(client_headers)
        if not self._credential:
            return headers
        scheme, _, key = self._credential[1].partition(b" ")
        # In Anthropic's protocol, Anthropic reads the key from another header than vLLM does.
        second = (
            [(b"x-api-key", key)] if scheme == b"Bearer" and header(headers, b"anthropic-version") else []
        )
        return [*without_credential(headers), self._credential, *second]

    def backend_of(self, model: str) -> Backend:
        return self._backend or self._recognised.get(model) or GENERIC

    def has_seen(self, model: str) -> bool:
        """Whether `backend_of` rests on anything."""
        return bool(self._backend or self._recognised.get(model))

    def recognise(self, model: str, headers: Headers, body: bytes, is_whole: bool = True) -> None:
        """Tell the kind of server from a reply. A gateway can have another behind each model."""
        if self._backend or self._is_fresh.get(model) or self._is_fresh.get((model, is_whole)):
            return
        seen = b"\n".join([*map(b": ".join, headers), body[:_OUTER_BYTES], body[-_OUTER_BYTES:]])
        if found := next(
            (backend for signature, backend in self._signatures if signature.search(seen)), None
        ):
            self._is_fresh.put(model, True, KNOWN_SECONDS)
            # It holds until a reply says otherwise, so that it never lapses in the middle of a request.
            self._recognised.put(model, found, math.inf)
            return
        self._is_fresh.put((model, is_whole), True, 1)
        if is_whole or not self._recognised.get(model):  # A stream's first event may lack the signature.
            self._recognised.put(model, GENERIC, 1)

    def pause_samples(self, model: str, caller: str, headers: Headers) -> None:
        """Pause extra calls after a 429, so that what is left of a rate limit goes to clients' calls."""
        try:
            seconds = min(_MAX_PAUSE_SECONDS, float(header(headers, b"retry-after")))
        except ValueError:
            seconds = _PAUSE_SECONDS
        self._paused.put(self._rate_limit_key(model, caller), True, seconds)

    def are_samples_paused(self, model: str, caller: str) -> bool:
        return bool(self._paused.get(self._rate_limit_key(model, caller)))

    def _rate_limit_key(self, model: str, caller: str) -> tuple[str, str]:
        return model, "" if self._credential else caller


def matches(patterns: Sequence[str], model: str) -> bool:
    """Whether a model's name matches any of the glob patterns."""
    return any(fnmatchcase(model, pattern) for pattern in patterns)


def find(upstreams: Sequence[Upstream], model: str) -> Upstream | None:
    """Return the first upstream that serves a model, if any does."""
    return next((upstream for upstream in upstreams if matches(upstream.models, model)), None)


def choose(upstreams: Sequence[Upstream], model: str) -> Upstream:
    """Return the first upstream that serves a model, or raise a 404."""
    if upstream := find(upstreams, model):
        return upstream
    patterns = ", ".join(pattern for upstream in upstreams for pattern in upstream.models)
    message = f"No upstream serves the model {model[:200]!r}. Dubito is set up for: {patterns}."
    raise ApiError(404, "model_not_found", message, "model")


def shape_of(request: Request) -> Hashable:
    """Return the key under which refusals are kept. Servers refuse combinations, like logprobs with tools."""
    effort = request.body.get("reasoning_effort") or request.body.get("reasoning") or b""
    fields = frozenset(request.body) - _EVERYDAY_FIELDS
    return request.prompt.model, request.api.path, fields, bytes(effort), request.max_tokens == 1


async def list_models(upstreams: Sequence[Upstream], client_headers: Headers) -> list[Members]:
    """List each model from the upstream that its requests go to. An upstream that is down lists none."""
    lists = await asyncio.gather(*(models_of(upstream, client_headers) for upstream in upstreams))
    return [
        model
        for upstream, models in zip(upstreams, lists, strict=True)
        for name, model in models.items()
        if find(upstreams, name) is upstream
    ]


async def models_of(upstream: Upstream, client_headers: Headers) -> dict[str, Members]:
    """Return the models that one upstream lists, by name."""
    try:
        async with asyncio.timeout(_LISTING_SECONDS):
            call = Call("GET", "/v1/models", upstream.headers_for(client_headers), b"")
            listed = each_members(members(await read_all(await upstream.transport.send(call))).get("data"))
    except (ApiError, MalformedJson, TimeoutError):
        return {}
    return {name: model for model in listed if (name := read(model.get("id"), TEXT))}
