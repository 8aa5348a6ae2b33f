"""The action `annotate`: the answer goes out as it came, with its report."""

import asyncio
from collections.abc import Awaitable

from dubito.core.errors import Skipped
from dubito.core.report import Report
from dubito.server.client import Client
from dubito.server.forward import unbuffered
from dubito.server.report_headers import report_headers
from dubito.server.stream import StreamRelay
from dubito.server.trial import UNREADABLE, ScoredRequest
from dubito.server.whole import pass_failure, read_whole
from dubito.upstream.headers import for_rewritten_reply
from dubito.upstream.primary import Attempt, call_primary
from dubito.wire.api import Output, Reading
from dubito.wire.sse import KEEP_ALIVE

INCOMPLETE = Skipped("upstream_error", "the stream ended before the answer did")
LEFT = Skipped("cancelled", "the client left before the answer was scored")
_KEEP_ALIVE_SECONDS = 1.0


async def annotate(trial: ScoredRequest) -> None:
    client = trial.visit.client
    trial.start()
    attempt, reading = await call_primary(trial.exchange)
    if attempt.is_stream:
        return await _annotate_stream(trial, attempt, reading)
    if attempt.has_failed:
        return await pass_failure(client, attempt)
    whole = await read_whole(trial.exchange.request, attempt, reading)
    report = (
        await _report(trial, whole.output) if whole.output else trial.scoring.unscored("failed", UNREADABLE)
    )
    await trial.enter(report)
    return await client.reply(200, [*whole.headers, *report_headers(report)], whole.with_report(report))


async def begin_stream(client: Client, attempt: Attempt, pending: Report) -> None:
    headers = unbuffered(for_rewritten_reply(attempt.reply.headers))
    await client.begin_reply(200, [*headers, *report_headers(pending)])


async def _annotate_stream(trial: ScoredRequest, attempt: Attempt, reading: Reading) -> None:
    client, request, scoring = trial.visit.client, trial.exchange.request, trial.scoring
    relay = StreamRelay(attempt, request.api.stream(request, reading), client.send)
    report = scoring.unscored("pending")
    try:
        await trial.enter(report)
        await begin_stream(client, attempt, report)
        await relay.pass_answer()
        await relay.await_usage()
        if relay.stream.is_complete:
            report = await _keeping_alive(client, _report(trial, await relay.output()))
        else:
            report = scoring.unscored("failed", INCOMPLETE)
        await trial.enter(report)  # First, as the client may ask for it at once.
        await relay.pass_end(report)
        await client.send(b"", is_last=True)
    finally:
        attempt.reply.close()
        if report.status == "pending":
            trial.enter(scoring.unscored("failed", LEFT))


async def _report(trial: ScoredRequest, output: Output) -> Report:
    return (await trial.score(output)).own


async def _keeping_alive(client: Client, reporting: Awaitable[Report]) -> Report:
    task = asyncio.ensure_future(reporting)
    try:
        while (await asyncio.wait([task], timeout=_KEEP_ALIVE_SECONDS))[1]:
            await client.send(KEEP_ALIVE)
        return task.result()
    finally:
        task.cancel()
