"""Each scorer on the short answers of all held-out questions, with the `lexical` judge.

    python benchmarks/short_answers.py DATA_DIR [--fitting-rows]

docs/results/README.md describes the data.
"""

import argparse
import asyncio

import numpy as np
from detection import SETS, WITH_LOGPROBS, WORKED, labels, ranked
from recorded import engine_with, read_rows, score

from dubito.offline.metrics import auroc, bootstrap_interval
from dubito.scoring.scorers import SCORERS

CHOICES, SURE_MODEL = "mmlu-logprobs", "gpt4o"
RUNS = [
    *((name, profile) for name in (*SETS, WITH_LOGPROBS) for profile in ("balanced", "thorough")),
    *((WITH_LOGPROBS, "fast"), (WORKED, "balanced"), (CHOICES, "fast")),
]


async def cell(rows, scorer, profile):
    async with engine_with("lexical", scorer=scorer) as engine:
        reports = [await score(engine, row, {"scorer": scorer.version}, profile=profile) for row in rows]
    scores, wrong = ranked(report.score for report in reports), labels(rows)
    low, high = bootstrap_interval(scores, wrong, auroc)
    flagged = np.array([report.verdict == "flag" for report in reports])
    shares = f"{flagged[wrong].mean():.0%}, {flagged[~wrong].mean():.0%}"
    samples = np.mean([report.usage.samples for report in reports])
    return f"{auroc(scores, wrong):.3f} ({low:.3f} to {high:.3f}); {shares}; {samples:.1f}"


async def main(arguments):
    print(
        "AUROC; wrong and right answers flagged; samples\n"
        "\n| Set | Profile | Scorer 1 | Scorer 2 |\n|---|---|---|---|"
    )
    for name, profile in RUNS:
        rows = read_rows(arguments.data_dir, name, held_out=not arguments.fitting_rows)
        rows = [row for row in rows if name != CHOICES or row.fields["model"] == SURE_MODEL]
        cells = [await cell(rows, scorer, profile) for scorer in SCORERS.values()]
        print(f"| `{name}` ({len(rows):,}) | `{profile}` | {' | '.join(cells)} |", flush=True)
    raw = [-row.answer.tokens[0].logprob for row in rows]
    print(f"\nOn {CHOICES}, the raw logprob has an AUROC of {auroc(raw, labels(rows)):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--fitting-rows", action="store_true", help="the only ones to look at while tuning")
    asyncio.run(main(parser.parse_args()))
