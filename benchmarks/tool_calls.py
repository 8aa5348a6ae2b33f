"""How well wrong tool calls are told from right ones with default settings, by each scorer.

    python benchmarks/tool_calls.py DATA_DIR [--pairs] [--even]

The rules were written with the questions of even id in view, and the figures are on the odd ones. BFCL has
one answer from each model, so two other models' answers stand in for samples. `--pairs` tries every pair.
"""

import argparse
import asyncio
import json
from collections import defaultdict
from itertools import combinations

import numpy as np
from recorded import Row, engine_with, is_held_out, read_lines, score
from sklearn.metrics import roc_auc_score

from dubito.scoring.scorers import NEWEST, SCORERS
from dubito.wire.chat import CHAT
from dubito.wire.given import read_given
from dubito.wire.objects import members

SERVED = "gpt-4o-2024-08-06"
# The strongest other model of the same maker, and the strongest of another.
SAMPLED = ("gpt-4-turbo-2024-04-09", "claude-3-5-sonnet-20240620")
RESAMPLES = 1000
# An answer with no score is neither flagged nor passed, so it ranks between the two.
UNSCORED = 0.49995


def rows_of(data_dir, name, held_out):
    for line in read_lines(data_dir, name):
        if is_held_out(fields := json.loads(line)) == held_out:
            yield Row(
                fields, CHAT.read_request(members(line), fields["model"]).prompt, read_given(line).answer, []
            )


def by_request(rows):
    """One question may be asked with several sets of tools."""
    requests = defaultdict(dict)
    for row in rows:
        requests[row.fields["id"], row.fields["task"], row.prompt.schemas][row.fields["model"]] = row
    return list(requests.values())


def with_samples(requests, models):
    served = ((answers[SERVED], [answers[model].answer for model in models]) for answers in requests)
    return [Row(row.fields, row.prompt, row.answer, samples) for row, samples in served]


async def reports_on(rows, scorer, **options):
    async with engine_with("lexical", scorer=scorer) as engine:
        policy = {"scorer": scorer.version}
        return [await score(engine, row, policy, **options) for row in rows]


def figures(rows, reports, weights=None):
    """AUROC, the shares of wrong and of right answers that are flagged, and the share with no score."""
    wrong = np.array([row.is_wrong for row in rows])
    weights = np.ones(len(rows)) if weights is None else weights
    ranks = np.array([UNSCORED if report.score is None else report.score for report in reports])
    flagged = np.array([report.verdict == "flag" for report in reports])
    return (
        roc_auc_score(wrong, ranks, sample_weight=weights),
        np.average(flagged[wrong], weights=weights[wrong]),
        np.average(flagged[~wrong], weights=weights[~wrong]),
        np.average(ranks == UNSCORED, weights=weights),
    )


def table_row(name, version, rows, reports):
    """Rows that share an id are not independent, so whole questions are resampled."""
    ids, question = np.unique([row.fields["id"] for row in rows], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(ids), [1 / len(ids)] * len(ids), RESAMPLES)
    low, high = np.percentile(
        [figures(rows, reports, times[question]) for times in draws], [2.5, 97.5], axis=0
    )
    auroc, wrong, right, unscored = figures(rows, reports)
    cells = (
        f"{name}: {len(rows)}, {sum(row.is_wrong for row in rows)} wrong",
        str(version),
        f"{auroc:.2f} ({low[0]:.2f} to {high[0]:.2f})",
        f"{wrong:.0%} ({low[1]:.0%} to {high[1]:.0%})",
        f"{right:.0%} ({low[2]:.0%} to {high[2]:.0%})",
        f"{unscored:.0%}",
    )
    return f"| {' | '.join(cells)} |"


async def over_pairs(requests):
    calling = [answers for answers in requests if answers[SERVED].answer.tool_calls]
    print("\n| Samples | AUROC | Wrong, flagged | Right, flagged |\n|---|---|---|---|")
    for pair in combinations(sorted(calling[0].keys() - {SERVED}), 2):
        rows = with_samples(calling, pair)
        auroc, wrong, right, _ = figures(rows, await reports_on(rows, NEWEST, samples=len(pair)))
        print(f"| {', '.join(pair)} | {auroc:.2f} | {wrong:.0%} | {right:.0%} |", flush=True)


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--pairs", action="store_true")
    parser.add_argument("--even", action="store_true", help="the questions that the rules were written on")
    given = parser.parse_args()
    requests = by_request(rows_of(given.data_dir, "bfcl", not given.even))
    answers = with_samples(requests, SAMPLED)
    sets = {
        "BFCL, calls": ([row for row in answers if row.answer.tool_calls], len(SAMPLED)),
        "BFCL, with answers in prose": (answers, len(SAMPLED)),
        "tau-bench, no samples": (list(rows_of(given.data_dir, "taubench-writes", not given.even)), 0),
    }
    print(
        "| Answers | Scorer | AUROC | Wrong, flagged | Right, flagged | Unscored |\n|---|---|---|---|---|---|"
    )
    for name, (rows, samples) in sets.items():
        for version, scorer in SCORERS.items():
            print(table_row(name, version, rows, await reports_on(rows, scorer, samples=samples)), flush=True)
    if given.pairs:
        await over_pairs(requests)


if __name__ == "__main__":
    asyncio.run(main())
