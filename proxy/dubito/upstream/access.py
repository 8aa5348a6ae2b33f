"""The models that one request's scoring may call, each built when it is first needed."""

from functools import cached_property

from msgspec.structs import replace

from dubito.core.errors import ApiError, Unavailable
from dubito.core.report import Usage
from dubito.core.sources import Shots
from dubito.upstream.budget import FREE, Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.probe import UpstreamProbe
from dubito.upstream.sampler import UpstreamSampler
from dubito.upstream.target import Caller
from dubito.upstream.variants import UpstreamVariantSampler
from dubito.wire.api import Output
from dubito.wire.chat import CHAT
from dubito.wire.objects import encode, raw


class UpstreamAuxiliaryModel:
    """An `AuxiliaryModel` upstream. A call is one greedy sample, so it adapts to the server as they do."""

    def __init__(self, caller: Caller, model: str, budget: Budget, beside: Exchange | None = None) -> None:
        """`beside` is the client's own call. Azure needs its path's prefix and query, and vLLM its salt."""
        self._caller = caller
        self._model = model
        self._budget = budget
        self._beside = beside

    async def consult(
        self, instructions: str, data: object, shots: Shots = (), max_tokens: int | None = None
    ) -> str:
        shown = (zip(("user", "assistant"), shot, strict=True) for shot in shots)
        messages = [
            {"role": "system", "content": instructions},
            *({"role": role, "content": encode(said).decode()} for pair in shown for role, said in pair),
            {"role": "user", "content": encode(data).decode()},
        ]
        caller, model, beside = self._caller, self._model, self._beside
        try:
            target = beside.target.for_api(CHAT).for_model(model) if beside else caller.target(model, CHAT)
        except ApiError:
            raise Unavailable("unsupported", "no upstream serves the model to consult") from None
        body = {"model": raw(model), "messages": raw(messages)}
        if beside and beside.upstream is target.upstream and "cache_salt" in beside.request.body:
            body["cache_salt"] = beside.request.body["cache_salt"]
        request = CHAT.read_request(body, model)
        exchange = Exchange(target, request, self._budget)
        if max_tokens and not exchange.may_think:
            try:
                return await _reply(Exchange(target, replace(request, max_tokens=max_tokens), self._budget))
            except Unavailable as error:
                if error.skipped.code != "truncated":  # Otherwise it has just shown that it thinks.
                    raise
        return await _reply(exchange)


async def _reply(exchange: Exchange) -> str:
    exchange.conclude(Output((), None))
    sampler = UpstreamSampler(exchange, temperature=0)
    await sampler.draw(1)
    return sampler.samples[0].text


class UpstreamAccess:
    """A `ModelAccess` to the caller's upstreams."""

    def __init__(
        self,
        caller: Caller,
        budget: Budget,
        exchange: Exchange | None,
        named: str,
        auxiliary: str,
        clarifier: str,
    ) -> None:
        """`exchange` is the client's own call, if an upstream serves its model.

        The others are models, of which `named` is the one that the caller's credential came for.
        """
        self._caller = caller
        self._budget = budget
        self._exchange = exchange
        self._named = named
        self._auxiliary = auxiliary
        self._clarifier = clarifier

    @property
    def usage(self) -> Usage:
        """Even with no call, the cost is unknown if the model's price is."""
        usage, own = self._budget.usage, self._exchange
        return usage if usage.calls else replace(usage, cost=own and self._budget.cost(own.target, FREE))

    @cached_property
    def auxiliary(self) -> UpstreamAuxiliaryModel:
        return UpstreamAuxiliaryModel(self._caller, self._auxiliary, self._budget, self._exchange)

    @cached_property
    def clarifier(self) -> UpstreamAuxiliaryModel:
        return UpstreamAuxiliaryModel(self._caller, self._clarifier, self._budget, self._exchange)

    def reviewer(self, model: str) -> UpstreamAuxiliaryModel:
        caller = self._caller.as_seen_by(model, self._named)
        beside = self._exchange if caller is self._caller else None
        return UpstreamAuxiliaryModel(caller, model, self._budget, beside)

    @cached_property
    def probe(self) -> UpstreamProbe | None:
        return UpstreamProbe(self._exchange) if self._exchange else None

    @cached_property
    def variants(self) -> UpstreamVariantSampler | None:
        return UpstreamVariantSampler(self._exchange) if self._exchange else None
