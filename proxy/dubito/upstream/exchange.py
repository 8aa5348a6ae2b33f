"""One client request on its way to one upstream: what its primary call and its samples share."""

import asyncio
import re
from collections.abc import Hashable, Sequence

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from dubito.core.backend import Backend
from dubito.core.generation import Generation
from dubito.upstream.budget import Budget
from dubito.upstream.lessons import shape_of
from dubito.upstream.transport import Headers
from dubito.upstream.upstream import Upstream
from dubito.wire.api import Output, Request, TokenCount
from dubito.wire.objects import NUMBER, TEXT, is_set, read
from dubito.wire.tokens import PROCESSED


class _Reasoning(Struct):
    effort: str | None = None


_REASONING = Decoder(_Reasoning)


class Exchange:
    def __init__(
        self, upstream: Upstream, request: Request, target: str, headers: Headers, caller: str, budget: Budget
    ) -> None:
        self.upstream = upstream
        self.request = request
        self.target = target
        self.headers = headers
        self.caller = caller
        self.sample_shape = shape_of(request)
        self.shape = (self.sample_shape, "streamed") if request.stream else self.sample_shape
        self.accepted = asyncio.Event()
        """Set once the upstream has taken the client's own request, which shows that request to be sound."""
        self.answered = asyncio.Event()
        self.answer_tokens: TokenCount | None = None
        self.budget = budget

    @property
    def backend(self) -> Backend:
        return self.upstream.backend_of(self.request.prompt.model)

    @property
    def is_recognised(self) -> bool:
        """Whether a reply has shown, or could have, what `backend` is."""
        return self.answer_tokens is not None or self.upstream.has_seen(self.request.prompt.model)

    @property
    def is_reasoning(self) -> bool:
        body = self.request.body
        reasoning = read(body.get("reasoning"), _REASONING) or _Reasoning()
        if effort := read(body.get("reasoning_effort"), TEXT) or reasoning.effort:
            return effort != "none"
        pattern = self.backend.reasoning_models
        return pattern is not None and re.search(pattern, self.request.prompt.model) is not None

    def refused_fields(self, shape: Hashable) -> frozenset[str]:
        """What not to add to a call of this shape, as far as is known or was learned."""
        backend, request = self.backend, self.request
        refused = backend.refuses | request.api.lacks | self.upstream.lessons.refused(shape, self.caller)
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
