"""How often the known cause of a scripted model's doubt is named, through a live proxy.

python -m benchmarks.causes [--trials 100]
"""

import argparse
import asyncio
from collections import Counter

from tests.support.causes import KNOWN, cause_named
from tests.support.proxy import running_proxy
from tests.support.upstream import ScriptedUpstream


async def main(trials):
    for backend in ("generic", "gemini"):  # The second gives no logprobs.
        async with (
            ScriptedUpstream() as upstream,
            running_proxy(upstream.url, upstream={"backend": backend}) as proxy,
        ):
            for beliefs, cause in KNOWN.items():
                # The tests take the seeds below 1,000.
                named = Counter(
                    [await cause_named(proxy, upstream, beliefs, 1000 + n) for n in range(trials)]
                )
                print(
                    f"{backend:<9}{beliefs.__name__:<25}{named[cause] / trials:6.1%}  {dict(named)}",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    asyncio.run(main(parser.parse_args().trials))
