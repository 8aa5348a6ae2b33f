"""The client's own call. Dubito adds a request for logprobs, and takes it back if that is refused."""

import asyncio
import contextlib

from msgspec import Struct

from dubito.upstream.exchange import Exchange
from dubito.upstream.refusal import UpstreamError
from dubito.upstream.transport import Call, Reply, header, read_all
from dubito.wire.api import Reading
from dubito.wire.objects import MalformedJson, Members, encode, is_set, members
from dubito.wire.sse import EventParser

# TGI's default cap, and enough for entropy: the tail beyond five adds little.
TOP_LOGPROBS = 5
# A refusal comes at once. A stream that is merely slow must not have its headers held for long.
_FIRST_EVENT_SECONDS = 2.0


class Attempt(Struct, frozen=True):
    reply: Reply
    """Still open if it is a stream."""
    is_stream: bool
    received: bytes
    """The whole body, or what has been read of a stream."""
    body: Members | None
    """The JSON object in a whole body, or in a stream's first event if that may be an error."""

    @property
    def has_failed(self) -> bool:
        return self.reply.status != 200 or (self.body is not None and is_set(self.body.get("error")))


async def call_primary(exchange: Exchange) -> tuple[Attempt, Reading]:
    request, upstream = exchange.request, exchange.upstream
    additions = _additions(exchange)
    attempt = await _attempt(exchange, {**request.body, **additions}, bool(additions))
    if additions and attempt.has_failed:
        refusal = UpstreamError.of(attempt.reply.status, attempt.received)
        # After a crash the work may be half done, so a request with side effects is not sent again.
        if refusal.is_deliberate or (refusal.is_unexplained_crash and not request.side_effect):
            attempt.reply.close()
            exchange.budget.count_call()
            attempt, additions = await _attempt(exchange, request.body, False), {}
            if not attempt.has_failed:
                _learn(exchange, refusal)
    elif additions:
        upstream.lessons.acquit(exchange.shape, exchange.caller)

    if attempt.reply.status == 429:
        upstream.pause_samples(request.prompt.model, exchange.caller, attempt.reply.headers)
    if not attempt.has_failed:
        upstream.recognise(request.prompt.model, attempt.reply.headers, attempt.received)
        exchange.accepted.set()
    return attempt, Reading(request.is_filtered, bool(additions), exchange.backend.null_logprobs)


def _additions(exchange: Exchange) -> Members:
    request, backend = exchange.request, exchange.backend
    is_tool_stream = request.stream and is_set(request.body.get("tools"))
    if (
        request.api.asks_for_logprobs(request.body)
        or "logprobs" in exchange.refused_fields(exchange.shape)
        or (is_tool_stream and backend.refuses_logprobs_in_tool_streams)
        or is_set(
            request.body.get("background")
        )  # Its answer is fetched later, where nobody would hide them.
    ):
        return {}
    return request.api.logprob_fields(request.body, TOP_LOGPROBS, backend.logprobs_as_count)


def _learn(exchange: Exchange, refusal: UpstreamError) -> None:
    lessons = exchange.upstream.lessons
    if refusal.is_deliberate:
        lessons.learn(
            exchange.shape, None if refusal.holds_for_everyone("logprobs") else exchange.caller, "logprobs"
        )
    else:
        lessons.suspect(exchange.shape, exchange.caller, "logprobs")


async def _attempt(exchange: Exchange, body: Members, may_be_refused: bool) -> Attempt:
    reply = await exchange.upstream.transport.send(
        Call("POST", exchange.target, exchange.headers, encode(body))
    )
    content_type = header(reply.headers, b"content-type").lower()
    is_stream = b"event-stream" in content_type or (exchange.request.stream and b"json" not in content_type)
    if reply.status != 200 or not is_stream:
        received = await read_all(reply)
        return Attempt(reply, False, received, _object_in(received))
    if not may_be_refused:
        return Attempt(reply, True, b"", None)
    try:
        return await _with_first_event(reply)
    except BaseException:
        reply.close()
        raise


async def _with_first_event(reply: Reply) -> Attempt:
    """TGI and OpenRouter refuse inside a 200 stream. Look while there is still time to try again."""
    parser, parts = EventParser(), []
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_EVENT_SECONDS):
            while part := await reply.read_some():
                parts.append(part)
                for event in parser.feed(part):
                    if event.data is not None:
                        error = _object_in(event.data) if b'"error"' in event.data else None
                        return Attempt(reply, True, b"".join(parts), error)
    return Attempt(reply, True, b"".join(parts), None)


def _object_in(data: bytes) -> Members | None:
    try:
        return members(data)
    except MalformedJson:
        return None
