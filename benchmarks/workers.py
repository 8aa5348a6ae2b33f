"""How throughput under `fast` grows with `--workers`. The client, the upstream and Redis share the cores.

python benchmarks/workers.py [--workers 1 2 4]
"""

import argparse
import statistics
import subprocess
import tempfile

import uvloop
from overhead import calls
from rig import canned_upstream, dubito, hardware

ROUNDS, SECONDS, CONNECTIONS = 5, 3, 32


def rate(proxy):
    return uvloop.run(calls(proxy, {}, b'"status":"complete"', CONNECTIONS, SECONDS))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    counts = parser.parse_args().workers
    print(f"{hardware()}\n| Workers | Requests a second | Resident MB |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, canned_upstream(core=None) as upstream:
        command = "redis-server", "--port", "0", "--unixsocket", f"{folder}/redis.sock", "--save", ""
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as redis:
            try:
                for count in counts:
                    store = f"unix://{folder}/redis.sock"
                    with dubito(upstream, store, "--profile", "fast", "--workers", count) as proxy:
                        _, *rates = [rate(proxy) for _ in range(ROUNDS + 1)]
                        print(
                            f"| {count} | {statistics.median(rates):,.0f} | {proxy.megabytes:.0f} |",
                            flush=True,
                        )
            finally:
                redis.terminate()


if __name__ == "__main__":
    main()
