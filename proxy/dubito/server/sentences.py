"""Deliveries that score a stream while it is written: one lets out what passes, one sends the scores on."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from dubito.core.errors import ApiError, Skipped
from dubito.core.generation import Generation
from dubito.core.report import Claim
from dubito.policy.enforcement import Decision, ScoredReply
from dubito.policy.release import Piece, Release
from dubito.server.delivery import INCOMPLETE, KEEP_ALIVE_SECONDS, BufferedDelivery, StreamedDelivery
from dubito.server.scored_request import ScoredRequest
from dubito.server.stream import StreamRelay
from dubito.text.breaks import breaks, may_have_break
from dubito.text.final_answer import FinalAnswer
from dubito.upstream.exchange import PrimaryReply
from dubito.wire.api import Ending, Output, Writer
from dubito.wire.live_claims import LiveClaims
from dubito.wire.sse import KEEP_ALIVE
from dubito.wire.tokens import written
from dubito.workers.offload import offload

T = TypeVar("T")

# Each check scores all the text so far. Past this length they grow rarer, so that their sum stays linear.
_EVERY_SENTENCE, _SPACING = 2000, 10
_POLL_SECONDS = 0.02
_STOPPED = Skipped("cancelled", "the stream was ended at its first flagged claim")


class Check(NamedTuple):
    """The start of an answer, scored, and the part of it that this has settled."""

    output: Output
    scored: ScoredReply
    start: int
    end: int

    @property
    def claims(self) -> Sequence[Claim]:
        return [
            claim for claim in self.scored.own.claims if self.start < claim.end and claim.start < self.end
        ]


class Checks:
    """Scores a stream's finished sentences beside other work, each as soon as its evidence is there."""

    def __init__(
        self, request: ScoredRequest, relay: StreamRelay, may_check: Callable[[Generation], bool]
    ) -> None:
        self.settled = 0
        self._request, self._relay, self._may_check = request, relay, may_check
        self._searched = self._last_break = 0
        self._needs: float | None = 0

    async def during(
        self, work: Awaitable[T], act: Callable[[Check], Awaitable[bool]], wait: Callable[[], Awaitable[None]]
    ) -> T | None:
        """Do `work`, and `act` on each check meanwhile. If that returns False, give the work up."""
        working, check = asyncio.ensure_future(work), asyncio.ensure_future(self._next())
        try:
            while not working.done():
                done, _ = await asyncio.wait(
                    (working, check), timeout=KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if not done:
                    await wait()
                elif check.done():
                    self.settled = check.result().end
                    if not await act(check.result()):
                        return None
                    check = asyncio.ensure_future(self._next())
            return working.result()
        finally:
            working.cancel()
            check.cancel()

    async def _next(self) -> Check:
        while True:
            while not await self._is_due():
                # Samples say nothing as they come, so they are looked in on.
                seconds = _POLL_SECONDS if self._needs else None
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._relay.has_news.wait(), seconds)
            output = await self._relay.output()
            if not output.generations or not self._may_check(output.generations[0]):
                self._needs = None
                continue
            start = _start_of(self._request.exchange.trusted(output)[0], self._last_break)
            scored, (end, self._needs) = await self._request.score_start(start, self.settled)
            if end > self.settled:
                return Check(output, scored, self.settled, end)
            self._needs = self._needs or None

    async def _is_due(self) -> bool:
        """Whether a sentence waits, and has the samples that it was found to need."""
        self._relay.has_news.clear()
        if self._needs is None or self._request.reach < self._needs:
            return False
        text = self._relay.stream.texts[0]
        if len(text) - self._searched > max(0, len(text) - _EVERY_SENTENCE) // _SPACING:
            if may_have_break(text, self._searched):
                self._last_break = max(await offload(len(text), lambda: breaks(text)), default=0)
            self._searched = len(text)
        return self._last_break > self.settled


def _start_of(answer: Generation, end: int) -> Generation:
    tokens = answer.tokens
    tokens = tuple(token for token in tokens if token.end <= end) if isinstance(tokens, tuple) else tokens
    return replace(answer, text=answer.text[:end], tokens=tokens, tool_calls=(), truncated=False)


