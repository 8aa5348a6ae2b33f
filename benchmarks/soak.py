"""1,000 open streams, then 50,000 requests of which a tenth are aborted and a tenth meet an upstream fault.

Every question holds a number that its answer repeats, so a crossed reply cannot go unnoticed.
"""

import argparse
import asyncio
import json
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import uvloop
from aiohttp import web
from canned_upstream import HEAD, compact
from rig import PROXY_CORE, Connection, dubito, hardware, request_bytes

from dubito.server.hosting import allow_many_connections

CLIENTS, LONGEST_RUN_SECONDS = 64, 1200
FAULTS = ("500", "429", "reset", "cut", "garbage")
# `dubito`, but it prints how many tasks it has when it is signalled.
COUNTING_TASKS = """
import asyncio, signal
signal.signal(signal.SIGUSR1, lambda *_: print(len(asyncio.all_tasks()), flush=True))
from dubito.cli import main
main()
"""


def answer_to(number):
    return [f"Ticket {number} is open.", f" It has {number % 7 + 2} comments."]


class Upstream:
    def __init__(self):
        self.open_streams, self.streams_may_end = 0, asyncio.Event()

    async def chat(self, request):
        body = await request.json()
        number, fate = re.search(r"ticket (\d+), (\w+)", body["messages"][0]["content"]).groups()
        if fate in ("500", "429"):
            return web.json_response(
                {"error": {"message": number}}, status=int(fate), headers={"retry-after": "0"}
            )
        if fate == "garbage":
            return web.Response(body=b"<html>" + number.encode(), status=502)
        if fate == "reset":
            request.transport.abort()
            return web.Response()
        choices = [self._choice([text], "delta", None) for text in answer_to(int(number))]
        if not body.get("stream"):
            if fate == "abort":
                await asyncio.sleep(60)
            whole = self._choice(answer_to(int(number)), "message", "stop")
            data = compact({**HEAD, "choices": [{**whole, "index": n} for n in range(body.get("n", 1))]})
            return web.Response(body=data, content_type="application/json")
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(request)
        await stream.write(_event(choices[0]))
        if fate == "hold":
            self.open_streams += 1
            await self.streams_may_end.wait()
        if fate == "abort":
            await asyncio.sleep(60)
        if fate != "cut":
            await stream.write(
                _event(choices[1]) + _event(self._choice([], "delta", "stop")) + b"data: [DONE]\n\n"
            )
        return stream

    def _choice(self, texts, key, finish_reason):
        logprobs = {"content": [{"token": text, "logprob": -0.01, "top_logprobs": []} for text in texts]}
        return {
            "index": 0,
            key: {"content": "".join(texts)},
            "logprobs": logprobs,
            "finish_reason": finish_reason,
        }


def _event(choice):
    return b"data: " + compact({**HEAD, "choices": [choice]}) + b"\n\n"


def is_right(number, fate, is_stream, status, data):
    if fate in ("500", "429", "garbage"):
        return status == (502 if fate == "garbage" else int(fate)) and str(number).encode() in data
    if fate in ("reset", "cut"):
        return b'"code":"upstream_' in data and b"uncertainty" not in data
    parts = [json.loads(line[6:]) for line in data.splitlines() if line.startswith(b"data: {")] or [
        json.loads(data)
    ]
    text = "".join(part["choices"][0]["delta" if is_stream else "message"]["content"] for part in parts)
    report = parts[-1]["uncertainty"]
    claims = " ".join(claim["text"] for claim in report["claims"])
    # A crossed sample would name another ticket, and so be a second meaning.
    return (
        text == claims == "".join(answer_to(number))
        and len(report["alternatives"]) <= 1
        and report["verdict"] == "pass"
    )


async def client(proxy, numbers, outcomes, only_fate=None):
    connection = await Connection.to(proxy)
    for number in numbers:
        fate = only_fate or {0: "abort", 1: FAULTS[number // 10 % len(FAULTS)]}.get(number % 10, "fine")
        is_stream = fate in ("hold", "cut") or number // 50 % 2 == 0
        replying = connection.send(request_bytes(f"What about ticket {number}, {fate}?", stream=is_stream))
        if fate == "abort":
            replying = asyncio.create_task(replying)
            await asyncio.sleep(
                number % 70 / 500
            )  # At any point from before the upstream call to mid-stream.
            replying.cancel()
            connection.transport.abort()
            connection = await Connection.to(proxy)
            outcomes["aborted"] += 1
        elif is_right(number, fate, is_stream, *(reply := await replying)):
            outcomes["faults relayed" if fate in FAULTS else "right"] += 1
        else:
            outcomes["WRONG"] += 1
            print(f"Ticket {number}, {fate}: {reply!r:.3000}", file=sys.stderr)
    connection.transport.close()


async def footprint(proxy, when, idle_seconds=10):
    await asyncio.sleep(idle_seconds)  # Idle upstream connections close within eight seconds.
    proxy.process.send_signal(signal.SIGUSR1)
    tasks = int(await asyncio.to_thread(proxy.process.stdout.readline))
    print(
        f"| {when} | {proxy.megabytes:.0f} | {tasks:,} | {len(proxy.process.net_connections()):,} |",
        flush=True,
    )


async def soak(proxy, upstream, options):
    outcomes = Counter()

    async def traffic(numbers):
        await asyncio.gather(*(client(proxy, numbers, outcomes) for _ in range(CLIENTS)))

    print("| | Resident MB | Tasks | Sockets |\n|---|--:|--:|--:|")
    await traffic(iter(range(10**6, 10**6 + 2000)))
    await footprint(proxy, "After 2,000 requests to warm up")
    outcomes.clear()
    held = asyncio.gather(*(client(proxy, [2 * 10**6 + n], outcomes, "hold") for n in range(options.streams)))
    while upstream.open_streams < options.streams and not held.done():  # noqa: ASYNC110 - a count, not an event
        await asyncio.sleep(0.1)
    await footprint(proxy, f"With {options.streams:,} streams open", idle_seconds=1)
    upstream.streams_may_end.set()
    await held
    await footprint(proxy, "After they ended")
    started, half = time.perf_counter(), options.requests // 2
    for numbers in (range(half), range(half, options.requests)):
        await traffic(iter(numbers))
        await footprint(proxy, f"After {numbers.stop:,} requests")
    print(dict(outcomes), f"in {time.perf_counter() - started - 20:.0f} s")
    return outcomes["WRONG"]


async def main(options):
    print(hardware())
    upstream, app = Upstream(), web.Application()
    app.router.add_post("/v1/chat/completions", upstream.chat)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    address = SimpleNamespace(url=f"http://127.0.0.1:{runner.addresses[0][1]}/v1")
    how = {"launcher": (sys.executable, "-c", COUNTING_TASKS), "core": PROXY_CORE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as folder,
        dubito(address, Path(folder) / "store", stderr=None, **how) as proxy,
    ):
        async with asyncio.timeout(LONGEST_RUN_SECONDS):
            return await soak(proxy, upstream, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--requests", type=int, default=50_000)
    allow_many_connections()
    sys.exit(bool(uvloop.run(main(parser.parse_args()))))
