"""Dubito's own calls: paid for beforehand, counted, and retried after a passing fault."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from dubito.core.errors import ApiError, Unavailable
from dubito.upstream.budget import Budget
from dubito.upstream.errors import UpstreamError
from dubito.upstream.target import Target
from dubito.upstream.transport import Call, Reply, check_reply_size, for_extra_call, header, read_all
from dubito.wire.api import Api, Output, ReadOptions, Stream, TokenCount, tokens_of, work_in
from dubito.wire.objects import FLAG, MalformedJson, Members, encode, members, read
from dubito.wire.sse import DONE, EventParser
from dubito.workers.offload import offload

T = TypeVar("T")

_ATTEMPTS_PER_CALL = 3
# Shared by a request's calls, so that an outage is not met with many times the usual load.
_RETRIES_PER_REQUEST = 5
_RATE_LIMITED = ("rate_limited", "the upstream is rate limiting, so extra calls are paused")


class CallFailed(Unavailable):
    """An extra call that the upstream answered with an error."""

    def __init__(self, reply: UpstreamError) -> None:
        super().__init__("upstream_error", f"an extra call to the upstream failed with {reply.status}")
        self.reply = reply


class _TransientFailure(CallFailed):
    """A failure that another attempt may not meet."""


class ExtraCalls:
    """Dubito's own calls to one target, charged to one budget."""

    def __init__(self, target: Target, budget: Budget, purpose: bytes = b"sample") -> None:
        self._target = target
        self._budget = budget
        self._purpose = purpose
        self._retries = 0
        self.streams: list[Stream] = []
        """The replies that are being streamed."""

    async def generate(self, api: Api, body: Members, most: TokenCount) -> Output:
        """Get a model's output for at `most` these tokens, with retries, or raise `Unavailable`."""
        target = self._target if api is self._target.api else self._target.for_api(api)

        streamed: list[Stream] = []

        async def receive(reply: Reply) -> bytes:
            streamed.clear()
            if reply.status != 200 or b"event-stream" not in header(reply.headers, b"content-type"):
                return await read_all(reply)
            streamed.append(api.stream(api.read_request(body, target.model), ReadOptions()))
            return await self._follow(reply, streamed[0])

        def read_output(received: bytes) -> tuple[Output, TokenCount]:
            if streamed and streamed[0].is_complete:
                output = streamed[0].output()
            elif not streamed and api.answer_field in (reply := members(received)):
                output = api.read_reply(reply, ReadOptions())[1]
            else:
                raise _failure(200, received)
            samples = [replace(generation, model=target.model) for generation in output.generations]
            return Output(samples, output.tokens), tokens_of(output, most.prompt)

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_TransientFailure),
            stop=self._should_stop,
            wait=wait_random_exponential(0.2, min=0.1),
            reraise=True,
        )
        is_streamed = read(body.get("stream"), FLAG)
        return await retrying(
            self.post, target.route, body, most, read_output, receive if is_streamed else read_all
        )

    async def post(
        self,
        route: str,
        body: object,
        most: TokenCount,
        read: Callable[[bytes], tuple[T, TokenCount]],
        receive: Callable[[Reply], Awaitable[bytes]] = read_all,
    ) -> T:
        """Make one call to any route, with no retry. `read` gives what a reply says and what it cost."""
        target = self._target
        if target.upstream.are_samples_paused(target.model, target.caller.id):
            raise Unavailable(*_RATE_LIMITED)
        if target.upstream.transport.is_busy:
            raise Unavailable("overloaded", "too many extra calls are under way, so this one was shed")
        async with self._budget.spend(target, most) as bill:
            try:
                received = await self._send(route, body, receive)
                result, bill.tokens = await offload(work_in(received), lambda: read(received))
                return result
            except (ApiError, MalformedJson):
                raise _TransientFailure(UpstreamError.of(502, b"")) from None

    def _should_stop(self, state: RetryCallState) -> bool:
        if state.attempt_number >= _ATTEMPTS_PER_CALL or self._retries >= _RETRIES_PER_REQUEST:
            return True
        self._retries += 1
        return False

    async def _follow(self, reply: Reply, stream: Stream) -> bytes:
        """Feed a reply to `stream` as it comes. Return its last object, or the one that reports an error."""
        parser, size, last = EventParser(), 0, b""
        self.streams.append(stream)
        try:
            while part := await reply.read_some():
                check_reply_size(size := size + len(part))
                for event in (event for event in parser.feed(part) if not stream.has_failed):
                    if event.data and (not event.is_keep_alive or event.data.strip() == DONE):
                        stream.feed(event)
                        last = event.data if event.data.startswith(b"{") else last
        finally:
            reply.close()
            self.streams.remove(stream)
        return last

    async def _send(self, route: str, body: object, receive: Callable[[Reply], Awaitable[bytes]]) -> bytes:
        target, upstream = self._target, self._target.upstream
        headers = for_extra_call(target.headers, self._purpose)
        reply = await upstream.transport.send(Call("POST", route, headers, encode(body), is_extra=True))
        received = await receive(reply)
        if reply.status == 429:
            upstream.pause_samples(target.model, target.caller.id, reply.headers)
            raise Unavailable(*_RATE_LIMITED)
        if reply.status != 200:
            raise _failure(reply.status, received)
        if route == target.route or b'"choices"' in received:  # Other routes' replies bear no signature.
            upstream.recognise(target.model, reply.headers, received)
        return received


def _failure(status: int, received: bytes) -> CallFailed:
    error = UpstreamError.of(status, received)
    may_pass = status >= 500 or status in (200, 408, 409, 424)
    return _TransientFailure(error) if may_pass and not error.is_deliberate else CallFailed(error)
