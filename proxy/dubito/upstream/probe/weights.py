"""Readings by weights that Dubito holds: the embedded model's, or a local copy of the served model's."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct
from msgspec.json import Decoder

from dubito.core.errors import ApiError, Unavailable
from dubito.core.generation import Token
from dubito.core.judging import Vector
from dubito.upstream.probe.calls import Billed, WhiteBoxCalls
from dubito.upstream.transport import Call, Transport, read_all
from dubito.wire.api import Request, TokenCount, work_in
from dubito.wire.objects import Members, encode, read
from dubito.wire.tokens import LogprobEntry
from dubito.workers.offload import offload

# In nats a token. docs/results/methods.md gives the gaps that half precision and another model make.
MAX_DIFFERENCE = 0.15
_ROUTE = "/v1/readings"


class _TextReading(Struct, frozen=True):
    tokens: list[LogprobEntry]
    entropies: tuple[float, ...] = ()
    means: tuple[Vector, ...] = ()
    last: Vector = ()


class Readings(Billed, frozen=True):
    """What the weights made of each text."""

    fingerprint: str
    readings: list[_TextReading]


_READINGS = Decoder(Readings)


async def read_by_weights(
    calls: WhiteBoxCalls, request: Request, texts: Sequence[str], layers: Sequence[int] | None
) -> Readings:
    """Have the weights read each text as the answer. Without `layers`, only tokens come back."""
    shaping: Members = {
        name: request.body[name] for name in ("messages", "prompt", "cache_salt") if name in request.body
    }
    body = {"texts": texts, "layers": layers, **shaping}
    if (copy := calls.exchange.upstream.copy) is None:
        return await calls.post(_ROUTE, body, _READINGS, TokenCount(calls.tokens_of(request, *texts), 0))
    if request.body.keys() & {"tools", "documents", "chat_template", "chat_template_kwargs"}:
        raise Unavailable("unsupported", "the local weights cannot follow the request's tools or template")
    calls.exchange.budget.count_call()
    return await _read_by_copy(copy, encode(body))


def difference(served: Sequence[Token], copied: Sequence[Token]) -> float | None:
    """Return the mean gap between two models' logprobs for one text, or None if their tokens differ."""
    own = {(token.start, token.end): token.logprob for token in copied}
    gaps = [abs(token.logprob - own[span]) for token in served if (span := (token.start, token.end)) in own]
    return fmean(gaps) if 2 * len(gaps) > len(served) else None


async def _read_by_copy(copy: Transport, body: bytes) -> Readings:
    try:
        reply = await copy.send(Call("POST", _ROUTE, (), body, is_extra=True))
        received = await read_all(reply)
    except ApiError:
        raise Unavailable("upstream_error", "the process with the local weights is down") from None
    if found := await offload(work_in(received), lambda: read(received, _READINGS)):
        return found
    if reply.status == 400:
        raise Unavailable("unsupported", "the local weights read only text that fits their context")
    raise Unavailable("upstream_error", "the local weights failed: see Dubito's log")
