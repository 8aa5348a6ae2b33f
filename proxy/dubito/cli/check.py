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
from dubito.core.report import DEFAULT_THRESHOLD, Report
from dubito.upstream.upstream import Upstream, find, models_of

_QUESTION = "Name one large river. Answer in one short sentence."
_CONTEXT = "The Nile is a large river."
_SAMPLES = 3
# Nobody can know these, so any answer is a guess, and its logprobs should show it.
_GUESSES = (
    "Which year did the Hotel Marvolio in Lisbon open?\nA. 1911\nB. 1912\nC. 1913\nD. 1914",
    "Which river does the village of Quillbrook stand on?\nA. Arle\nB. Brede\nC. Cale\nD. Dene",
    "Which firm built the Tessaly viaduct?\nA. Arden\nB. Brill\nC. Corvo\nD. Dacre",
)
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

    It asks each upstream four short questions, and exits with 1 if one does not answer.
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
    findings = _findings(dubito, upstream, model, report)
    if "mean_nll" in report.signals:
        findings.insert(2, ("logprobs", await _sureness(url, model)))
    return [f"{label:<28}{value}" for label, value in findings]


async def _sureness(url: str, model: str) -> str:
    """Say whether the model's logprobs show its doubt when it has to guess."""
    options = {"profile": "fast", "labels": list("ABCD")}
    questions = (f"{guess}\nAnswer with one letter." for guess in _GUESSES)
    try:
        reports = [(await ask_proxy(url, model, question, uncertainty=options))[1] for question in questions]
    except SetupError as error:
        return f"not tried on guesses: {error}"
    scores = [report.score for report in reports if report and report.score is not None]
    if not scores:
        return "not tried on guesses, as the model would make none"
    passed = sum(score < DEFAULT_THRESHOLD for score in scores)
    if 2 * passed < len(scores):
        return f"show doubt: {len(scores) - passed} of {len(scores)} blind guesses were flagged"
    return (
        f"too sure for the default threshold: {passed} of {len(scores)} blind guesses passed. "
        "Under `fast`, set flag_share or calibrate"
    )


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
