"""The main program of a further serving process. It takes its settings and models from the leading one."""

import asyncio
import contextlib
import gc
import logging
import signal
import socket
import sys
from collections.abc import Iterable

import uvloop
from msgspec import UNSET
from msgspec.structs import replace

from dubito.app.wiring import Dubito
from dubito.calibration.calibration import Calibration
from dubito.core.errors import SetupError
from dubito.core.report import Report
from dubito.server.hosting import Server
from dubito.server.housekeeping import tidy_when_idle
from dubito.telemetry.event import ReportEvent
from dubito.telemetry.logs import log_as_json
from dubito.workers.link import Link
from dubito.workers.process import LENDER

log = logging.getLogger(__name__)

_LOAD_SECONDS = 0.25


class _LeadersTally:
    """A `Tally` that the leading process keeps. That one watches the calibrations and reloads, too."""

    def __init__(self, path: str, link: Link) -> None:
        self._path, self._link = path, link

    def watch(self, calibrations: Iterable[tuple[str, Calibration]]) -> None:
        pass

    def note_reload(self, has_succeeded: bool) -> None:
        pass

    def count(self, event: ReportEvent) -> None:
        entry = replace(event.entry, report=_headline(event.entry.report), seen=None, transcript=None)
        self._link.send(("report", replace(event, entry=entry)))

    def count_error(self, code: str, key: str) -> None:
        self._link.send(("error", code, key))

    async def text(self) -> bytes:
        with contextlib.closing(await Link.to(self._path, "metrics")) as link:
            return bytes(await link.receive())


def _headline(report: Report) -> Report:
    choices = tuple(map(_headline, report.choices)) if report.choices else UNSET
    return replace(
        report, claims=(), alternatives=(), signals={}, fields=UNSET, explanation=UNSET, choices=choices
    )


async def _follow(path: str, listener: socket.socket) -> None:
    link = await Link.to(path, "follow")
    if (settings := await link.receive()) is None:
        return
    if settings.log_format == "json":
        log_as_json()
    LENDER.set(path)
    async with Dubito(settings, tally=_LeadersTally(path, link)) as dubito:
        await dubito.load()
        gc.freeze()
        server = Server(dubito.asgi, settings.shutdown_seconds)

        async def report_load() -> None:
            link.send(("ready",))
            while True:
                link.send(("load", dubito.traffic.in_flight, dubito.store.is_up))
                await asyncio.sleep(_LOAD_SECONDS)

        async def take_settings() -> None:
            while newer := await link.receive():
                await dubito.reload(newer, None)  # If that fails it stops, rather than serve the old ones.
            server.should_exit = True

        async def beside() -> None:
            await asyncio.gather(report_load(), take_settings(), tidy_when_idle(dubito.traffic))

        # systemd sends SIGTERM to every process, and the leader then sends its own.
        await server.serve_until_stopped(listener, beside(), forcing=[signal.SIGINT])


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    logging.basicConfig(format="dubito: %(message)s")
    try:
        uvloop.run(_follow(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))))
    except SetupError as error:
        log.warning("%s", error)
        sys.exit(1)
