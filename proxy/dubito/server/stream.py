"""Relay a stream as it arrives, and put the report on its last chunk."""

import asyncio

from dubito.core.errors import ApiError, Skipped
from dubito.core.offload import offload
from dubito.core.report import Report
from dubito.engine.gather import log_failure
from dubito.engine.scoring import Scoring
from dubito.server.client import Client
from dubito.server.forward import unbuffered
from dubito.server.ledger import Ledger
from dubito.server.report_headers import report_headers
from dubito.upstream.exchange import Exchange
from dubito.upstream.headers import for_rewritten_reply
from dubito.upstream.primary import Attempt
from dubito.wire.api import BYTES_PER_WORK, Reading
from dubito.wire.errors import error_object
from dubito.wire.sse import KEEP_ALIVE, Event, EventParser

_KEEP_ALIVE_SECONDS = 1.0
# The usage chunk follows the finish chunk at once. If it doesn't, the report does not wait for it.
_TAIL_SECONDS = 0.5
_CUT = ApiError(502, "upstream_interrupted", "The upstream's stream ended before the answer did.")
_INCOMPLETE = Skipped("upstream_error", "the stream ended before the answer did")
_LEFT = Skipped("cancelled", "the client left before the answer was scored")


class StreamRelay:
    def __init__(
        self,
        client: Client,
        exchange: Exchange,
        scoring: Scoring,
        ledger: Ledger,
        attempt: Attempt,
        reading: Reading,
    ) -> None:
        self._client = client
        self._exchange = exchange
        self._scoring = scoring
        self._ledger = ledger
        self._attempt = attempt
        self._stream = exchange.request.api.stream(exchange.request, reading)
        self._parser = EventParser()
        self._size = 0
        self._has_ended = False
        self._error: ApiError | None = None

    async def run(self) -> None:
        client, reply, stream = self._client, self._attempt.reply, self._stream
        report = self._scoring.unscored("pending")
        self._enter(report)
        try:
            await client.begin_reply(
                200, [*unbuffered(for_rewritten_reply(reply.headers)), *report_headers(report)]
            )
            await self._relay_answer()
            report = (
                await self._report() if stream.is_complete else self._scoring.unscored("failed", _INCOMPLETE)
            )
            self._enter(report)  # First, as the client may ask for it at once.
            await client.send(stream.release(report))
            if not stream.is_complete and not stream.has_failed:
                await client.send(stream.error_event(error_object(self._error or _CUT)))
            while not self._has_ended:
                await self._relay(await self._read())
            await client.send(b"", is_last=True)
        finally:
            reply.close()
            if report.status == "pending":
                self._enter(self._scoring.unscored("failed", _LEFT))

    def _enter(self, report: Report) -> None:
        self._ledger.enter(self._exchange.caller, self._scoring, report)

    async def _relay_answer(self) -> None:
        if self._attempt.received:
            await self._relay(self._attempt.received)
        while not self._has_ended and not self._stream.is_complete:
            await self._relay(await self._read())
        give_up = asyncio.get_running_loop().time() + _TAIL_SECONDS
        while not self._has_ended:
            try:
                async with asyncio.timeout_at(give_up):
                    received = await self._read()
            except TimeoutError:
                return
            if await self._relay(received):  # The finish was not the end after all.
                give_up = asyncio.get_running_loop().time() + _TAIL_SECONDS

    async def _read(self) -> bytes:
        try:
            return await self._attempt.reply.read_some()
        except ApiError as error:
            self._error = error
            return b""

    async def _relay(self, received: bytes) -> bool:
        """No bytes mean the end. It returns whether the client got any."""
        self._size += len(received)
        self._has_ended = not received
        try:
            events = self._parser.feed(received) if received else self._parser.finish()
        except ApiError as error:
            events, self._error, self._has_ended = [], error, True
        relayed = await offload(
            sum(len(event.raw) for event in events) // BYTES_PER_WORK,
            lambda: b"".join(map(self._feed, events)),
        )
        await self._client.send(relayed)
        return bool(relayed) and any(event.data for event in events)

    def _feed(self, event: Event) -> bytes:
        try:
            return self._stream.feed(event)
        except Exception as error:  # noqa: BLE001 - whatever the event holds, the client must get it
            log_failure("Reading an event", error)
            return event.raw

    async def _report(self) -> Report:
        output = await offload(self._size // BYTES_PER_WORK, self._stream.output)
        scoring = asyncio.create_task(self._scoring.report(self._exchange.conclude(output)))
        try:
            while (await asyncio.wait([scoring], timeout=_KEEP_ALIVE_SECONDS))[1]:
                await self._client.send(KEEP_ALIVE)
            return scoring.result()
        finally:
            scoring.cancel()
