"""`dubito ask`, and its small client of the proxy, which `check` and the demo use too."""

from typing import Annotated, Any

import aiohttp
import msgspec
from typer import Argument, Option

from dubito.app.loading import load_settings
from dubito.app.settings import Settings
from dubito.cli import flags
from dubito.cli.common import key_headers, printable, private_proxy, run
from dubito.core.errors import SetupError
from dubito.core.report import Report


def ask(
    question: Annotated[str, Argument(show_default=False)],
    upstream: flags.Upstream = None,
    model: flags.Model = None,
    profile: flags.Profile = None,
    judge: flags.Judge = None,
    config: flags.Config = None,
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


class _Unreachable(SetupError):
    """No proxy, or no upstream, answers."""


async def ask_proxy(url: str, model: str, question: str, **fields: object) -> tuple[str, Report | None]:
    """Ask the proxy at `url` one question, and return the answer with its report."""
    body = {"model": model, "messages": [{"role": "user", "content": question}], **fields}
    reply = await _call("POST", url, "/chat/completions", body)
    try:
        message = reply["choices"][0]["message"]
        report = msgspec.convert(reply.get("uncertainty"), Report | None)
        return message.get("content") or message.get("refusal") or "", report
    except (LookupError, TypeError, AttributeError, msgspec.ValidationError):
        raise SetupError("The reply is not a chat completion. Is the upstream's base URL right?") from None


async def only_model(url: str) -> str:
    """The one model that the proxy at `url` lists."""
    try:
        names = [str(model["id"]) for model in (await _call("GET", url, "/models", None))["data"]]
    except _Unreachable:
        raise
    except (SetupError, LookupError, TypeError) as error:
        reason = f" ({error})" if isinstance(error, SetupError) else ""
        raise SetupError(f"The upstream did not list its models{reason}. Name one with --model") from None
    if len(names) != 1:
        some = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
        raise SetupError(
            f"The upstream has {len(names)} models. Name one with --model or DUBITO_MODEL: {some}"
        )
    return names[0]


async def _call(method: str, url: str, path: str, body: object) -> Any:
    headers = {name.decode(): value.decode() for name, value in key_headers()}
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=10)
    try:
        async with aiohttp.request(
            method, url + path, json=body, headers=headers, timeout=timeout
        ) as response:
            data = await response.read()
    except (aiohttp.ClientError, OSError, ValueError):
        raise _Unreachable(
            f"No Dubito answers at {url}. Start one with `dubito serve`, or give --upstream"
        ) from None
    try:
        reply = msgspec.json.decode(data)
    except msgspec.DecodeError:
        raise SetupError(
            f"The upstream answered {response.status}, and not in JSON. Is its base URL right?"
        ) from None
    if response.status == 200:
        return reply
    error = reply.get("error", reply) if isinstance(reply, dict) else reply
    message = " ".join(str(error.get("message", error) if isinstance(error, dict) else error).split())
    if isinstance(error, dict) and error.get("code") == "upstream_unreachable":
        raise _Unreachable(message)
    hint = " Set OPENAI_API_KEY to send a key." if response.status == 401 and not headers else ""
    raise SetupError(f"{response.status}: {printable(message)[:500]}{hint}")
