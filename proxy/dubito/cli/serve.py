"""The commands that listen: `dubito serve` and `dubito judge`."""

import asyncio
import contextlib
import gc
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.app.leader import leading
from dubito.app.loading import load_settings, require_servable
from dubito.app.reloading import Reloader, stamps_of
from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.cli import flags
from dubito.cli.common import run
from dubito.judge.nli import DEFAULT_MODEL, NliJudge
from dubito.judge.shared import create_shared_app
from dubito.judge.verifier import LocalVerifier
from dubito.server.hosting import Server, allow_many_connections, listen, serving, url_of
from dubito.server.housekeeping import tidy_when_idle
from dubito.telemetry.logs import announce, log_as_json
from dubito.workers.process import installed


def serve(
    upstream: flags.Upstream = None,
    host: Annotated[str | None, Option(help="The address to listen on: 127.0.0.1 unless set.")] = None,
    port: Annotated[int | None, Option(help="8080 unless set. 0 takes any free port.")] = None,
    workers: Annotated[
        int | None, Option(help="Serving processes on that port. More than 1 needs Redis.")
    ] = None,
    profile: flags.Profile = None,
    judge: flags.Judge = None,
    store: flags.Store = None,
    config: flags.Config = None,
    demo: Annotated[
        bool, Option("--demo", help="Once ready, ask three questions and show their scores.")
    ] = False,
) -> None:
    """Run the proxy. Point an app's base_url at it."""
    given = {
        "upstream": upstream,
        "host": host,
        "port": port,
        "workers": workers,
        "profile": profile,
        "judge": judge,
        "store": store,
    }
    settings = load_settings(given, config)
    require_servable(settings)
    if settings.log_format == "json":
        log_as_json()
    allow_many_connections()
    run(_serve(settings, given, config, demo))


async def _serve(settings: Settings, given: Mapping[str, object], config: Path | None, demo: bool) -> None:
    loaded = stamps_of(settings, config)  # Starting takes seconds, in which the files may change.
    listener = listen(settings.host, settings.port)
    url = f"{url_of(listener)}/v1"
    async with leading(settings, listener) as (dubito, followers), _probes_served(dubito):
        server = Server(dubito.asgi, settings.shutdown_seconds)
        reloader = Reloader(dubito, given, config, loaded)
        if sys.platform != "win32":
            loop = asyncio.get_running_loop()
            signal.signal(signal.SIGHUP, lambda *_: loop.call_soon_threadsafe(reloader.ask))

        async def start_and_watch() -> None:
            await dubito.load()
            await followers.start()
            await _announce(dubito, url, demo)
            await asyncio.gather(reloader.watch(), tidy_when_idle(dubito.traffic))

        await server.serve_until_stopped(listener, start_and_watch(), followers.stop)


def _probes_served(dubito: Dubito) -> contextlib.AbstractAsyncContextManager[object]:
    """On a port of their own, for a sidecar whose traffic stays on loopback."""
    settings = dubito.settings
    if settings.probe_port is None:
        return contextlib.nullcontext()
    return serving(dubito.probes, listen(settings.probe_host or settings.host, settings.probe_port))


async def _announce(dubito: Dubito, url: str, demo: bool) -> None:
    gc.freeze()  # What start-up made lives for good, so the collector need not walk it again and again.
    if demo:
        from dubito.cli.demo import show_demo

        await show_demo(url)
    profile, judge = dubito.settings.policy.profile, dubito.judge_name
    announce(f"Dubito is ready: base_url={url} (profile {profile}, judge {judge})")


_SHUTDOWN_SECONDS = 30


def judge(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8090,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face name or a folder: judge_model unless set.")
    ] = None,
    config: flags.Config = None,
) -> None:
    """Serve the verifier, and the NLI model if it is installed, to proxies whose judge is its URL."""
    settings = load_settings({"judge_model": model}, config)
    if settings.log_format == "json":
        log_as_json()
    run(_serve_judge(settings, host, port))


async def _serve_judge(settings: Settings, host: str, port: int) -> None:
    model = settings.judge_model or DEFAULT_MODEL
    key = settings.judge_key.get_secret_value() if settings.judge_key else None
    nli = NliJudge(model) if settings.judge_model or installed("sentence_transformers") else None
    verifier, listener = LocalVerifier(), listen(host, port)

    async def start() -> None:
        if nli:
            await nli.start()
        served = f"model {model}, and the verifier" if nli else "the verifier alone"
        announce(f"The judge is ready: judge={url_of(listener)} ({served})")

    try:
        server = Server(create_shared_app(verifier, nli, model, key), _SHUTDOWN_SECONDS)
        await server.serve_until_stopped(listener, start())
    finally:
        await verifier.close()
        if nli:
            await nli.close()
