"""The commands' own small client of the proxy."""

import os
from typing import Any

import aiohttp
import msgspec

from dubito.core.errors import SetupError
from dubito.core.report import Report


class Unreachable(SetupError):
    pass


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
    except Unreachable:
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


def key_headers() -> list[tuple[bytes, bytes]]:
    """The header that sends `OPENAI_API_KEY`, as an SDK would."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return [(b"authorization", f"Bearer {key}".encode())] if key else []


async def _call(method: str, url: str, path: str, body: object) -> Any:
    headers = {name.decode(): value.decode() for name, value in key_headers()}
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=10)
    try:
        async with aiohttp.request(
            method, url + path, json=body, headers=headers, timeout=timeout
        ) as response:
            data = await response.read()
    except (aiohttp.ClientError, OSError, ValueError):
        raise Unreachable(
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
        raise Unreachable(message)
    hint = " Set OPENAI_API_KEY to send a key." if response.status == 401 and not headers else ""
    raise SetupError(f"{response.status}: {printable(message)[:500]}{hint}")


def printable(text: str) -> str:
    """`text` without the control characters that could drive a terminal. Offsets stay as they are."""
    return "".join(" " if char == "\r" else "\ufffd" if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return (char < " " and char not in "\n\t") or "\x7f" <= char <= "\x9f" or char in "\u202d\u202e"
