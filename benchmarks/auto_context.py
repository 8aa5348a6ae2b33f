"""`context: auto` beside `true` on grounded answers.

    python benchmarks/auto_context.py DATA_DIR

docs/results/grounding.md describes the method.
"""

import argparse
import asyncio
from collections import Counter
from dataclasses import replace

from grounded import read_grounded
from recorded import engine_with, score

from dubito.core.generation import Generation, Token
from dubito.text.sources import sources_in

SETS = {"ragtruth-qa": None, "faithjudge-qa": 200, "faithjudge-summary": 200}
SURE = -0.001


def with_sure_logprobs(row):
    """The sets have no logprobs. These are the worst case: a model that is sure of every character."""
    tokens = tuple(Token(at, at + 1, SURE) for at in range(len(row.answer.text)))
    return replace(row, answer=Generation(row.answer.text, tokens))


def shares(rows, reports, is_wrong):
    verdicts = Counter(
        one.verdict for row, one in zip(rows, reports, strict=True) if row.is_wrong == is_wrong
    )
    each = (f"{verdicts[name] / verdicts.total():4.0%} {name}" for name in ("flag", "pass", "unscored"))
    return f"{', '.join(each)} of {verdicts.total():3} {'wrong' if is_wrong else 'right'}"


async def grounded(engine, rows):
    runs = {
        "true": (rows, {"profile": "fast", "context": True}),
        "auto": (rows, {"profile": "fast"}),
        "auto, sure logprobs": (list(map(with_sure_logprobs, rows)), {"profile": "fast"}),
    }
    for name, (given, options) in runs.items():
        reports = [await score(engine, row, **options) for row in given]
        print(f"  {name:20}{shares(given, reports, True)} | {shares(given, reports, False)}", flush=True)


async def main(arguments):
    async with engine_with("verifier") as engine:
        for name, most in SETS.items():
            rows = read_grounded(arguments.data_dir, name, not arguments.fitting_rows, arguments.rows or most)
            found = Counter(one.purpose if (one := sources_in(row.prompt)) else None for row in rows)
            print(f"{name}, sources found for: {dict(found)}")
            await grounded(engine, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--rows", type=int, help="the most of each set")
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    asyncio.run(main(parser.parse_args()))
