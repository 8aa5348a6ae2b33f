"""Compare a server's teacher-forced logprobs with the embedded backend's on the same weights.

python benchmarks/forcing.py URL MODEL WEIGHTS [--capture FILE]
"""

import argparse
import asyncio
import json
from pathlib import Path

from dubito.app.settings import Settings
from dubito.app.wiring import Dubito
from dubito.upstream.budget import Budget
from dubito.upstream.exchange import Exchange
from dubito.upstream.http import Address, HttpTransport
from dubito.upstream.probe import UpstreamProbe
from dubito.upstream.target import Caller
from dubito.upstream.transport import read_all
from dubito.wire.chat import CHAT
from dubito.wire.completions import COMPLETIONS
from dubito.wire.objects import raw

CASES = (
    (CHAT, "What is the capital of France?", "The capital of France is Paris."),
    (CHAT, "Repeat: It opened in 1912.", "It opened in 1912."),
    (CHAT, "What does it cost?", "€5 in Zürich, or 東京で600円 🙂"),
    (CHAT, "List two rivers.", "1. The Nile\n2. The Amazon\n"),
    (CHAT, "\n", "The Hotel Marvolio in Lisbon opened in 1995. It was built by Ada Quimby."),
    (COMPLETIONS, "The capital of France is", " Paris, on the Seine."),
)


class Capturing(HttpTransport):
    """Keeps the body of each call and of its reply, by sending each twice."""

    captured = ()

    async def send(self, call):
        reply = await read_all(await super().send(call))
        self.captured += ({"path": call.route, "request": json.loads(call.body), "body": reply.decode()},)
        return await super().send(call)


async def forced(dubito, model, api, question, text):
    body = {"messages": [{"role": "user", "content": question}]} if api is CHAT else {"prompt": question}
    request = api.read_request({name: raw(value) for name, value in {**body, "model": model}.items()}, model)
    probe = UpstreamProbe(Exchange.of(Caller(dubito.upstreams), request, Budget(10_000)))
    return await probe.force(request.prompt.messages, text)


async def compare(given):
    upstreams = {
        "served": {"url": given.url, "models": [given.model]},
        "embedded": {"url": f"local:{given.weights}"},
    }
    server, gaps = Capturing(Address(given.url)), []
    settings = Settings(upstreams=upstreams, judge="lexical", store=":memory:")
    async with Dubito(settings, {given.url: server}) as dubito:
        await dubito.load()
        for case in CASES:
            served, own = [await forced(dubito, model, *case) for model in (given.model, given.weights)]
            gaps += [abs(a.logprob - b.logprob) for a, b in zip(served, own, strict=True)]
            server.captured[-1]["embedded"] = [round(token.logprob, 5) for token in own]
    print(f"{len(gaps)} tokens of {len(CASES)} texts: logprobs differ by at most {max(gaps):.6f}")
    return server.captured


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("url", "model", "weights"):
        parser.add_argument(name)
    parser.add_argument("--capture", type=Path, help="Write the server's replies here, for the tests.")
    arguments = parser.parse_args()
    calls = asyncio.run(compare(arguments))
    if arguments.capture:
        arguments.capture.write_text("".join(json.dumps(call) + "\n" for call in calls))
