"""White-box calls, which all use the client's weights and cache."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec import Raw, Struct
from msgspec.json import Decoder

from dubito.core.errors import Skipped, Unavailable
from dubito.upstream.budget import FREE
from dubito.upstream.exchange import Exchange
from dubito.upstream.extra_calls import CallFailed, ExtraCalls
from dubito.upstream.upstream import GUESSED_SECONDS, KNOWN_SECONDS
from dubito.wire.api import Request, TokenCount, estimate_tokens, read_token_count
from dubito.wire.objects import NULL, Members, is_set, raw, read

T = TypeVar("T")

UNREADABLE = Skipped("unreadable", "the upstream's reply to a white-box call is not in the expected shape")
_CRASHED = Skipped("upstream_error", "a white-box call failed, so such calls are paused for a minute")
# What picks the weights, the cache and the provider, and what shapes the prompt. Nothing of decoding.
_KEPT = (
    *("model", "lora_path", "cache_salt", "extra_key", "user", "provider", "priority"),
    *("messages", "prompt", "tools", "documents", "chat_template", "chat_template_kwargs"),
    *("add_special_tokens", "mm_processor_kwargs", "reasoning_effort"),
)


class Billed(Struct, frozen=True, kw_only=True):
    """A reply that may say what its call cost."""

    usage: Raw = NULL


class ServerLacks(Unavailable):
    """Something that the server will lack until it is launched otherwise."""

    def __init__(self, message: str) -> None:
        super().__init__("unsupported", message)


class WhiteBoxCalls:
    """One request's white-box calls, throttled so that they cannot crash the server."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.extra = ExtraCalls(exchange.target, exchange.budget, b"probe")
        self._in_line = asyncio.Lock()

    async def post(self, route: str, body: object, shape: Decoder[T], most: TokenCount = FREE) -> T:
        """Make one call, with no retry, and decode its reply."""

        def decode(received: bytes) -> tuple[T, TokenCount]:
            if (found := read(received, shape)) is None:
                raise Unavailable.of(UNREADABLE)
            return found, (read_token_count(found.usage) if isinstance(found, Billed) else None) or most

        return await self.extra.post(route, body, most, decode)

    async def throttled(self, ability: str, tokens: int, work: Callable[[], Awaitable[T]]) -> T:
        """Do `work` in its turn. A request takes one place at a time, so it cannot crowd others out."""
        upstream, key = self.exchange.upstream, (ability, self.exchange.request.prompt.model)
        async with self._in_line, upstream.throttle.turn(tokens):
            if isinstance(why := upstream.probe_results.get(key), Skipped):
                raise Unavailable.of(why)
            try:
                return await work()
            except ServerLacks as error:
                upstream.probe_results.put(key, error.skipped, KNOWN_SECONDS)
                raise
            except CallFailed as error:
                if error.reply.status >= 500 or error.reply.status == 424:  # TGI's, for out of memory.
                    upstream.probe_results.put(key, _CRASHED, GUESSED_SECONDS)
                raise

    def tokens_of(self, request: Request, *texts: str) -> int:
        """Estimate a call's prompt, scaled down by what the client's own call really took."""
        measured, estimated = self.exchange.answer_tokens, self.exchange.request.prompt_tokens
        scale = min(1.0, measured.prompt / estimated) if measured and estimated else 1.0
        return round(scale * ((request.prompt_tokens or 0) + estimate_tokens(*texts)))


def bare_body(request: Request) -> Members:
    """Return what picks the weights and shapes the prompt of a request, with nothing of decoding."""
    body = {name: request.body[name] for name in _KEPT if name in request.body}
    return {**body, "tool_choice": raw("none")} if is_set(body.get("tools")) else body
