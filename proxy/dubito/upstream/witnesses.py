"""Put a client's request to other models, each in a form that it accepts and with its own credential."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from dubito.core.errors import ApiError, Unavailable
from dubito.core.generation import Generation
from dubito.core.sources import Sampler
from dubito.policy.plan import Plan
from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.pool import PooledSampler, SampleCache, SamplePool
from dubito.upstream.target import Caller
from dubito.wire.api import Output, Request
from dubito.wire.chat import CHAT
from dubito.wire.objects import raw

# The salt of the caller's prompt cache on vLLM, and the providers that it allows on OpenRouter.
_OF_THE_CALLER = ("cache_salt", "provider")


class Witnesses:
    """The witnesses of one request. They share its budget, and each has a pool of its own."""

    def __init__(
        self,
        caller: Caller,
        request: Request,
        budget: Budget,
        kept: SampleCache | None = None,
        beside: Exchange | None = None,
        named: str = "",
    ) -> None:
        """`beside` is the client's own call, if an upstream serves its model.

        `named` is the model that the caller's credential came for, if that is not the request's.
        """
        self._named = named or request.prompt.model
        self._caller = caller
        self._request = request
        self._budget = budget
        self._kept = kept
        self._beside = beside
        self._pools: dict[str, SamplePool] = {}

    def samplers(self, plan: Plan) -> dict[str, Sampler]:
        """Return a sampler for each of a plan's witnesses. Nothing is done until it draws."""
        return {name: _WitnessSampler(self, name, plan) for name in plan.witnesses}

    def pool(self, witness: str, plan: Plan) -> SamplePool:
        """Return a witness's pool, or raise `Unavailable` if the request cannot be put to it."""
        if witness not in self._pools:
            # A chain of system prompts was fitted for the model that answers.
            self._pools[witness] = SamplePool(
                self._exchange(witness), replace(plan, prompts=None), self._kept
            )
        return self._pools[witness]

    def set_aside(self) -> None:
        """Keep the answers so far from all samplers that are yet to be made."""
        for pool in self._pools.values():
            pool.set_aside()

    def _exchange(self, witness: str) -> Exchange:
        asked, beside = self._request, self._beside
        asked.require_repeatable()
        caller = self._caller.as_seen_by(witness, self._named)
        is_beside = beside is not None and caller is self._caller
        try:
            # Azure needs the path's prefix and query.
            target = (
                beside.target.for_api(CHAT).for_model(witness)
                if beside and is_beside
                else caller.target(witness, CHAT)
            )
        except ApiError:
            raise Unavailable("unsupported", "no upstream serves it") from None
        body = {name: raw(value) for name, value in asked.api.as_plain_chat(asked).items()}
        body["model"] = raw(witness)
        if is_beside and beside and beside.upstream is target.upstream:
            body |= {name: asked.body[name] for name in _OF_THE_CALLER if name in asked.body}
        exchange = Exchange(target, CHAT.read_request(body, witness), self._budget, follows=beside)
        # The client's cap was meant for its own model, and would cut off one that thinks first.
        if (cap := asked.max_tokens or asked.default_cap) and not exchange.may_think:
            request = CHAT.read_request(body | {"max_tokens": raw(cap)}, witness)
            exchange = Exchange(target, request, self._budget, follows=beside)
        if beside is None:
            exchange.conclude(Output((), None))
        return exchange


class _WitnessSampler:
    """A `Sampler` of one witness's pool, which is opened at the first draw."""

    is_round_costly = False

    def __init__(self, witnesses: Witnesses, name: str, plan: Plan) -> None:
        self._pool = partial(witnesses.pool, name, plan)
        self._pooled: PooledSampler | None = None

    @property
    def samples(self) -> Sequence[Generation]:
        return self._pooled.samples if self._pooled else ()

    @property
    def under_way(self) -> Sequence[str]:
        return self._pooled.under_way if self._pooled else ()

    async def draw(self, count: int) -> None:
        self._pooled = self._pooled or self._pool().sampler()
        await self._pooled.draw(count)
