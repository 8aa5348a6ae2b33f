"""`dubito ask`."""

from typing import Annotated

import msgspec
from typer import Argument, Option

from dubito.app.loading import load_settings
from dubito.app.settings import Settings
from dubito.cli.client import ask_proxy, only_model
from dubito.cli.common import ConfigFlag, JudgeFlag, ModelFlag, ProfileFlag, UpstreamFlag, private_proxy, run
from dubito.core.errors import SetupError
from dubito.core.report import Report


def ask(
    question: Annotated[str, Argument(show_default=False)],
    upstream: UpstreamFlag = None,
    model: ModelFlag = None,
    profile: ProfileFlag = None,
    judge: JudgeFlag = None,
    config: ConfigFlag = None,
    port: Annotated[int | None, Option(help="Where the running proxy listens: 8080 unless set.")] = None,
    explain: Annotated[bool, Option("--explain", help="If there is doubt, find out and show why.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the answer and the whole report as JSON.")] = False,
) -> None:
    """Ask one question, and show the answer with its doubtful claims coloured.

    With no upstream set, it asks the proxy that runs on this machine. It sends OPENAI_API_KEY if that is set.
    """
    settings = load_settings({"upstream": upstream, "profile": profile, "judge": judge, "port": port}, config)
    if not question.strip():
        raise SetupError("The question is empty")
    if judge and not settings.upstreams:
        raise SetupError("--judge needs --upstream: a running proxy keeps the judge that it was started with")
    answer, report = run(_ask(settings, model, question, {"profile": profile, "explain": explain or None}))
    if as_json:
        print(msgspec.json.format(msgspec.json.encode({"answer": answer, "uncertainty": report})).decode())
    else:
        from dubito.cli.display import show  # rich takes a while to import, and `serve` should start fast.

        show(answer, report)


async def _ask(
    settings: Settings, model: str | None, question: str, options: dict[str, object]
) -> tuple[str, Report | None]:
    async def through(url: str) -> tuple[str, Report | None]:
        return await ask_proxy(url, model or await only_model(url), question, uncertainty=options)

    if not settings.upstreams:
        return await through(f"http://127.0.0.1:{settings.port}/v1")
    async with private_proxy(settings) as (_, url):
        return await through(url)
