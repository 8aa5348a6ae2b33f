"""An upstream's reply that is all in, and has not gone out yet."""

from collections.abc import Callable

from msgspec import Struct

from dubito.core.errors import ApiError
from dubito.core.limits import MAX_REPLY_BYTES, megabytes
from dubito.core.report import Report
from dubito.server.client import Client
from dubito.server.stream import StreamRelay, interrupted
from dubito.upstream.headers import for_rewritten_reply
from dubito.upstream.primary import Attempt
from dubito.upstream.transport import Headers
from dubito.wire.api import Output, Reading, Request, work_in
from dubito.wire.objects import encode, raw
from dubito.workers.failures import log_failure
from dubito.workers.offload import offload


class BufferedReply(Struct, frozen=True):
    headers: Headers
    is_stream: bool
    output: Output | None
    """None if it could not be read."""
    with_report: Callable[[Report], bytes]


async def read_whole(request: Request, attempt: Attempt, reading: Reading) -> BufferedReply:
    headers = for_rewritten_reply(attempt.reply.headers)
    if attempt.is_stream:
        return await _buffered(request, attempt, reading, headers)
    if (received := attempt.body) is None:
        return BufferedReply(headers, False, None, lambda _: attempt.received)
    body, output = received, None
    try:
        body, output = await offload(
            work_in(attempt.received), lambda: request.api.read_reply(received, reading)
        )
    except Exception as error:  # noqa: BLE001 - whatever the reply holds, the client must get it
        log_failure("Reading a reply", error)
    return BufferedReply(headers, False, output, lambda report: encode({**body, "uncertainty": raw(report)}))


async def pass_failure(client: Client, attempt: Attempt) -> None:
    await client.reply(attempt.reply.status, for_rewritten_reply(attempt.reply.headers), attempt.received)


async def _buffered(request: Request, attempt: Attempt, reading: Reading, headers: Headers) -> BufferedReply:
    held, stream = bytearray(), request.api.stream(request, reading)

    async def hold(data: bytes) -> None:
        held.extend(data)
        if len(held) > MAX_REPLY_BYTES:
            message = f"The upstream's reply is over Dubito's limit of {megabytes(MAX_REPLY_BYTES)}."
            raise ApiError(502, "reply_too_large", message)

    relay = StreamRelay(attempt, stream, hold)
    try:
        await relay.pass_answer()
        await relay.await_usage()
    finally:
        attempt.reply.close()  # Whatever came later would be unscored.
    if not stream.is_complete:
        failed = interrupted("The upstream reported an error in the middle of its answer.")
        raise failed if stream.has_failed else relay.error
    return BufferedReply(
        headers, True, await relay.output(), lambda report: bytes(held) + stream.release(report)
    )
