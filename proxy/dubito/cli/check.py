"""`dubito check`."""

from typing import Annotated

import typer

from dubito.app.loading import load_settings, require_servable
from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.cli import flags
from dubito.cli.ask import ask_proxy
from dubito.cli.common import key_headers, printable, private_proxy, run
from dubito.core.errors import SetupError
from dubito.core.report import Report
from dubito.upstream.upstream import Upstream, find, models_of

_QUESTION = "Name one large river. Answer in one short sentence."
_CONTEXT = "The Nile is a large river."
_SAMPLES = 3
_NOT_FOR_CHAT = ("embed", "whisper", "tts", "dall-e", "image", "audio", "moderation", "rerank", "realtime")


def check(
    upstream: flags.Upstream = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", envvar="DUBITO_MODEL", help="A model to probe. Repeatable."),
    ] = None,
    judge: flags.Judge = None,
    config: flags.Config = None,
) -> None:
    """Validate the settings, and find out which signals each upstream supports.

    It asks each upstream one short question, with three samples, and exits with 1 if one does not answer.
    """
    settings = load_settings({"upstream": upstream, "judge": judge}, config)
    require_servable(settings)
    Dubito(settings.model_copy(update={"store": ":memory:"}))  # Every policy is built, with its calibration.
    if not run(_check(settings, model or [])):
        raise typer.Exit(1)


async def _check(settings: Settings, models: list[str]) -> bool:
    all_answered = True
    async with private_proxy(settings) as (dubito, url):
        print("The settings are valid.")
        for name in models:
            if find(dubito.upstreams, name) is None:
                raise SetupError(f"No upstream serves the model '{name}'")
        for upstream in dubito.upstreams:
            named = [name for name in models if find(dubito.upstreams, name) is upstream]
            for name in named or [await _some_model(dubito, upstream)]:
                print(f"\n{upstream.name}: {printable(name) or 'no model is known'}")
                try:
                    lines = await _probe(dubito, upstream, url, name)
                except SetupError as error:
                    lines, all_answered = [f"failed: {error}"], False
                print("\n".join(f"  {line}" for line in lines))
    return all_answered


async def _some_model(dubito: Dubito, upstream: Upstream) -> str:
    literal = [pattern for pattern in upstream.models if not set(pattern) & set("*?[")]
    listed = literal or await models_of(upstream, key_headers())
    chat = (name for name in listed if not any(word in name.lower() for word in _NOT_FOR_CHAT))
    return next((name for name in chat if find(dubito.upstreams, name) is upstream), "")


async def _probe(dubito: Dubito, upstream: Upstream, url: str, model: str) -> list[str]:
    if find(dubito.upstreams, model) is not upstream:
        raise SetupError("It lists no model that Dubito would send to it. Name one with --model")
    samples = min(_SAMPLES, dubito.settings.max_samples)
    signals = list(dubito.engine.registry.estimators)
    options = {"profile": "thorough", "samples": samples, "signals": signals, "context": [_CONTEXT]}
    try:
        _, report = await ask_proxy(url, model, _QUESTION, uncertainty=options)
    except SetupError as error:
        raise SetupError(f"{error}{'' if model else ' It lists no models: name one with --model.'}") from None
    assert report
    return [f"{label:<28}{value}" for label, value in _findings(dubito, upstream, model, report)]


def _findings(dubito: Dubito, upstream: Upstream, model: str, report: Report) -> list[tuple[str, str]]:
    usage, short = report.usage, report.skipped.get("samples")
    judge, lesser = report.judge or "none, as there are no samples", report.skipped.get("judge")
    names = dubito.engine.registry.estimators
    absent = [name for name in names if name not in report.signals]
    return [
        ("server", upstream.backend_of(model).name),
        ("scorer", str(report.scorer)),
        ("samples", f"{usage.samples}: {short.message}" if short else str(usage.samples)),
        ("extra calls", str(usage.calls)),
        ("judge", f"{judge}: {lesser.message}" if lesser else judge),
        *((name, "yes") for name in names if name in report.signals),
        *((name, f"no: {(report.skipped.get(name) or report.skipped['score']).message}") for name in absent),
    ]
