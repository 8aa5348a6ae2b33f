"""How an answer reaches the client: held until it is decided on, streamed, or sent before it is scored."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace
from starlette.requests import ClientDisconnect

from dubito.core.errors import ApiError, Skipped
from dubito.core.report import Report
from dubito.policy.enforcement import Decision, ScoredReply, enforce, worst_versions
from dubito.server.client import JSON
from dubito.server.forward import unbuffered
from dubito.server.scored_request import ScoredRequest
from dubito.server.stream import StreamRelay, interrupted
from dubito.upstream.exchange import PrimaryReply
from dubito.upstream.transport import Headers, check_reply_size, for_rewritten_reply
from dubito.wire.api import Output, work_in
from dubito.wire.objects import Members, encode, has_repeated_keys, members, mended, raw
from dubito.wire.sse import KEEP_ALIVE
from dubito.workers.disconnect import unless_disconnected
from dubito.workers.failures import log_failure
from dubito.workers.offload import offload

NOT_SCORED: Headers = ((b"x-uncertainty-status", b"skipped"), (b"x-uncertainty-verdict", b"unscored"))
_UNREADABLE = Skipped("unreadable", "the upstream's reply is not in the shape of this API")
INCOMPLETE = Skipped("upstream_error", "the stream ended before the answer did")
_LEFT = Skipped("cancelled", "the client left before the answer was scored")
_UNREAD = "Part of the upstream's reply could not be read."
KEEP_ALIVE_SECONDS = 1.0


class Delivery(ABC):
    """One upstream reply on its way to the client. The flow calls each method once, in this order."""

    _abandoned = _LEFT

    def __init__(self, request: ScoredRequest, primary: PrimaryReply) -> None:
        self.request = request
        self._primary = primary
        self._client = request.context.client
        self._headers = for_rewritten_reply(primary.reply.headers)

    @abstractmethod
    async def read(self) -> Output | Skipped:
        """Read the answer, and send whatever may go out unscored."""

    async def score(self, output: Output | Skipped) -> ScoredReply:
        """Score every version of the answer that a client might read, and keep each choice's worst."""
        if isinstance(output, Skipped) or not output.other_versions:
            return await self.request.score(output)
        choices, others = zip(*output.other_versions, strict=True)
        scored = await self.request.score(replace(output, generations=[*output.generations, *others]))
        return worst_versions(scored, [*range(len(output.generations)), *choices])

    async def decide(self, scored: ScoredReply) -> Decision:
        """Apply the policy's action."""
        policy = self.request.policy
        if not policy.enforces:
            return Decision(scored.own)
        return await offload(scored.size, lambda: enforce(policy.action, policy, scored))

    @abstractmethod
    async def finish(self, decision: Decision) -> None:
        """Send the rest, as the policy has decided."""

    def close(self) -> None:
        """Hang up on the upstream, and leave no report pending."""
        self._primary.reply.close()
        if self.request.is_pending:
            self.request.record(self.request.unscored("failed", self._abandoned))

    async def _record_pending(self) -> Report:
        await self.request.record(pending := self.request.unscored("pending"))
        return pending

    async def _begin_stream(self, report: Report, error_event: Callable[[ApiError], bytes]) -> None:
        self._client.error_event = error_event
        await self._client.begin_reply(200, [*unbuffered(self._headers), *report_headers(report)])

    async def _stream_answer(self, relay: StreamRelay, pending: Report) -> None:
        await self._begin_stream(pending, relay.stream.error_event)
        await relay.pass_answer()

    async def _end_stream(self, relay: StreamRelay, report: Report) -> None:
        await relay.pass_end(report)
        await self._client.send(b"", is_last=True)


