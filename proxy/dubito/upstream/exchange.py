"""A request on its way to a target, and its primary call: the one whose answer the client gets."""

import asyncio
import contextlib
import math
from collections.abc import Hashable, Sequence

from msgspec import Struct
from msgspec.structs import astuple, replace

from dubito.core.backend import GENERIC, Backend
from dubito.core.generation import NO_LOGPROBS, Generation, Messages
from dubito.text.final_answer import final_answer
from dubito.upstream.budget import Budget, LengthCaps, room_for
from dubito.upstream.errors import UpstreamError
from dubito.upstream.habits import ModelHabits, counted_prompt, length_of, shows_thinking
from dubito.upstream.target import Caller, Target
from dubito.upstream.transport import Call, Reply, header, read_all
from dubito.upstream.upstream import HABIT_SECONDS, shape_of
from dubito.wire.api import Output, ReadOptions, Request, TokenCount, work_in
from dubito.wire.errors import has_error
from dubito.wire.objects import NUMBER, Members, encode, is_set, object_in, read
from dubito.wire.sse import FIELDS, EventParser
from dubito.wire.tokens import PROCESSED
from dubito.workers.offload import INLINE_CHARACTERS, offload

# TGI's default cap, and enough for entropy: the tail beyond five adds little.
TOP_LOGPROBS = 5
# A refusal comes at once. A stream that is merely slow must not have its headers held for long.
_FIRST_EVENT_SECONDS = 2.0
# One model may think or not, and at any length, as these say.
_THINKING_SWITCHES = ("thinking", "enable_thinking", "chat_template_kwargs")
_PENALTIES = {"frequency_penalty": 0, "presence_penalty": 0, "repetition_penalty": 1}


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
        self.answer_length: int | None = None
        """The tokens that one answer to the client's own call took, reasoning included."""
        self.answer_size = 0
        """The characters of its final answer."""
        self._has_thought: bool | None = None
        self._counted_prompt = counted_prompt(request, answer_tokens)
        switches = (bytes(request.body.get(name, b"")) for name in _THINKING_SWITCHES)
        self._habits_key = (target.model, request.reasoning_effort, *switches)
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
        other = Exchange(target, request, self.budget, answer_tokens=self.answer_tokens)
        other.answer_length = self.answer_length
        return other

    def continued(self, said: str, told: str) -> "Exchange":
        """Return this request after two more turns, the model's and the user's, on the same budget."""
        target = self.target.for_model(self.target.model)
        other = Exchange(target, self.request.api.continued(self.request, said, told), self.budget)
        other.answer_length = self.answer_length
        return other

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
    def habits(self) -> ModelHabits:
        return self.upstream.habits.get(self._habits_key) or ModelHabits()

    @property
    def may_think(self) -> bool:
        """Whether the request or the model's earlier replies say that it thinks before it answers."""
        return self.habits.thinking > 0 or self.target.reasons_on(self.request)

    @property
    def is_reasoning(self) -> bool:
        """Whether the answer follows from reasoning. The model's habit decides if the reply cannot tell."""
        if self._has_thought is None:
            return self.may_think
        return self._has_thought or self.target.reasons_on(self.request)

    @property
    def cap(self) -> int | None:
        """The length cap under which the client's own call runs."""
        request = self.request
        return request.max_tokens or (None if self.habits.passes_default_cap else request.default_cap)

    @property
    def prompt_tokens(self) -> int | None:
        """The upstream's count of the prompt, or else an estimate. None if part of it is stored upstream."""
        if self._counted_prompt or (estimated := self.request.prompt_tokens) is None:
            return self._counted_prompt
        # Until the answer is in, a count may yet come, so the cautious estimate stands.
        return math.ceil(estimated * self.habits.prompt_scale) if self.answered.is_set() else estimated

    def room(self, cut_at: int = 0) -> LengthCaps:
        """Return the room that another answer needs. `cut_at` is a length that has proved too little."""
        room = room_for(self.cap, self.may_think, self.answer_length, self.habits.length, cut_at)
        return LengthCaps(*(max(length, self.request.least_cap) for length in astuple(room)))

    def refused_fields(self, shape: Hashable) -> frozenset[str]:
        """Return the fields not to add to a call of this shape, as far as is known or was learned."""
        backend, request = self.backend, self.request
        refused = backend.refuses | request.api.lacks
        refused |= self.upstream.unsupported.refused(shape, self.target.caller.id)
        if backend.reasoning_models and self.target.reasons_on(request):
            refused |= {"logprobs", "temperature"}
        if self.upstream.independence.clones(self.target.model):
            refused |= {"n"}
        # With `echo` they would cover the prompt too, which can exhaust a server's memory.
        if is_set(request.body.get("echo")):
            refused |= {"logprobs"}
        return refused

    def learn_from(self, output: Output, finals: Sequence[Generation]) -> None:
        """Remember what a reply to this request shows of the model. `finals` are its final answers."""
        self._counted_prompt = counted_prompt(self.request, output.tokens) or self._counted_prompt
        if finals:
            habits = self.habits.after(self.request, output, finals)
            self.upstream.habits.put(self._habits_key, habits, HABIT_SECONDS)

    def conclude(self, output: Output) -> Sequence[Generation]:
        """Take note that the answer is in, and return it without logprobs that would mislead."""
        self.answer_tokens = output.tokens
        finals = [final_answer(replace(one, tokens=NO_LOGPROBS)) for one in output.generations]
        has_thought = shows_thinking(self.request, output, finals)
        self._has_thought = has_thought if has_thought or output.tokens else None
        self.answer_size = max((final.size for final in finals), default=0)
        if output.envelope:  # An answer that a caller gave says nothing of the model.
            self.learn_from(output, finals)
            if self.request.stream and self.backend is GENERIC:
                self.upstream.recognise(self.target.model, (), encode(output.envelope))
        self.answer_length = length_of(output, self.is_reasoning)
        self.accepted.set()
        self.answered.set()
        return self.trusted(output)

    def trusted(self, output: Output) -> Sequence[Generation]:
        """Return the answers of the client's own call, without logprobs that would mislead."""
        if self._has_processed_logprobs():
            return [replace(generation, tokens=PROCESSED) for generation in output.generations]
        return output.generations

    def _has_processed_logprobs(self) -> bool:
        """Whether the client's sampling settings make this server's logprobs look surer than the model is."""
        backend, request = self.backend, self.request
        penalties = {name: read(request.body.get(name), NUMBER) for name in _PENALTIES}
        is_constrained = request.is_filtered or request.prompt.wants_json or bool(request.prompt.labels)
        # TGI turns even a presence penalty of 0 into a strong repetition penalty.
        if backend.filters_logprobs and (is_constrained or penalties["presence_penalty"] is not None):
            return True
        if not backend.processes_logprobs:
            return False
        if any(value not in (None, _PENALTIES[name]) for name, value in penalties.items()):
            return True
        if (temperature := request.prompt.temperature) is None:
            return backend.inherits_temperature and request.api.takes_messages
        return 0 < temperature < 1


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
        return self.reply.status != 200 or (self.body is not None and has_error(self.body))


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
        upstream.recognise(
            request.prompt.model, primary.reply.headers, primary.received, not primary.is_stream
        )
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
        # SDKs that asked for a stream read it as one, whatever its content type.
        is_stream = reply.status == 200 and exchange.request.stream and received.lstrip().startswith(FIELDS)
        is_long = work_in(received) >= INLINE_CHARACTERS  # A short reply waits for no turn.
        whole = (
            await offload(work_in(received), lambda: object_in(received)) if is_long else object_in(received)
        )
        return PrimaryReply(reply, is_stream, received, whole)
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
