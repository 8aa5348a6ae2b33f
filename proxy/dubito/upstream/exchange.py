"""A request on its way to a target, and its primary call: the one whose answer the client gets."""

import asyncio
import contextlib
from collections.abc import Hashable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.backend import Backend
from dubito.core.generation import Generation, Messages
from dubito.upstream.budget import Budget
from dubito.upstream.errors import UpstreamError
from dubito.upstream.target import Caller, Target
from dubito.upstream.transport import Call, Reply, header, read_all
from dubito.upstream.upstream import shape_of
from dubito.wire.api import Output, ReadOptions, Request, TokenCount
from dubito.wire.objects import NUMBER, Members, encode, is_set, object_in, read
from dubito.wire.sse import EventParser
from dubito.wire.tokens import PROCESSED

# TGI's default cap, and enough for entropy: the tail beyond five adds little.
TOP_LOGPROBS = 5
# A refusal comes at once. A stream that is merely slow must not have its headers held for long.
_FIRST_EVENT_SECONDS = 2.0


class Exchange:
    """One request to one target: what its primary call and its samples share."""

    def __init__(
        self,
        target: Target,
        request: Request,
        budget: Budget,
        *,
        answer_tokens: TokenCount | None = None,
        follows: "Exchange | None" = None,
    ) -> None:
        """One that `follows` another makes no primary call, and waits for the other's."""
        self.target, self.upstream = target, target.upstream
        self.request = request
        self.budget = budget
        self.answer_tokens = answer_tokens
        self.sample_shape = shape_of(request)
        self.shape = (self.sample_shape, "streamed") if request.stream else self.sample_shape
        self.accepted: asyncio.Event = follows.accepted if follows else asyncio.Event()
        """Set once the upstream has taken the client's own request, which shows that request to be sound."""
        self.answered: asyncio.Event = follows.answered if follows else asyncio.Event()

    @classmethod
    def of(cls, caller: Caller, request: Request, budget: Budget, route: str | None = None) -> "Exchange":
        """Route a request by its model, or raise `ApiError` if no upstream serves that."""
        return cls(caller.target(request.prompt.model, request.api, route), request, budget)

    def for_model(self, model: str) -> "Exchange":
        """Return this request for another model, on the same budget."""
        target, request = self.target.for_model(model), self.request.for_model(model)
        return Exchange(target, request, self.budget, answer_tokens=self.answer_tokens)

    def with_messages(self, messages: Messages, max_tokens: int | None) -> "Exchange":
        """Return this request with other messages, to draw samples of on the same budget."""
        request = replace(self.request.with_messages(messages), max_tokens=max_tokens)
        return Exchange(self.target.for_api(request.api), request, self.budget, follows=self)

    @property
    def backend(self) -> Backend:
        return self.target.backend

    @property
    def is_recognised(self) -> bool:
        """Whether a reply has shown, or could have, what `backend` is."""
        return self.answer_tokens is not None or self.upstream.has_seen(self.target.model)

    @property
    def is_reasoning(self) -> bool:
        return self.target.reasons_on(self.request)

    def refused_fields(self, shape: Hashable) -> frozenset[str]:
        """Return the fields not to add to a call of this shape, as far as is known or was learned."""
        backend, request = self.backend, self.request
        refused = backend.refuses | request.api.lacks
        refused |= self.upstream.unsupported.refused(shape, self.target.caller.id)
        if backend.reasoning_models and self.is_reasoning:
            refused |= {"logprobs", "temperature"}
        # With `echo` they would cover the prompt too, which can exhaust a server's memory.
        if is_set(request.body.get("echo")):
            refused |= {"logprobs"}
        return refused

    def conclude(self, output: Output) -> Sequence[Generation]:
        """Take note that the answer is in, and return it without logprobs that would mislead."""
        self.answer_tokens = output.tokens
        self.accepted.set()
        self.answered.set()
        if self._has_processed_logprobs():
            return [replace(generation, tokens=PROCESSED) for generation in output.generations]
        return output.generations

    def _has_processed_logprobs(self) -> bool:
        """Whether the client's sampling settings make this server's logprobs look surer than the model is."""
        backend = self.backend
        if backend.filters_logprobs and self.request.is_filtered:
            return True
        return (
            backend.processes_logprobs and 0 < (read(self.request.body.get("temperature"), NUMBER) or 0) < 1
        )


