"""How much longer a reply takes with five samples, when the upstream needs 500 ms for each call."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from rig import Connection, canned_upstream, dubito, hardware, request_bytes

CALLS = 20


async def median_milliseconds(server, must_hold, **fields):
    connection, timings = await Connection.to(server), []
    for number in range(CALLS + 1):
        started = time.perf_counter()
        _, body = await connection.send(request_bytes(f"Tell me about bridge number {number}.", **fields))
        timings.append((time.perf_counter() - started) * 1000)
        assert must_hold in body, body
    return statistics.median(timings[1:])


def main():
    print(hardware())
    with (
        tempfile.TemporaryDirectory() as folder,
        canned_upstream("--delay", "0.5", "--answers", "2") as upstream,
    ):
        direct = asyncio.run(median_milliseconds(upstream, b"Bridge"))
        print(f"direct: {direct:.0f} ms")
        for way, backend in [("one call with n", "generic"), ("five single calls", "ollama")]:
            config = Path(folder) / "dubito.yaml"
            config.write_text(f"upstreams: {{main: {{url: '{upstream.url}', backend: {backend}}}}}")
            with dubito(None, Path(folder) / "store", "--config", config) as proxy:
                ours = asyncio.run(median_milliseconds(proxy, b'"samples":5', uncertainty={"samples": 5}))
            print(f"{way}: {ours:.0f} ms, {ours / direct:.3f} times direct")


if __name__ == "__main__":
    main()