class GuardedDelivery(BufferedDelivery):
    """Lets a stream out sentence by sentence. Until the first has gone, it can still be held whole."""

    def __init__(self, request: ScoredRequest, primary: PrimaryReply) -> None:
        super().__init__(request, primary)
        self._checks = Checks(request, self._relay, self._may_go_early)
        self._release = Release(request.policy)
        self._writer: Writer | None = None
        self._stopped_by: ScoredReply | None = None
        self._last: Piece | None = None

    async def read(self) -> Output | Skipped:
        try:
            output = await self._checks.during(super().read(), self._let_out, self._keep_alive)
        except ApiError as error:
            self._abandoned = INCOMPLETE
            if self._writer:
                await self._client.send(self._writer.error_event(error), is_last=True)
            raise
        return output or _STOPPED

    async def score(self, output: Output | Skipped) -> ScoredReply:
        scored = self._stopped_by or await self._checks.during(
            super().score(output), self._let_out, self._keep_alive
        )
        if scored and not self._stopped_by:
            return scored
        assert self._stopped_by
        return await self.request.stop(self._stopped_by, _STOPPED)

    async def decide(self, scored: ScoredReply) -> Decision:
        answers = self._output.generations if self._output else ()
        answer = scored.answers[0] if self._stopped_by else answers[0] if len(answers) == 1 else None
        if answer is None or not (self._writer or self._is_cut_short(scored, answer)):
            return await super().decide(scored)
        decision, self._last = await offload(scored.size, lambda: self._release.conclude(scored, answer))
        return decision

    async def finish(self, decision: Decision) -> None:
        if self._last is None or self._output is None or (decision.error and not self._release.sent):
            return await super().finish(decision)
        writer = await self._write(self._output, self._last, decision)
        ending: Ending = "changed" if decision.is_withheld else "intact"
        ending = "cut" if decision.report.verdict == "block" else ending
        if decision.error:
            return await self._client.send(writer.error_event(decision.error, decision.report), is_last=True)
        return await self._client.send(writer.end(self._output, decision.report, ending), is_last=True)

    def _is_cut_short(self, scored: ScoredReply, answer: Generation) -> bool:
        """Whether its passed sentences must go out apart, though none had to wait for the rest."""
        is_prose = scored.own.kind == "factual" and self._may_go_early(answer)
        return bool(self._stopped_by) or not self._release.is_intact or (scored.is_flagged and is_prose)

    def _may_go_early(self, answer: Generation) -> bool:
        """Reasoning may repeat a claim that is withheld later, so it cannot go ahead of the text."""
        exchange, asides = self.request.exchange, FinalAnswer(answer).unchecked
        if exchange.request.is_more_than_text or any(
            one.span or one.reason == "unreadable" for one in asides
        ):
            return False
        return not (exchange.habits.thinks_in_text or (asides and exchange.request.needs_reasoning_first))

    async def _let_out(self, check: Check) -> bool:
        answer, release = check.output.generations[0], self._release
        piece = await offload(check.end, lambda: release.advance(answer, check.end, check.scored))
        if piece.text:
            await self._write(check.output, piece)
        if release.has_stopped:
            self._stopped_by, self._output = check.scored, self._output or check.output
            self._primary.reply.close()
        return not release.has_stopped

    async def _write(self, output: Output, piece: Piece, decision: Decision | None = None) -> Writer:
        asked = self.request.exchange.request
        if self._writer is None:
            self._writer = asked.api.writer(asked, output)
            report = decision.report if decision else await self._record_pending()
            await self._begin_stream(report, self._writer.error_event)
        if piece.text:
            tokens = piece.tokens if asked.api.asks_for_logprobs(asked.body) else ()
            await self._client.send(
                self._writer.text(piece.text, written(output.generations[0].text, tokens))
            )
        return self._writer

    async def _keep_alive(self) -> None:
        if self._writer:
            await self._client.send(KEEP_ALIVE)


class LiveDelivery(StreamedDelivery):
    """Passes a stream on as it comes, and each claim's score on a later chunk."""

    def __init__(self, request: ScoredRequest, primary: PrimaryReply) -> None:
        super().__init__(request, primary)
        self._live = LiveClaims(request.exchange.request.api)
        self._checks = Checks(request, self._relay, lambda _: True)
        self._is_written = False

    async def read(self) -> Output | Skipped:
        output = await self._checks.during(super().read(), self._note, _nothing)
        self._is_written = True
        return output or INCOMPLETE

    async def score(self, output: Output | Skipped) -> ScoredReply:
        await self._client.send(self._live.flush())
        scored = await self._checks.during(super().score(output), self._note, _nothing)
        assert scored
        self._live.add(claim for claim in scored.own.claims if claim.end > self._checks.settled)
        await self._client.send(self._live.end())
        return scored

    async def _send(self, data: bytes) -> None:
        await self._client.send(data if self._is_written else self._live.carried(data))

    async def _note(self, check: Check) -> bool:
        self._live.add(check.claims)
        if self._is_written:
            await self._client.send(self._live.flush())
        return True


async def _nothing() -> None:
    pass
