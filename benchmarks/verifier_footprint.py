"""The memory of a proxy and its child before and after the verifier is used, and how long answers wait.

    python benchmarks/verifier_footprint.py DATA_DIR [--rows 100] [--at-once 1 16]

docs/results/performance.md has the figures.
"""

import argparse
import asyncio
import statistics
import time
from collections import Counter

import aiohttp
from recorded import read_rows
from rig import canned_upstream, dubito, hardware


async def check(session, proxy, row):
    """The seconds that checking one answer against its prompt takes, and how it was judged."""
    body = {name: row.fields[name] for name in ("model", "messages", "answer")}
    body["uncertainty"] = {"profile": "fast", "context": True}
    started = time.perf_counter()
    async with session.post(f"{proxy.url}/uncertainty", json=body) as response:
        report = await response.json()
    lesser = report["skipped"].get("judge")
    return time.perf_counter() - started, lesser["code"] if lesser else report["judge"]


async def measure(proxy, rows, at_once):
    async with aiohttp.ClientSession() as session:
        print(f"Unused: {proxy.megabytes:.0f} MB")
        print("First answer: {:.2f} s, {}".format(*await check(session, proxy, rows[0])))
        for count in at_once:
            checked, most = [], 0
            for start in range(0, len(rows), count):
                checked += await asyncio.gather(
                    *(check(session, proxy, r) for r in rows[start : start + count])
                )
                most = max(most, proxy.megabytes)
            seconds, judges = zip(*checked, strict=True)
            waits = f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"
            print(f"{count} at once: {waits}, at most {most:.0f} MB, {dict(Counter(judges))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--at-once", type=int, nargs="+", default=(1, 16))
    options = parser.parse_args()
    rows = read_rows(options.data_dir, "ragtruth-qa", True)
    # Neighbouring rows share a context, which the verifier would remember.
    rows = [row for start in range(6) for row in rows[start::6]][: options.rows]
    print(hardware())
    with canned_upstream() as upstream, dubito(upstream, ":memory:", "--judge", "auto") as proxy:
        asyncio.run(measure(proxy, rows, options.at_once))
