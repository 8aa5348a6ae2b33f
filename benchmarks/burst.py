"""What a burst, a huge context or large bodies cost everyone else."""

import argparse
import asyncio
import collections
import json
import multiprocessing
import sys
import tempfile
import time

import uvloop
from canned_upstream import answer_tokens
from rig import PROXY_CORE, Connection, canned_upstream, dubito, hardware, request_bytes

MILLION_TOKENS = 4_500_000
DEADLINES_MS = {"burst": 2000, "huge": 500}
BURST_BOUNDS = "every reply within 6 s, no pause over 250 ms, at most 250 MB over idle"


def context(seed, characters):
    return "".join(answer_tokens(seed, characters // 4))[:characters]


def grounded(seed, characters, **fields):
    options = {"context": [context(1000 + seed, characters)]}
    return request_bytes(f"Tell me of bridge {seed}.", uncertainty=options, **fields)


async def timed(proxy, request, connection=None):
    """The seconds until the reply, and what came of it."""
    connection = connection or await Connection.to(proxy)
    started = time.perf_counter()
    status, body = await connection.send(request)
    seconds = time.perf_counter() - started
    connection.transport.close()
    reply = json.loads(body)
    if status != 200:
        return seconds, f"{status} {reply['error']['code']}"
    report = reply["uncertainty"]
    codes = {name: why["code"] for name, why in report["skipped"].items()}
    if "score" in codes:
        return seconds, f"unscored ({codes['score']})"
    lacks = next((name for name in ("context", "samples") if name in codes), None)
    return seconds, f"{report['verdict']} without the {lacks} ({codes[lacks]})" if lacks else "scored"


async def at_once(proxy, requests):
    connections = [await Connection.to(proxy) for _ in requests]
    results = await asyncio.gather(*(timed(proxy, *pair) for pair in zip(requests, connections, strict=True)))
    counts = collections.Counter(outcome for _, outcome in results)
    outcomes = "; ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
    return f"slowest reply {max(results)[0]:.2f} s: {outcomes}"


class Bystander(Connection):
    """Another caller's stream, which gets a token every 10 ms."""

    last, longest_pause = None, 0

    def on_body(self, part):
        now = time.perf_counter()
        self.longest_pause, self.last = max(self.longest_pause, now - (self.last or now)), now


async def watch(proxy, pipe):
    """Send the longest pause of a stream and the proxy's peak memory, once the pipe says to."""
    stream, peak = await Bystander.to(proxy), 0
    request = request_bytes("Never stop", model="other", stream=True, uncertainty={"profile": "fast"})
    streaming = asyncio.create_task(stream.send(as_neighbour(request)))
    await asyncio.sleep(0.3)
    pipe.send("ready")
    while not pipe.poll():
        peak = max(peak, proxy.process.memory_info().rss / 2**20)
        await asyncio.sleep(0.02)
    assert not streaming.done()
    stream.on_body(b"")
    pipe.send((stream.longest_pause, peak))


def measure(case, proxy):
    """The stream has its own process and upstream, so that only the proxy can pause it."""
    (ours, theirs), idle = multiprocessing.Pipe(), proxy.megabytes
    watcher = multiprocessing.get_context("fork").Process(target=lambda: uvloop.run(watch(proxy, theirs)))
    watcher.start()
    try:
        ours.recv()
        before = cpu_seconds(proxy)
        print(case.__doc__, uvloop.run(case(proxy)), sep="\n  ")
        ours.send("stop")
        pause, peak = ours.recv()
    finally:
        watcher.terminate()
    print(f"  {cpu_seconds(proxy) - before:.2f} s of CPU in all")
    print(f"  longest pause of another stream {pause * 1000:.0f} ms")
    print(f"  peak memory {peak - idle:.0f} MB over {idle:.0f} MB idle", flush=True)


def cpu_seconds(proxy):
    return sum(proxy.process.cpu_times()[:2])


def as_neighbour(request):
    return request.replace(b"sk-benchmark", b"sk-neighbour", 1)


async def burst(proxy):
    """400 requests at once with 16,000-character contexts, deadline 2 s"""
    return await at_once(proxy, [grounded(seed, 16_000) for seed in range(400)])


async def choices(proxy):
    """One such request with n: 16, deadline 10 s"""
    return await at_once(proxy, [grounded(0, 16_000, n=16)])


async def huge(proxy):
    """A context of a million tokens, deadline 0.5 s"""
    return await at_once(proxy, [grounded(0, MILLION_TOKENS)])


async def leaving(proxy):
    """Six such contexts whose clients leave after 2 s, deadline 10 s"""
    request, neighbour = grounded(0, MILLION_TOKENS), as_neighbour(grounded(1, 30_000))
    connections = [await Connection.to(proxy) for _ in range(6)]
    sent = [asyncio.create_task(connection.send(request)) for connection in connections]
    await asyncio.sleep(1)
    waiting = asyncio.create_task(timed(proxy, neighbour))
    await asyncio.sleep(1)
    for task, connection in zip(sent, connections, strict=True):
        task.cancel()
        connection.transport.abort()
    before, left = 0, cpu_seconds(proxy)
    while (used := cpu_seconds(proxy)) - before > 0.08:
        before = used
        await asyncio.sleep(0.5)
    seconds, outcome = await waiting
    return f"{used - left:.2f} s of CPU after that; a neighbour's reply took {seconds:.2f} s: {outcome}"


async def images(proxy):
    """100 requests at once with a 3 MB image, to a model that takes 2 s"""
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 3 * 2**20}}
    return await at_once(proxy, [request_bytes([{"type": "text", "text": "Which bridge?"}, image])] * 100)


CASES = {case.__name__: case for case in (burst, choices, huge, leaving, images)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    parser.add_argument("--python", default=sys.executable, help="the Python whose Dubito is measured")
    options = parser.parse_args()
    print(hardware(), f"The burst's bounds: {BURST_BOUNDS}", sep="\n")
    for name in options.cases:
        with (
            canned_upstream("--delay", 2 if name == "images" else 0, "--answers", 20) as main,
            canned_upstream() as other,
            tempfile.NamedTemporaryFile("w", suffix=".yaml") as config,
        ):
            upstreams = {"other": {"url": other.url, "models": ["other"]}, "main": {"url": main.url}}
            policy = {"deadline_ms": DEADLINES_MS.get(name, 10_000)}
            json.dump({"upstreams": upstreams, "policies": {"default": policy}}, config)
            config.flush()
            launcher = (options.python, "-m", "dubito")
            with dubito(
                None, ":memory:", "--config", config.name, launcher=launcher, core=PROXY_CORE
            ) as proxy:
                measure(CASES[name], proxy)
