"""Consult a model upstream. A consultation is one greedy sample, so it adapts to the server as samples do."""

from msgspec.structs import replace

from dubito.core.errors import ApiError, Unavailable
from dubito.core.report import Usage
from dubito.core.sources import Shots
from dubito.upstream.budget import Budget
from dubito.upstream.caller import Caller, target_beside, target_for
from dubito.upstream.exchange import Exchange
from dubito.upstream.sampler import UpstreamSampler
from dubito.upstream.upstream import find
from dubito.wire.api import Output
from dubito.wire.chat import CHAT
from dubito.wire.objects import encode, raw


class UpstreamAuxiliaryModel:
    def __init__(self, caller: Caller, model: str, budget: Budget, beside: Exchange | None = None) -> None:
        """`beside` is the client's own call. Azure needs its path's prefix and query, and vLLM its salt."""
        self._caller = caller
        self._model = model
        self._budget = budget
        self._target = beside.target if beside else "/v1" + CHAT.path
        is_same_server = beside and find(caller.upstreams, model) is beside.upstream
        salt = beside.request.body.get("cache_salt") if beside and is_same_server else None
        self._salt = {"cache_salt": salt} if salt else {}

    @property
    def usage(self) -> Usage:
        return self._budget.usage

    async def consult(
        self, instructions: str, data: object, shots: Shots = (), max_tokens: int | None = None
    ) -> str:
        shown = (zip(("user", "assistant"), shot, strict=True) for shot in shots)
        messages = [
            {"role": "system", "content": instructions},
            *({"role": role, "content": encode(said).decode()} for pair in shown for role, said in pair),
            {"role": "user", "content": encode(data).decode()},
        ]
        body = {"model": raw(self._model), "messages": raw(messages), **self._salt}
        request = CHAT.read_request(body, self._model)
        target = target_for(target_beside(self._target, CHAT.path), self._model)
        try:
            exchange = self._caller.exchange(request, self._budget, target)
        except ApiError:
            raise Unavailable("unsupported", "no upstream serves the model to consult") from None
        if max_tokens and not exchange.is_reasoning:
            exchange.request = replace(request, max_tokens=max_tokens)
        exchange.conclude(Output((), None))
        sampler = UpstreamSampler(exchange, temperature=0)
        await sampler.draw(1)
        return sampler.samples[0].text.rpartition("</think>")[2]
