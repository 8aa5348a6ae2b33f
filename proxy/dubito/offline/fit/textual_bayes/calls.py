"""The chain's calls to the model. Each is kept in a journal, so a second run replays the first for free."""

from collections import Counter
from collections.abc import Awaitable, Callable

from msgspec import Struct

from dubito.core.backend import GENERIC
from dubito.core.errors import SetupError, Unavailable
from dubito.core.generation import Message, Messages
from dubito.offline.client import NO_BUDGET, ChatClient, RateLimited, ask, with_retries
from dubito.offline.journal import Journal
from dubito.offline.records import digest
from dubito.upstream.exchange import Exchange
from dubito.upstream.probe import UpstreamProbe
from dubito.wire.objects import raw

_TRIAL = (Message("user", "Say yes."),)
_NEEDS = "Textual Bayes needs an upstream that scores given text: vLLM, SGLang, TGI or local:MODEL"


class Unscorable(SetupError):
    """The upstream's tokens do not spell this text, though they may spell others."""


class JournaledCall(Struct, frozen=True, omit_defaults=True):
    """The result of one call: a text or a log probability."""

    key: str
    text: str = ""
    logprob: float = 0.0


class JournaledModel:
    """A model that writes and scores texts, and pays for no call twice."""

    def __init__(self, client: ChatClient, name: str, journal: Journal[JournaledCall]) -> None:
        self.spent = Counter[str]()
        self._client, self._name, self._journal = client, name, journal
        self._unfiltered: dict[str, object] = {"temperature": 1, "repetition_penalty": 1}

    async def require_scoring(self) -> None:
        """Comes first, and is never replayed: it also finds out how to sample from this server."""
        exchange = self._exchange(_TRIAL, max_tokens=1)
        if not exchange.is_recognised:
            await self._ask(exchange)
        if not UpstreamProbe(exchange).can_force:
            name = "none of them" if exchange.backend is GENERIC else exchange.backend.name
            raise SetupError(f"{_NEEDS}. This one is {name}")
        self._unfiltered |= exchange.backend.sample_fields
        await self._force(_TRIAL, "Yes")  # It may lack a launch flag.

    async def greedy(self, messages: Messages, length: int) -> str:
        return await self._written(messages, {"temperature": 0, "max_tokens": length})

    async def sample(self, messages: Messages, length: int, seed: int) -> str:
        """From the very distribution that `score` reads, whatever the model's own defaults narrow it to."""
        return await self._written(messages, {**self._unfiltered, "max_tokens": length, "seed": seed})

    async def score(self, messages: Messages, text: str) -> float:
        """The log probability that the reply begins with `text`."""

        async def call(key: str) -> JournaledCall:
            return JournaledCall(key, logprob=await self._force(messages, text))

        return (await self._once(call, messages, text)).logprob

    async def _written(self, messages: Messages, settings: dict[str, object]) -> str:
        async def call(key: str) -> JournaledCall:
            return JournaledCall(key, await self._ask(self._exchange(messages, **settings)))

        return (await self._once(call, messages, settings)).text

    async def _once(self, call: Callable[[str], Awaitable[JournaledCall]], *asked: object) -> JournaledCall:
        key = digest(self._name, *asked)
        if (found := self._journal.get(key)) is None:
            self._journal.add(found := await call(key))
        return found

    async def _ask(self, exchange: Exchange) -> str:
        answered = await ask(exchange)
        self.spent["calls"] += 1
        self._count(exchange)
        return answered.generation.text

    @with_retries
    async def _force(self, messages: Messages, text: str) -> float:
        exchange = self._exchange(messages)
        try:
            return sum(token.logprob for token in await UpstreamProbe(exchange).force(messages, text))
        except Unavailable as error:
            raise _failure(error) from None
        finally:
            self._count(exchange)

    def _exchange(self, messages: Messages, **settings: object) -> Exchange:
        body = {"messages": [{"role": one.role, "content": one.text} for one in messages], **settings}
        return self._client.exchange(
            self._name, {name: raw(value) for name, value in body.items()}, NO_BUDGET
        )

    def _count(self, exchange: Exchange) -> None:
        extra, own = exchange.budget.usage, exchange.answer_tokens
        self.spent["calls"] += extra.calls
        self.spent["prompt"] += extra.prompt_tokens + (own.prompt if own else 0)
        self.spent["completion"] += extra.completion_tokens + (own.completion if own else 0)


def _failure(error: Unavailable) -> SetupError:
    if error.skipped.code == "unsupported":
        return SetupError(f"{_NEEDS}. Here {error}")
    kind = {"rate_limited": RateLimited, "misaligned": Unscorable}.get(error.skipped.code, SetupError)
    return kind(f"A text could not be scored: {error}")
