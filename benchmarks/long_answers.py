"""Time and memory against the length of the answer, and how long the event loop stalls meanwhile."""

import asyncio
import re
import statistics
import time
from pathlib import Path

from rig import Connection, canned_upstream, dubito, hardware, request_bytes

PROBE = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"
CASES = {
    "`fast`": {"uncertainty": {"profile": "fast"}},
    "`fast`, streamed": {"uncertainty": {"profile": "fast"}, "stream": True},
    "3 samples as long": {"uncertainty": {"samples": 3}},
}
# Room for samples as long as the answer, and time to score them.
UNLIMITED = {"DUBITO_POLICIES": '{"default": {"max_extra_tokens": 10000000, "deadline_ms": 600000}}'}


def peak_megabytes(server):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


async def timed(server, tokens, fields):
    """Seconds for the reply, and the longest that a health probe had to wait meanwhile."""
    connection, prober, waits = await Connection.to(server), await Connection.to(server), []
    started = time.perf_counter()
    replying = asyncio.create_task(
        connection.send(
            request_bytes(f"What is the history of these bridges? Write {tokens} tokens.", **fields)
        )
    )
    while not replying.done():
        asked = time.perf_counter()
        await prober.send(PROBE)
        waits.append(time.perf_counter() - asked)
        await asyncio.wait([replying], timeout=0.01)
    assert b'"status":"complete"' in replying.result()[1], replying.result()[1][-2000:]
    return time.perf_counter() - started, max(waits)


def main():
    print(hardware())
    print("| | Tokens | Seconds | Peak MB over idle | Longest stall, ms |\n|---|--:|--:|--:|--:|")
    with canned_upstream("--answers", "1", core=None) as upstream:
        for name, fields in CASES.items():
            for tokens in (10_000, 100_000):
                with dubito(upstream, ":memory:", env=UNLIMITED) as proxy:
                    asyncio.run(timed(proxy, 100, fields))
                    idle = peak_megabytes(proxy)
                    asyncio.run(
                        timed(proxy, tokens, fields)
                    )  # The upstream writes its reply on the first call.
                    grown = peak_megabytes(proxy) - idle
                    seconds, stalls = zip(
                        *(asyncio.run(timed(proxy, tokens, fields)) for _ in range(3)), strict=True
                    )
                median, stall = statistics.median(seconds), max(stalls) * 1000
                print(f"| {name} | {tokens:,} | {median:.2f} | {grown:.0f} | {stall:.0f} |", flush=True)


if __name__ == "__main__":
    main()
