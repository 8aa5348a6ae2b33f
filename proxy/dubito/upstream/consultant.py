"""Consult a model upstream. A consultation is one greedy sample, so it adapts to the server as samples do."""

from dubito.core.errors import ApiError, Unavailable
from dubito.core.report import Usage
from dubito.upstream.budget import Budget
from dubito.upstream.caller import Caller, target_beside, target_for
from dubito.upstream.sampler import UpstreamSampler
from dubito.wire.api import Output
from dubito.wire.chat import CHAT
from dubito.wire.objects import encode, raw


class UpstreamConsultant:
    def __init__(self, caller: Caller, model: str, budget: Budget, beside: str = "/v1" + CHAT.path) -> None:
        """`beside` is the path of the client's own call, whose prefix and query Azure needs."""
        self._caller = caller
        self._model = model
        self._budget = budget
        self._beside = beside

    @property
    def usage(self) -> Usage:
        return self._budget.usage

    async def consult(self, instructions: str, data: object) -> str:
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": encode(data).decode()},
        ]
        request = CHAT.read_request({"model": raw(self._model), "messages": raw(messages)}, self._model)
        target = target_for(target_beside(self._beside, CHAT.path), self._model)
        try:
            exchange = self._caller.exchange(request, self._budget, target)
        except ApiError:
            raise Unavailable("unsupported", "no upstream serves the model to consult") from None
        exchange.conclude(Output((), None))
        sampler = UpstreamSampler(exchange, temperature=0)
        await sampler.draw(1)
        return sampler.samples[0].text.rpartition("</think>")[2]
