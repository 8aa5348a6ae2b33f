"""`context: auto` beside `true` on grounded answers, and beside `false` on everyday ones.

    python benchmarks/auto_context.py DATA_DIR

docs/grounding.md describes the method.
"""

import argparse
import asyncio
from collections import Counter
from dataclasses import replace

from grounded import read_grounded
from recorded import engine_with, score

from dubito.core.generation import Generation, Prompt, Token, Turn
from dubito.text.sources import sources_in

SETS = {"ragtruth-qa": None, "faithjudge-qa": 200, "faithjudge-summary": 200}
SURE = -0.001
_MOST_EVERYDAY = 60
POLICY = """You are the assistant of an outdoor shop. Unused items can be returned within 30 days of delivery.
Standard shipping costs $6.95 and is free on orders over $75. Support is open on weekdays, 9 am to 5 pm."""


def with_sure_logprobs(row):
    """The sets have no logprobs. These are the worst case: a model that is sure of every character."""
    tokens = tuple(Token(at, at + 1, SURE) for at in range(len(row.answer.text)))
    return replace(row, answer=Generation(row.answer.text, tokens))


def with_samples(row):
    return replace(row, samples=tuple(Generation(one["text"]) for one in row.fields["samples"]))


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
    if all(row.fields["samples"] for row in rows):
        sampled = list(map(with_samples, rows))
        runs |= {"false, samples": (sampled, {"context": False}), "auto, samples": (sampled, {})}
    for name, (given, options) in runs.items():
        reports = [await score(engine, row, **options) for row in given]
        print(f"  {name:20}{shares(given, reports, True)} | {shares(given, reports, False)}", flush=True)


async def everyday(engine, rows):
    """What `auto` changes on answers that are all taken for right, also under a prompt with other sources."""
    for name, before in {"as sent": (), "under a shop's policy": (Turn("system", POLICY),)}.items():
        given = [replace(row, prompt=Prompt("any", (*before, *row.prompt.turns))) for row in rows]
        given = [row for row in given if sources_in(row.prompt)][:_MOST_EVERYDAY]
        changes = Counter()
        for row in given:
            off, auto = [await score(engine, row, context=context) for context in (False, "auto")]
            changes[f"{off.verdict} to {auto.verdict}"] += 1
        print(
            f"  {name}, {len(given)} of {len(rows)} with sources: {dict(changes.most_common())}", flush=True
        )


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
