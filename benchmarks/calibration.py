"""Whether the guarantees of `dubito calibrate` hold on answers that it never saw, and what they cost.

    python benchmarks/calibration.py DATA_DIR [--judge nli]

Each random split gives half of a file's questions to the command's own fitting and certifying, and tests the
result on the other half. The llama2 and smollm2 files were also used to fit the shipped weights.
"""

import argparse
import asyncio
import random
from itertools import product
from pathlib import Path
from statistics import fmean, median

from msgspec.structs import replace
from recorded import engine_with, is_held_out
from scipy.stats import binom

from dubito.core.errors import SetupError
from dubito.offline.calibrate.examples import from_records, split
from dubito.offline.calibrate.fitting import WantedBounds, calibrate, labelled
from dubito.offline.calibrate.report import held_out, kept_claims
from dubito.offline.outcomes import RecordScorer, score
from dubito.offline.reader import read_records
from dubito.policy.options import Options
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.upstream.target import Caller

ANSWERS = [
    ("triviaqa-mistral-7b", "balanced", 0.25),
    ("triviaqa-mistral-7b", "thorough", 0.20),
    ("triviaqa-llama2-7b", "balanced", 0.25),
    ("triviaqa-llama2-7b", "thorough", 0.20),
    ("triviaqa-smollm2-1.7b", "balanced", 0.40),
]
WITNESSED = ("triviaqa-mistral-7b", "triviaqa-llama2-7b", 0.15)
CLAIMS = [("wikibio-gpt3", "thorough", False, 0.2), ("ragtruth-qa", "fast", True, 0.1)]


async def examples_of(options, name, profile, context=False, witness=None, held_out=False):
    records = read_records(options.data / "recorded" / f"{name}.jsonl")
    records = [record for record in records if not held_out or is_held_out({"id": record.id})]
    plan = Planner(Policy(deadline_ms=3_600_000), 20, ()).plan(Options(profile=profile, context=context))
    if witness:
        theirs = {one.id: one.samples for one in read_records(options.data / "recorded" / f"{witness}.jsonl")}
        records = [replace(record, witnesses={witness: theirs[record.id]}) for record in records]
        plan = plan.with_witnesses([witness])
    records = [record for record in records if len(record.samples) >= plan.max_samples]
    random.Random(0).shuffle(records)  # Of several models' answers to a question, only the first counts.
    async with engine_with(options.judge) as engine:
        scorer = RecordScorer(engine, Caller([]))
        outcomes = [await score(replace(record, model=name), scorer, plan) for record in records]
    return from_records(name, records, outcomes, "", []).examples


def halves(examples, splits):
    for seed in range(splits):
        shuffled = random.Random(seed).sample(examples, len(examples))
        yield split(shuffled[: len(shuffled) // 2], salt=str(seed)), shuffled[len(shuffled) // 2 :]


def answer_figures(examples, max_error, splits):
    failed, passes, eces = 0, [], []
    for known, unseen in halves(examples, splits):
        try:
            calibration = calibrate(known, WantedBounds(max_error))
        except SetupError:  # No certificate is no failure of the guarantee, but nothing passes.
            passes.append(0)
            continue
        scored = [example for example in unseen if example.seen.score is not None]
        passed, wrong = labelled(calibration, scored).passed(calibration.threshold)
        failed += binom.sf(wrong - 1, passed, max_error) <= 0.05
        passes.append(passed / len(unseen))
        eces.append(held_out(calibration, unseen).ece)
    ece = f"{fmean(eces):.3f}" if eces else "–"
    return f"{len(eces) / splits:.1%} | {failed / splits:.1%} | {median(passes):.1%} | {ece}"


def claim_figures(examples, max_error, splits):
    found = [
        kept_claims(calibrate(known, WantedBounds(claim_error=max_error)), unseen)
        for known, unseen in halves(examples, splits)
    ]
    kept, with_false = map(fmean, zip(*found, strict=True))
    return f"{with_false:.1%} | {kept:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--judge", default="lexical")
    parser.add_argument("--splits", type=int, default=200)
    options = parser.parse_args()
    print("| File | Answers | Wrong | Profile | Bound | Certified | Failed | Median passed | Mean ECE |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|")
    for name, profile, bound in ANSWERS:
        examples = asyncio.run(examples_of(options, name, profile))
        head = f"`{name}` | {len(examples):,} | {fmean(e.is_wrong for e in examples):.0%} | `{profile}`"
        print(f"| {head} | {bound:.0%} | {answer_figures(examples, bound, options.splits)} |", flush=True)
    for profile, is_unseen in product(("balanced", "thorough"), (False, True)):
        name, witness, bound = WITNESSED
        examples = asyncio.run(examples_of(options, name, profile, witness=witness, held_out=is_unseen))
        head = f"`{name}` | {len(examples):,} | {fmean(e.is_wrong for e in examples):.0%} | `{profile}`"
        print(
            f"| {head}, a witness | {bound:.0%} | {answer_figures(examples, bound, options.splits)} |",
            flush=True,
        )
    print("\n| File | Answers | Profile | `--claim-error` | Answers with a false claim kept | Claims kept |")
    print("|---|--:|---|--:|--:|--:|")
    for name, profile, context, bound in CLAIMS:
        examples = asyncio.run(examples_of(options, name, profile, context))
        head = f"`{name}` | {len(examples):,} | `{profile}`{', with context' * context}"
        print(f"| {head} | {bound:.0%} | {claim_figures(examples, bound, options.splits)} |", flush=True)


if __name__ == "__main__":
    main()
