"""The served model as a white box, for one request."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import TypeVar, cast

from msgspec.json import Decoder

from dubito.core.backend import GENERIC
from dubito.core.errors import LATE, Skipped, Unavailable
from dubito.core.evidence import States
from dubito.core.generation import Generation, Message, Messages, Token
from dubito.core.judging import Vector
from dubito.core.sources import Draws
from dubito.upstream.exchange import TOP_LOGPROBS, Exchange
from dubito.upstream.probe.calls import WhiteBoxCalls, bare_body
from dubito.upstream.probe.servers import FORCING, sglang_last_state
from dubito.upstream.probe.weights import MAX_DIFFERENCE, Readings, difference, read_by_weights
from dubito.upstream.upstream import KNOWN_SECONDS
from dubito.wire.api import TokenCount
from dubito.wire.objects import raw
from dubito.wire.tokens import forced_tokens

T = TypeVar("T")

_DRAWS = Decoder(Draws)
# Models differ most where they are unsure, so the copy is tried on something that none could know.
_ODD_QUESTION = (Message("user", "Make up one odd sentence."),)
_ODD_ANSWER = "Seven velvet herons audited my uncle's lighthouse, then sold its shadow to Norway for plums."
_ODD_TOKENS = 24


class UpstreamProbe:
    """A `Probe` of the client's own upstream, by whatever that kind of server offers."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._results: dict[Hashable, object] = {}
        self._locks: defaultdict[Hashable, asyncio.Lock] = defaultdict(asyncio.Lock)

    @cached_property
    def _calls(self) -> WhiteBoxCalls:
        return WhiteBoxCalls(self._exchange)

    @property
    def is_white_box(self) -> bool:
        return bool(self._exchange.backend.white_box or self._exchange.upstream.copy)

    @property
    def can_force(self) -> bool:
        return self._exchange.backend.white_box in (*FORCING, "embedded")

    @property
    def is_busy(self) -> bool:
        return self._exchange.upstream.throttle.is_full

    def hides_reasoning(self, answers: Sequence[Generation]) -> bool:
        spent, shown = self._exchange.answer_tokens, sum(len(answer.text.encode()) + 1 for answer in answers)
        has_reasoned = any(part.reason == "reasoning" for answer in answers for part in answer.unchecked)
        return has_reasoned or self._exchange.is_reasoning or (spent is not None and spent.completion > shown)

    async def force(self, messages: Messages, text: str) -> tuple[Token, ...]:
        # Chat templates trim the end, and a server then fails to find the text in their output.
        return await self._once(self._force, messages, text.rstrip())

    async def first_token(self, messages: Messages) -> Token:
        return (await self._once(self._greedy, messages, 1)).trusted_tokens()[0]

    async def states(self, messages: Messages, text: str, layers: Sequence[int]) -> States:
        found = await self._once(self._read, messages, (text,), tuple(layers))
        return States(found.fingerprint, found.readings[0].entropies, found.readings[0].means)

    async def last_states(self, messages: Messages, texts: Sequence[str]) -> tuple[Vector, ...]:
        distinct = tuple(dict.fromkeys(texts))
        if await self._protocol() == "sglang" and not self._exchange.upstream.copy:
            states = [await self._once(self._sglang_state, messages, text) for text in distinct]
        else:
            states = [one.last for one in (await self._once(self._read, messages, distinct, ())).readings]
        return tuple(states[distinct.index(text)] for text in texts)

    async def draws(self, messages: Messages) -> Draws:
        return await self._once(self._draws, messages)

    async def _once(self, work: Callable[..., Awaitable[T]], *arguments: Hashable) -> T:
        key = (work.__name__, *arguments)
        async with self._locks[key]:
            if key not in self._results:
                self._results[key] = LATE  # It stays so if the call is cancelled.
                try:
                    self._results[key] = await work(*arguments)
                except Unavailable as error:
                    self._results[key] = error.skipped
        if isinstance(found := self._results[key], Skipped):
            raise Unavailable.of(found)
        return cast("T", found)

    async def _protocol(self) -> str | None:
        """Where the answer was given and no sample drawn, no reply has shown yet which server this is."""
        exchange = self._exchange
        if not exchange.is_recognised:
            await self._once(self._greedy, _ODD_QUESTION, 1)
        return exchange.backend.white_box

    async def _force(self, messages: Messages, text: str) -> tuple[Token, ...]:
        protocol, calls = await self._protocol(), self._calls
        if protocol == "embedded":
            return forced_tokens((await self._by_weights(messages, (text,), None)).readings[0].tokens, text)
        if protocol not in FORCING:
            raise Unavailable("unsupported", "the upstream returns no prompt logprobs")
        request = self._exchange.request.with_messages(messages)
        forcing = partial(FORCING[protocol], calls, request, text)
        return forced_tokens(await calls.throttled("forcing", calls.tokens_of(request, text), forcing), text)

    async def _greedy(self, messages: Messages, length: int) -> Generation:
        exchange, backend = self._exchange, self._exchange.backend
        if "logprobs" in exchange.refused_fields(exchange.sample_shape):
            raise Unavailable("unsupported", "the upstream returns no logprobs")
        request = exchange.request.with_messages(messages)
        body = bare_body(request) | request.api.logprob_fields({}, TOP_LOGPROBS, backend.logprobs_as_count)
        body |= {
            request.api.length_field(request.body, backend.length_field): raw(length),
            "temperature": raw(0),
        }
        if backend.stores_chats and backend is not GENERIC and request.api.takes_messages:
            body["store"] = raw(False)
        most = TokenCount(self._calls.tokens_of(request), length)
        output = await self._calls.extra.generate(request.api, body, most)
        return output.generations[0] if output.generations else Generation("")

    async def _read(self, messages: Messages, texts: tuple[str, ...], layers: tuple[int, ...]) -> Readings:
        if self._exchange.upstream.copy:
            await self._once(self._check_copy)
        elif await self._protocol() != "embedded":
            raise Unavailable(
                "unsupported", "it needs a local copy of the model: set the upstream's `weights`"
            )
        return await self._by_weights(messages, texts, layers)

    async def _by_weights(
        self, messages: Messages, texts: Sequence[str], layers: Sequence[int] | None
    ) -> Readings:
        calls, request = self._calls, self._exchange.request.with_messages(messages)
        reading = partial(read_by_weights, calls, request, texts, layers)
        return await calls.throttled("reading", calls.tokens_of(request, max(texts, key=len)), reading)

    async def _check_copy(self) -> None:
        """For each model name and adapter, since one server may have several behind it."""
        request, probe_results = self._exchange.request, self._exchange.upstream.probe_results
        key = ("copy", request.prompt.model, request.api.path, bytes(request.body.get("lora_path", b"")))
        if (gap := cast("float | None", probe_results.get(key))) is None:
            probe_results.put(key, gap := await self._gap_to_copy(), KNOWN_SECONDS)
        if gap > MAX_DIFFERENCE:
            how = f"their logprobs differ by {gap:.2f} a token" if gap < math.inf else "their tokens differ"
            raise Unavailable(
                "mismatch", f"the upstream's `weights` are not those of the served model: {how}"
            )

    async def _gap_to_copy(self) -> float:
        try:
            text, served = _ODD_ANSWER, await self.force(_ODD_QUESTION, _ODD_ANSWER)
        except Unavailable as error:
            if error.skipped.code != "unsupported":
                raise
            said = await self._greedy(_ODD_QUESTION, _ODD_TOKENS)
            text, served = said.text, said.trusted_tokens()
        copied = (await self._by_weights(_ODD_QUESTION, (text,), None)).readings[0].tokens
        gap = difference(served, forced_tokens(copied, text))
        return math.inf if gap is None else gap

    async def _sglang_state(self, messages: Messages, text: str) -> Vector:
        calls, request = self._calls, self._exchange.request.with_messages(messages)
        reading = partial(sglang_last_state, calls, request, text.rstrip())
        return await calls.throttled("states", calls.tokens_of(request, text), reading)

    async def _draws(self, messages: Messages) -> Draws:
        if await self._protocol() != "c-lora":
            raise Unavailable("not_requested", "the upstream is no adapter from dubito fit c-lora")
        body = bare_body(self._exchange.request.with_messages(messages))
        return await self._calls.post("/v1/draws", body, _DRAWS)
