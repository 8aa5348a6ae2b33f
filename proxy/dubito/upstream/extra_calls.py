"""Dubito's own calls: paid for beforehand, counted, and retried after a passing fault."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from dubito.core.errors import ApiError, Unavailable
from dubito.upstream.exchange import Exchange
from dubito.upstream.headers import for_extra_call
from dubito.upstream.refusal import UpstreamError
from dubito.upstream.transport import Call, read_all
from dubito.wire.api import Api, Output, Reading, TokenCount, estimate_tokens, work_in
from dubito.wire.objects import MalformedJson, Members, encode, members
from dubito.workers.offload import offload

T = TypeVar("T")

_ATTEMPTS_PER_CALL = 3
# Shared by a request's calls, so that an outage is not met with many times the usual load.
_RETRIES_PER_REQUEST = 5
_RATE_LIMITED = ("rate_limited", "the upstream is rate limiting, so extra calls are paused")


class Failed(Unavailable):
    def __init__(self, refusal: UpstreamError) -> None:
        super().__init__("upstream_error", f"an extra call to the upstream failed with {refusal.status}")
        self.refusal = refusal


class _Passing(Failed):
    """A failure that another attempt may not meet."""


class ExtraCalls:
    def __init__(self, exchange: Exchange, purpose: bytes = b"sample") -> None:
        self._exchange = exchange
        self._purpose = purpose
        self._retries = 0

    async def call(self, api: Api, target: str, body: Members, most: TokenCount) -> Output:
        """`most` is what it may cost. Raises `Unavailable`, and `Failed` if the upstream is the cause."""

        def read(received: bytes) -> tuple[Output, TokenCount]:
            reply = members(received)
            if "choices" not in reply and "output" not in reply:
                raise _failure(200, received)
            output = api.read_reply(reply, Reading())[1]
            return output, cost_of(output, most.prompt)

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_Passing),
            stop=self._should_stop,
            wait=wait_random_exponential(0.2, min=0.1),
            reraise=True,
        )
        return await retrying(self.once, target, body, most, read)

    async def once(
        self, target: str, body: object, most: TokenCount, read: Callable[[bytes], tuple[T, TokenCount]]
    ) -> T:
        """`read` gives what a reply says and what it cost."""
        exchange = self._exchange
        if exchange.upstream.are_samples_paused(exchange.request.prompt.model, exchange.caller):
            raise Unavailable(*_RATE_LIMITED)
        if exchange.upstream.transport.is_busy:
            raise Unavailable("overloaded", "too many extra calls are under way, so this one was shed")
        reserved, cost = most.prompt + most.completion, TokenCount(0, 0)
        await exchange.budget.reserve(reserved)
        exchange.budget.count_call()
        try:
            received = await self._send(target, body)
            result, cost = await offload(work_in(received), lambda: read(received))
            return result
        except (ApiError, MalformedJson):
            raise _Passing(UpstreamError.of(502, b"")) from None
        except asyncio.CancelledError:
            cost = TokenCount(most.prompt, 0)  # The upstream has read the prompt, and bills it.
            raise
        finally:
            exchange.budget.settle(reserved, cost)

    def _should_stop(self, state: RetryCallState) -> bool:
        if state.attempt_number >= _ATTEMPTS_PER_CALL or self._retries >= _RETRIES_PER_REQUEST:
            return True
        self._retries += 1
        return False

    async def _send(self, target: str, body: object) -> bytes:
        exchange, model = self._exchange, self._exchange.request.prompt.model
        headers = for_extra_call(exchange.headers, self._purpose)
        reply = await exchange.upstream.transport.send(
            Call("POST", target, headers, encode(body), is_extra=True)
        )
        received = await read_all(reply)
        if reply.status == 429:
            exchange.upstream.pause_samples(model, exchange.caller, reply.headers)
            raise Unavailable(*_RATE_LIMITED)
        if reply.status != 200:
            raise _failure(reply.status, received)
        if b'"choices"' in received:  # Other routes' replies bear no signature.
            exchange.upstream.recognise(model, reply.headers, received)
        return received


def _failure(status: int, received: bytes) -> Failed:
    refusal = UpstreamError.of(status, received)
    may_pass = status >= 500 or status in (200, 408, 409, 424)
    return _Passing(refusal) if may_pass and not refusal.is_deliberate else Failed(refusal)


def cost_of(output: Output, estimated_prompt: int) -> TokenCount:
    if output.tokens is None:
        return TokenCount(estimated_prompt, estimate_tokens(*(g.text for g in output.generations)))
    # llama.cpp's usage counts only the first choice.
    listed = sum(len(g.tokens) for g in output.generations if isinstance(g.tokens, tuple))
    return TokenCount(output.tokens.prompt, max(output.tokens.completion, listed))
