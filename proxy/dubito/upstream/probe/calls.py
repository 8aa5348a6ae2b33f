"""White-box calls. None is retried, and all share the client's weights and cache."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.json import Decoder

from dubito.core.errors import Skipped, Unavailable
from dubito.upstream.exchange import Exchange
from dubito.upstream.extra_calls import ExtraCalls, Failed
from dubito.upstream.lessons import LESSON_SECONDS, SUSPICION_SECONDS
from dubito.wire.api import Request, TokenCount, estimate_tokens, read_token_count
from dubito.wire.objects import OBJECT, Members, is_set, raw, read

T = TypeVar("T")

FREE = TokenCount(0, 0)
UNREADABLE = Skipped("unreadable", "the upstream's reply to a white-box call is not in the expected shape")
_CRASHED = Skipped("upstream_error", "a white-box call failed, so such calls are paused for a minute")
# What picks the weights, the cache and the provider, and what shapes the prompt. Nothing of decoding.
_KEPT = (
    *("model", "lora_path", "cache_salt", "extra_key", "user", "provider", "priority"),
    *("messages", "prompt", "tools", "documents", "chat_template", "chat_template_kwargs"),
    *("add_special_tokens", "mm_processor_kwargs", "reasoning_effort"),
)


class Lacking(Unavailable):
    """Something that the server will lack until it is launched otherwise."""

    def __init__(self, message: str) -> None:
        super().__init__("unsupported", message)


class Calls:
    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.extra = ExtraCalls(exchange, b"probe")
        self._in_line = asyncio.Lock()

    async def post(self, target: str, body: object, shape: Decoder[T], most: TokenCount = FREE) -> T:
        def understood(received: bytes) -> tuple[T, TokenCount]:
            if (found := read(received, shape)) is None:
                raise Unavailable(UNREADABLE.code, UNREADABLE.message)
            return found, read_token_count((read(received, OBJECT) or {}).get("usage")) or most

        return await self.extra.once(target, body, most, understood)

    async def throttled(self, ability: str, tokens: int, work: Callable[[], Awaitable[T]]) -> T:
        """A request takes one place in the upstream's queue at a time, so that it cannot crowd others out."""
        upstream, key = self.exchange.upstream, (ability, self.exchange.request.prompt.model)
        async with self._in_line, upstream.throttle.turn(tokens):
            if isinstance(why := upstream.findings.get(key), Skipped):
                raise Unavailable(why.code, why.message)
            try:
                return await work()
            except Lacking as error:
                upstream.findings.put(key, error.skipped, LESSON_SECONDS)
                raise
            except Failed as error:
                if error.refusal.status >= 500 or error.refusal.status == 424:  # TGI's, for out of memory.
                    upstream.findings.put(key, _CRASHED, SUSPICION_SECONDS)
                raise

    def tokens_of(self, request: Request, *texts: str) -> int:
        """Estimates are cautious, so they are scaled down by what the client's own call really took."""
        measured, estimated = self.exchange.answer_tokens, self.exchange.request.prompt_tokens
        scale = min(1.0, measured.prompt / estimated) if measured and estimated else 1.0
        return round(scale * ((request.prompt_tokens or 0) + estimate_tokens(*texts)))


def bare_body(request: Request) -> Members:
    body = {name: request.body[name] for name in _KEPT if name in request.body}
    return {**body, "tool_choice": raw("none")} if is_set(body.get("tools")) else body