class PrimaryReply(Struct, frozen=True):
    """The upstream's reply to the client's own call, as far as it has been read."""

    reply: Reply
    """Still open if it is a stream."""
    is_stream: bool
    received: bytes
    """The whole body, or what has been read of a stream."""
    body: Members | None
    """The JSON object in a whole body, or in a stream's first event if that may be an error."""
    options: ReadOptions = ReadOptions()

    @property
    def has_failed(self) -> bool:
        return self.reply.status != 200 or (self.body is not None and is_set(self.body.get("error")))


async def call_primary(exchange: Exchange) -> PrimaryReply:
    """Make the client's own call. It asks for logprobs too, and is sent again without if that is refused."""
    request, upstream, caller = exchange.request, exchange.upstream, exchange.target.caller.id
    additions = _additions(exchange)
    primary = await _send(exchange, {**request.body, **additions}, bool(additions))
    if additions and primary.has_failed:
        error = UpstreamError.of(primary.reply.status, primary.received)
        # After a crash the work may be half done, so a request with side effects is not sent again.
        if error.is_deliberate or (error.is_unexplained_crash and not request.side_effect):
            primary.reply.close()
            exchange.budget.count_call()
            primary, additions = await _send(exchange, request.body, False), {}
            if not primary.has_failed and error.is_deliberate:
                whose = None if error.holds_for_everyone("logprobs") else caller
                upstream.unsupported.learn(exchange.shape, whose, "logprobs")
            elif not primary.has_failed:
                upstream.unsupported.record_failure(exchange.shape, caller, "logprobs")
    elif additions:
        upstream.unsupported.record_success(exchange.shape, caller)

    if primary.reply.status == 429:
        upstream.pause_samples(request.prompt.model, caller, primary.reply.headers)
    if not primary.has_failed:
        upstream.recognise(request.prompt.model, primary.reply.headers, primary.received)
        exchange.accepted.set()
    options = ReadOptions(request.is_filtered, bool(additions), exchange.backend.null_logprobs)
    return replace(primary, options=options)


def _additions(exchange: Exchange) -> Members:
    request, backend = exchange.request, exchange.backend
    is_tool_stream = request.stream and is_set(request.body.get("tools"))
    if (
        request.api.asks_for_logprobs(request.body)
        or "logprobs" in exchange.refused_fields(exchange.shape)
        or (is_tool_stream and backend.refuses_logprobs_in_tool_streams)
        or is_set(request.body.get("background"))  # Fetched later, where nobody would hide them.
    ):
        return {}
    return request.api.logprob_fields(request.body, TOP_LOGPROBS, backend.logprobs_as_count)


async def _send(exchange: Exchange, body: Members, may_be_refused: bool) -> PrimaryReply:
    reply = await exchange.upstream.transport.send(
        Call("POST", exchange.target.route, exchange.target.headers, encode(body))
    )
    content_type = header(reply.headers, b"content-type").lower()
    is_stream = b"event-stream" in content_type or (exchange.request.stream and b"json" not in content_type)
    if reply.status != 200 or not is_stream:
        received = await read_all(reply)
        return PrimaryReply(reply, False, received, object_in(received))
    if not may_be_refused:
        return PrimaryReply(reply, True, b"", None)
    try:
        return await _with_first_event(reply)
    except BaseException:
        reply.close()
        raise


async def _with_first_event(reply: Reply) -> PrimaryReply:
    """TGI and OpenRouter refuse inside a 200 stream. Look while there is still time to try again."""
    parser, parts = EventParser(), []
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_EVENT_SECONDS):
            while part := await reply.read_some():
                parts.append(part)
                for event in parser.feed(part):
                    if event.data is not None:
                        error = object_in(event.data) if b'"error"' in event.data else None
                        return PrimaryReply(reply, True, b"".join(parts), error)
    return PrimaryReply(reply, True, b"".join(parts), None)
