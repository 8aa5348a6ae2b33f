"""Read an upstream's stream, and pass on all but its end, which waits for the report."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from dubito.core.errors import ApiError
from dubito.core.report import Report
from dubito.upstream.exchange import PrimaryReply
from dubito.wire.api import BYTES_PER_WORK, Output, Request
from dubito.wire.objects import MalformedJson
from dubito.wire.parts import unreadable
from dubito.wire.sse import EventParser, ServerSentEvent
from dubito.workers.failures import log_failure
from dubito.workers.offload import offload

# The usage chunk follows the finish chunk at once. If it doesn't, the report does not wait for it.
_TAIL_SECONDS = 0.5
# A stream's usual few events wait for no turn, however much else there is to do.
_AT_ONCE_BYTES = 16 * 1024


def interrupted(message: str) -> ApiError:
    """Return a new 502. An exception that is raised again keeps the frames of every earlier request."""
    return ApiError(502, "upstream_interrupted", message)


class StreamRelay:
    """Passes an upstream's events to `send` as they come, and collects the answer in them."""

    def __init__(
        self,
        request: Request,
        primary: PrimaryReply,
        send: Callable[[bytes], Awaitable[None]],
        is_enforced: bool = False,
    ) -> None:
        self.stream = request.api.stream(request, primary.options)
        self.error = interrupted("The upstream's stream ended before the answer did.")
        """Why it ended, if that was too soon."""
        self.has_unread = False
        """Whether an event was passed on that could not be read."""
        self.has_news = asyncio.Event()
        """Set whenever more of the stream has been read."""
        self._is_enforced = is_enforced
        self._primary = primary
        self._send = send
        self._parser = EventParser()
        self._size = 0
        self._has_ended = False

    async def pass_answer(self) -> None:
        if self._primary.received:
            await self._relay(self._primary.received)
        while not self._has_ended and not self.stream.is_complete:
            await self._relay(await self._read())

    async def await_usage(self) -> None:
        give_up = asyncio.get_running_loop().time() + _TAIL_SECONDS
        while not self._has_ended:
            try:
                async with asyncio.timeout_at(give_up):
                    received = await self._read()
            except TimeoutError:
                return
            if await self._relay(received):  # The finish was not the end after all.
                give_up = asyncio.get_running_loop().time() + _TAIL_SECONDS

    async def output(self) -> Output:
        output = await offload(self._size // BYTES_PER_WORK, self.stream.output)
        if not self.has_unread:
            return output
        return replace(output, generations=[unreadable(one) for one in output.generations])

    async def pass_end(self, report: Report) -> None:
        """Send what was held, with the report, or an error if the answer is not whole."""
        stream = self.stream
        await self._send(stream.release(report))
        if not stream.is_complete and not stream.has_failed:
            await self._send(stream.error_event(self.error))
        while not self._has_ended:
            await self._relay(await self._read())

    async def _read(self) -> bytes:
        try:
            return await self._primary.reply.read_some()
        except ApiError as error:
            self.error = error
            return b""

    async def _relay(self, received: bytes) -> bool:
        """Pass bytes on, where none mean the end, and return whether any data was sent."""
        self._size += len(received)
        self._has_ended = not received
        try:
            events = self._parser.feed(received) if received else self._parser.finish()
        except ApiError as error:
            events, self.error, self._has_ended = [], error, True
        size, feed = sum(len(event.raw) for event in events), partial(b"".join, map(self._feed, events))
        relayed = feed() if size < _AT_ONCE_BYTES else await offload(size // BYTES_PER_WORK, feed)
        self.has_news.set()
        await self._send(relayed)
        return bool(relayed) and any(event.data for event in events)

    def _feed(self, event: ServerSentEvent) -> bytes:
        try:
            event = event.unambiguous() if self._is_enforced else event
            return self.stream.feed(event)
        except MalformedJson:
            self.has_unread |= not event.is_keep_alive
        except Exception as error:  # noqa: BLE001 - whatever the event holds, the stream must go on
            log_failure("Reading an event", error)
            self.has_unread = True
        return self.stream.pass_unread(event)
