"""`dubito judge`."""

from typing import Annotated

from typer import Option

from dubito.app.loading import load_settings
from dubito.app.settings import Settings
from dubito.cli.common import ConfigFlag, run
from dubito.judge.nli import DEFAULT_MODEL, NliJudge
from dubito.judge.shared import create_shared_app
from dubito.server.hosting import Server, listen, url_of
from dubito.telemetry.logs import announce, log_as_json

_SHUTDOWN_SECONDS = 30


def judge(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8090,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A Hugging Face name or a folder: judge_model unless set.")
    ] = None,
    config: ConfigFlag = None,
) -> None:
    """Serve the NLI model to many proxies, which then need no torch. Give them its URL as their judge."""
    settings = load_settings({"judge_model": model}, config)
    if settings.log_format == "json":
        log_as_json()
    run(_serve(settings, host, port))


async def _serve(settings: Settings, host: str, port: int) -> None:
    model = settings.judge_model or DEFAULT_MODEL
    key = settings.judge_key.get_secret_value() if settings.judge_key else None
    nli, listener = NliJudge(model), listen(host, port)

    async def start() -> None:
        await nli.start()
        announce(f"The judge is ready: judge={url_of(listener)} (model {model})")

    try:
        await Server(create_shared_app(nli, model, key), _SHUTDOWN_SECONDS).serve_until_stopped(
            listener, start()
        )
    finally:
        await nli.close()
