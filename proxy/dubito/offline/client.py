"""The commands' chat client: calls to the upstream, with retries, by the code that the proxy uses."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec import Struct
from tenacity import RetryCallState, retry, retry_if_exception_type, wait_random_exponential

from dubito.core.errors import ApiError, SetupError
from dubito.core.generation import Generation
from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange, PrimaryReply, call_primary
from dubito.upstream.target import Caller
from dubito.upstream.upstream import list_models
from dubito.wire.chat import CHAT
from dubito.wire.objects import ANYTHING, TEXT, Members, each_members, raw, read
from dubito.wire.tokens import LogprobEntry, read_entries

T = TypeVar("T")

NO_BUDGET = 10**9
"""In tokens. The user says how much a command does, so nothing else may cut it short."""
_AT_ONCE = 4
_ABOUT_THE_REQUEST = (400, 413, 422)
_TRANSIENT = (200, 408, 409)
_SHOWN_CHARACTERS = 300


class RequestRejected(SetupError):
    """The upstream will not take this request, but may take others."""


class TransientError(SetupError):
    """A failure that a later attempt may not meet."""

    attempts = 5


class RateLimited(TransientError):
    """The upstream asks for a pause."""

    attempts = 10  # Limits are mostly by the minute, and this many waits outlast one.


def _is_hopeless(state: RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    return not isinstance(error, TransientError) or state.attempt_number >= error.attempts


with_retries = retry(
    retry=retry_if_exception_type(TransientError),
    stop=_is_hopeless,
    wait=wait_random_exponential(1, min=0.5, max=30),
    reraise=True,
)


class ChatReply(Struct, frozen=True):
    """One answer from the upstream."""

    generation: Generation
    logprobs: list[LogprobEntry]
    """As they were sent, or none if they are not to be trusted."""


class ChatClient(Struct, frozen=True):
    """Builds the commands' requests to the upstreams."""

    caller: Caller

    async def only_model(self) -> str:
        names = [
            read(model.get("id"), TEXT) or ""
            for model in await list_models(self.caller.upstreams, self.caller.headers)
        ]
        if not names:
            raise SetupError("The upstream is out of reach or lists no models. Check it, or give --model")
        if len(names) > 1:
            some = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
            raise SetupError(f"The upstream has {len(names)} models. Name one with --model: {some}")
        return names[0]

    def exchange(self, model: str, body: Members, max_extra_tokens: int = 0) -> Exchange:
        request = CHAT.read_request({**body, "model": raw(model)}, model)
        try:
            return Exchange.of(self.caller, request, Budget(max_extra_tokens))
        except ApiError as error:
            raise SetupError(error.message) from None


@with_retries
async def ask(exchange: Exchange) -> ChatReply:
    """Make the exchange's call, and retry it while the failure may pass."""
    try:
        attempt = await call_primary(exchange)
    except ApiError as error:
        raise TransientError(error.message) from None
    attempt.reply.close()
    if attempt.has_failed:
        raise _failure(attempt)
    body = attempt.body or {}
    output = CHAT.read_reply(body, attempt.options)[1]
    if not output.generations:
        raise SetupError("The reply is not a chat completion. Is the upstream's base URL right?")
    generation = exchange.conclude(output)[0]
    sent = read_entries(each_members(body["choices"])[0].get("logprobs"))
    return ChatReply(generation, sent if isinstance(generation.tokens, tuple) else [])


async def run_concurrently(
    work: Callable[[T], Awaitable[None]], items: Iterable[T], advance: Callable[[], None] = lambda: None
) -> None:
    """Do `work` on a few items at a time. After a failure, only the calls under way, paid for, go on."""
    waiting = iter(items)
    failures: list[Exception] = []

    async def worker() -> None:
        for item in waiting:
            if failures:
                return
            try:
                await work(item)
                advance()
            except (SetupError, OSError) as error:
                failures.append(error)

    async with asyncio.TaskGroup() as group:
        for _ in range(_AT_ONCE):
            group.create_task(worker())
    if failures:
        raise failures[0]


def _failure(attempt: PrimaryReply) -> SetupError:
    status = attempt.reply.status
    error = read((attempt.body or {}).get("error"), ANYTHING) or attempt.received.decode(errors="replace")
    said = " ".join(str(error.get("message", error) if isinstance(error, dict) else error).split())
    message = f"The upstream answered {status}: {said[:_SHOWN_CHARACTERS].rstrip('.')}."
    if status in _ABOUT_THE_REQUEST:
        return RequestRejected(message)
    if status == 429:
        return RateLimited(message)
    if status in _TRANSIENT or status >= 500:
        return TransientError(message)
    return SetupError(message + (" Set OPENAI_API_KEY to a key that it takes." if status == 401 else ""))