class BufferedDelivery(Delivery):
    """Holds the whole reply, even a stream, so that the decision can still withhold or rewrite it."""

    _output: Output | None = None
    _with_report: Callable[[Report], bytes]

    def __init__(self, request: ScoredRequest, primary: PrimaryReply) -> None:
        super().__init__(request, primary)
        if primary.is_stream:
            self._held = bytearray()
            hold = partial(_hold, self._held)
            self._relay = StreamRelay(request.exchange.request, primary, hold, is_enforced=True)

    async def read(self) -> Output | Skipped:
        await (self._read_stream() if self._primary.is_stream else self._read_body())
        return self._output or _UNREADABLE

    async def finish(self, decision: Decision) -> None:
        asked, report = self.request.exchange.request, decision.report
        status, headers = 200, self._headers
        if decision.error:
            status, headers = decision.error.status, [JSON, (b"x-should-retry", b"false")]
            body = asked.api.error_body(decision.error, report)
        elif decision.texts and self._output:
            body = asked.api.rewrite(asked, self._output, decision.texts, report, self._primary.is_stream)
        else:
            body = self._with_report(report)
        await self._client.reply(status, [*headers, *report_headers(report)], body)

    async def _read_body(self) -> None:
        api, primary = self.request.exchange.request.api, self._primary
        if (received := primary.body) is None:
            self._with_report = lambda _: primary.received
            return
        body, is_enforced = received, self.request.policy.enforces

        def read_reply() -> tuple[Members, Output]:
            is_ambiguous = is_enforced and has_repeated_keys(primary.received)
            return api.read_reply(
                members(mended(primary.received)) if is_ambiguous else received, primary.options
            )

        try:
            body, self._output = await offload(work_in(primary.received), read_reply)
        except Exception as error:  # noqa: BLE001 - unless a policy enforces, the client must get the reply
            log_failure("Reading a reply", error)
            if is_enforced:
                raise interrupted(_UNREAD) from None
        self._with_report = lambda report: encode({**body, "uncertainty": raw(report)})

    async def _read_stream(self) -> None:
        relay, held = self._relay, self._held
        with contextlib.closing(self._primary.reply):  # Whatever came later would be unscored.
            await relay.pass_answer()
            await relay.await_usage()
        if not relay.stream.is_complete:
            failed = interrupted("The upstream reported an error in the middle of its answer.")
            raise failed if relay.stream.has_failed else relay.error
        if relay.has_unread:  # The answer has a hole, and SDKs would raise there too.
            raise interrupted(_UNREAD)
        self._output = await relay.output()
        self._with_report = lambda report: bytes(held) + relay.stream.release(report)


async def _hold(held: bytearray, data: bytes) -> None:
    held.extend(data)
    check_reply_size(len(held))


class StreamedDelivery(Delivery):
    """Passes a stream on as it comes, but for its end, which waits for the report."""

    def __init__(self, request: ScoredRequest, primary: PrimaryReply) -> None:
        super().__init__(request, primary)
        self._relay = StreamRelay(request.exchange.request, primary, self._send)

    async def read(self) -> Output | Skipped:
        relay = self._relay
        await self._stream_answer(relay, await self._record_pending())
        await relay.await_usage()
        return await relay.output() if relay.stream.is_complete else INCOMPLETE

    async def score(self, output: Output | Skipped) -> ScoredReply:
        task = asyncio.ensure_future(super().score(output))
        try:
            while (await asyncio.wait([task], timeout=KEEP_ALIVE_SECONDS))[1]:
                await self._client.send(KEEP_ALIVE)
            return task.result()
        finally:
            task.cancel()

    async def finish(self, decision: Decision) -> None:
        await self._end_stream(self._relay, decision.report)

    def _send(self, data: bytes) -> Awaitable[None]:
        return self._client.send(data)


class ImmediateDelivery(Delivery):
    """Sends the whole reply at once, with a pending report. The answer is scored afterwards."""

    _abandoned = Skipped("cancelled", "Dubito stopped before the answer was scored")

    async def read(self) -> Output | Skipped:
        pending = await self._record_pending()
        if not self._primary.is_stream:
            buffered = BufferedDelivery(self.request, self._primary)
            output = await buffered.read()
            await buffered.finish(Decision(pending))
            return output
        relay, why = StreamRelay(self.request.exchange.request, self._primary, self._client.send), _LEFT

        async def pass_all() -> None:
            await self._stream_answer(relay, pending)
            await self._end_stream(relay, pending)

        # Some clients hang up as soon as they have the last chunk.
        with contextlib.closing(self._primary.reply), contextlib.suppress(ClientDisconnect):
            await unless_disconnected(self._client.receive, pass_all())
            why = INCOMPLETE
        return await relay.output() if relay.stream.is_complete else why

    async def finish(self, decision: Decision) -> None:
        """Send nothing: the client has it all."""


def report_headers(report: Report) -> Headers:
    """Return a report's headline as response headers: ASCII, and the same few whatever the answer."""
    worst = report.worst()
    values: dict[str, object] = {"id": report.id, "status": worst.status}
    if report.status != "pending":
        values |= {
            "score": None if worst.score is None else f"{worst.score:.4f}",
            "verdict": worst.verdict,
            "calibrated": str(worst.calibrated).lower(),
            "samples": report.usage.samples,
            "flagged-claims": sum(claim.flagged for claim in worst.claims),
        }
    return [
        (f"x-uncertainty-{name}".encode(), str(v).encode()) for name, v in values.items() if v is not None
    ]
