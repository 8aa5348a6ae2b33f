"""The action `observe`: the answer goes out at once, and is sampled and scored afterwards."""

import contextlib

from msgspec.structs import replace
from starlette.requests import ClientDisconnect

from dubito.core.errors import Skipped
from dubito.core.report import Report
from dubito.server.annotating import INCOMPLETE, LEFT, begin_stream
from dubito.server.report_headers import report_headers
from dubito.server.stream import StreamRelay
from dubito.server.trial import UNREADABLE, ScoredRequest
from dubito.server.whole import pass_failure, read_whole
from dubito.upstream.primary import Attempt, call_primary
from dubito.wire.api import Output, Reading
from dubito.workers.disconnect import unless_disconnected

_STOPPED = Skipped("cancelled", "Dubito stopped before the answer was scored")


async def observe(trial: ScoredRequest) -> None:
    client, scoring = trial.visit.client, trial.scoring
    attempt, reading = await unless_disconnected(client.receive, call_primary(trial.exchange))
    if attempt.has_failed and not attempt.is_stream:
        return await pass_failure(client, attempt)
    pending, report = replace(scoring.unscored("pending"), action="observe"), None
    try:
        await trial.enter(pending)
        output = await (_stream if attempt.is_stream else _reply)(trial, attempt, reading, pending)
        if isinstance(output, Skipped):
            report = scoring.unscored("failed", output)
        else:
            trial.exchange.conclude(output)  # Before the samples start, so that they know its length.
            trial.start()
            report = (await trial.score(output)).own
    finally:
        attempt.reply.close()
        trial.enter(replace(report or scoring.unscored("failed", _STOPPED), action="observe"))


async def _reply(
    trial: ScoredRequest, attempt: Attempt, reading: Reading, pending: Report
) -> Output | Skipped:
    whole = await read_whole(trial.exchange.request, attempt, reading)
    await trial.visit.client.reply(
        200, [*whole.headers, *report_headers(pending)], whole.with_report(pending)
    )
    return whole.output or UNREADABLE


async def _stream(
    trial: ScoredRequest, attempt: Attempt, reading: Reading, pending: Report
) -> Output | Skipped:
    client, request = trial.visit.client, trial.exchange.request
    relay = StreamRelay(attempt, request.api.stream(request, reading), client.send)

    async def pass_all() -> Skipped:
        await begin_stream(client, attempt, pending)
        await relay.pass_answer()
        await relay.pass_end(pending)
        await client.send(b"", is_last=True)
        return INCOMPLETE

    why = LEFT
    with contextlib.suppress(ClientDisconnect):  # Some clients hang up as soon as they have the last chunk.
        why = await unless_disconnected(client.receive, pass_all())
    attempt.reply.close()
    return await relay.output() if relay.stream.is_complete else why
