"""What a request costs through Dubito, beside a direct call, a bare relay and LiteLLM's proxy.

Each proxy has one core. The contenders take turns in several rounds, so that drift hits them alike.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import uvloop
from rig import (
    CLIENT_CORE,
    HERE,
    PROXY_CORE,
    Connection,
    canned_upstream,
    dubito,
    hardware,
    request_bytes,
    running,
)

ROUNDS, SECONDS, CONNECTIONS = 5, 1.0, 16
LOGPROBS = {"logprobs": True, "top_logprobs": 5}
RIVALS = ("LiteLLM", "LiteLLM, Rust first")
NUMBERS = itertools.count()


async def call(connection, fields, must_hold):
    """Seconds to the whole reply, and to its first token. Every question is new, so no cache helps."""
    request = request_bytes(f"Tell me about the history of bridge number {next(NUMBERS)}.", **fields)
    started = time.perf_counter()
    status, body = await connection.send(request)
    ended = time.perf_counter()
    assert status == 200, body
    assert must_hold in body, body
    return ended - started, connection.first_token_at - started


async def calls(server, fields, must_hold, connections, seconds):
    async def one_client():
        connection, timings = await Connection.to(server), []
        while time.perf_counter() < until:
            timings.append(await call(connection, fields, must_hold))
        connection.transport.close()
        return timings

    started = time.perf_counter()
    until = started + seconds
    timings = [
        t for client in await asyncio.gather(*(one_client() for _ in range(connections))) for t in client
    ]
    return timings, len(timings) / (time.perf_counter() - started)


async def measure(contenders):
    figures = defaultdict(lambda: defaultdict(list))
    for warming in [True] + [False] * ROUNDS:
        for name, (server, fields, must_hold) in contenders.items():
            seconds = 3 * SECONDS if warming else SECONDS
            plain, _ = await calls(server, fields, must_hold, 1, seconds)
            streamed, _ = await calls(server, {**fields, "stream": True}, must_hold, 1, seconds)
            _, rate = await calls(server, fields, must_hold, CONNECTIONS, SECONDS)
            if not warming:
                figures[name]["latency"] += [whole * 1000 for whole, _ in plain]
                figures[name]["first token"] += [first * 1000 for _, first in streamed]
                figures[name]["rate"].append(rate)
    return {
        name: {key: statistics.median(values) for key, values in row.items()} for name, row in figures.items()
    }


def litellm(program, upstream, folder, is_rust):
    model = {"model": "openai/m", "api_base": upstream.url, "api_key": "none"}
    config = {
        "model_list": [{"model_name": "m", "litellm_params": model}],
        "general_settings": {"master_key": "sk-benchmark"},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    environment = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_OFFLINE_MODE": "True",
        "LITELLM_LOG": "ERROR",
        "LITELLM_RUST_FIRST": str(is_rust).lower(),
    }
    command = (program, "--config", folder / "litellm.yaml", "--host", "127.0.0.1")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return running(*command, core=PROXY_CORE, probe="/health/liveliness", env=environment, **quiet)


def report(contenders, figures):
    print(hardware())
    print("| | Median latency, ms | First token, ms | Requests a second | Resident MB | Ready in, s |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, row in figures.items():
        server = contenders[name][0]
        footprint = " | " if name == "Direct" else f"{server.megabytes:.0f} | {server.seconds_to_ready:.1f}"
        print(
            f"| {name} | {row['latency']:.2f} | {row['first token']:.2f} | {row['rate']:,.0f} | {footprint} |"
        )
    bare = figures["Bare relay"]["latency"]
    for profile, relay, asking in [("off", "Bare relay", ""), ("fast", "Decoding relay", " with logprobs")]:
        ours = figures[f"Dubito, `{profile}`"]
        later = (ours["first token"] - figures["Direct"]["first token"]) / bare
        print(f"{profile}: first token {later:.2f} bare-relay latencies after direct")
        print(f"{profile}: latency {ours['latency'] / figures[relay]['latency']:.2f} times that of: {relay}")
        for rival in (name + asking for name in RIVALS if name in figures):
            print(f"{profile}: throughput {ours['rate'] / figures[rival]['rate']:.1f} times that of: {rival}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", help="the `litellm` program of a venv that has litellm[proxy]")
    parser.add_argument("--dubito", help="the `dubito` program of another venv, such as a base install")
    options = parser.parse_args()
    os.sched_setaffinity(0, {CLIENT_CORE})
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        start = stack.enter_context
        upstream = start(canned_upstream())
        relay = (sys.executable, HERE / "bare_relay.py", upstream.url)
        launcher = (options.dubito,) if options.dubito else (sys.executable, "-m", "dubito")
        contenders = {
            "Direct": (upstream, {}, b"Bridge"),
            "Bare relay": (start(running(*relay, core=PROXY_CORE)), {}, b"Bridge"),
            "Decoding relay": (start(running(*relay, "--decode", core=PROXY_CORE)), {}, b"Bridge"),
        }
        for profile, must_hold in [("off", b"Bridge"), ("fast", b'"status":"complete"')]:
            proxy = dubito(
                upstream, folder / profile, "--profile", profile, launcher=launcher, core=PROXY_CORE
            )
            contenders[f"Dubito, `{profile}`"] = (start(proxy), {}, must_hold)
        for name in RIVALS if options.litellm else ():
            rival = start(litellm(options.litellm, upstream, folder, "Rust" in name))
            contenders |= {
                name: (rival, {}, b"Bridge"),
                f"{name} with logprobs": (rival, LOGPROBS, b"Bridge"),
            }
        report(contenders, uvloop.run(measure(contenders)))


if __name__ == "__main__":
    main()
