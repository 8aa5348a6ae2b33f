"""Find the scores that are worth more samples, and write them to the newest scorer's folder.

    python benchmarks/fit_stopping.py DATA_DIR

Run it after fit_answers.py, on whose rows and weights it rests. Among the bands within a budget, it takes
the one that best keeps the ranking and the verdicts of all the samples.
"""

import argparse
import asyncio
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
from fit_answers import SETS
from recorded import WEIGHTS, engine_with, read_rows, score

from dubito.offline.metrics import auroc
from dubito.scoring.sampling import Band, StoppingBands

OUTPUT = WEIGHTS / "stopping.json"
FIRST, MOST = 3, 5
# A round bills the prompt again. One as long as three samples is the worst case, as a longer prompt gets all
# its samples in one call. With a shorter one, the rest of this price stands for the wait.
ROUND = 3
# Stopping early must cost no more than one round of all the samples, and `sampling: after` well under half.
BUDGET = ROUND + MOST
BUDGET_AFTER = 0.45 * BUDGET
# What it costs, in AUROC, to give every answer another verdict than all the samples would.
CHANGED_VERDICT = 0.2
# Samples that all back the answer in other words score less, and everyday traffic is full of those.
REWORDED = 0.35
# Every band holds the threshold, with room on either side.
BANDS = [Band(low / 100, high / 100) for low, high in product(range(10, 46, 5), range(55, 96, 5))]


async def scores_by_count(engine, rows) -> tuple[dict[int, np.ndarray], np.ndarray]:
    reports = [[await score(engine, row, samples=count) for count in (0, FIRST, MOST)] for row in rows]
    table = np.array([[report.score for report in each] for each in reports], dtype=float)
    kept = ~np.isnan(table[:, 1:]).any(axis=1)
    is_wrong = np.array([row.is_wrong for row in rows])
    return dict(zip((0, FIRST, MOST), table[kept].T, strict=True)), is_wrong[kept]


def replay(scores, is_wrong, second: Band, first: Band | None) -> list[float]:
    """AUROC, samples, rounds, and the share of verdicts that all the samples would have given otherwise."""
    starts = np.array([first is None or first.holds(value, 0.5) for value in scores[0]])
    goes_on = starts & [second.holds(value, 0.5) for value in scores[FIRST]]
    final = np.select([goes_on, starts], [scores[MOST], scores[FIRST]], scores[0])
    samples = FIRST * starts.mean() + (MOST - FIRST) * goes_on.mean()
    changed = ((final >= 0.5) != (scores[MOST] >= 0.5)).mean()
    return [auroc(final, is_wrong), samples, starts.mean() + goes_on.mean(), changed]


def best_band(title: str, sets, budget: float, second: Band | None = None) -> Band:
    """Given the band for the second round, it finds the one for the first."""

    def measure(*bands):
        return np.mean([replay(*each, *bands) for each in sets], axis=0)

    bands = [band for band in BANDS if second or band.low >= REWORDED]
    results = {band: measure(second, band) if second else measure(band, None) for band in bands}
    affordable = [
        band for band, (_, samples, rounds, _) in results.items() if samples + ROUND * rounds <= budget
    ]
    best = max(affordable, key=lambda band: results[band][0] - CHANGED_VERDICT * results[band][3])
    rows = {
        f"Always {FIRST}": measure(Band(2, 2), None),
        f"{title}: {best.low} to {best.high}": results[best],
        f"Always {MOST}": measure(Band(0, 1), None) - [0, 0, 1, 0],
    }
    print("| Rule | AUROC | Samples | Rounds | Verdicts changed |\n|---|---|---|---|---|")
    for name, (area, samples, rounds, changed) in rows.items():
        print(f"| {name} | {area:.3f} | {samples:.2f} | {rounds:.2f} | {changed:.1%} |")
    print()
    return best


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    async with engine_with("lexical") as engine:
        sets = [await scores_by_count(engine, read_rows(data, name, held_out=False)) for name in SETS]
    second = best_band("After the first round", sets, BUDGET)
    with_logprobs = [(scores, is_wrong) for scores, is_wrong in sets if not np.isnan(scores[0]).any()]
    first = best_band("Before any sample", with_logprobs, BUDGET_AFTER, second)
    OUTPUT.write_bytes(msgspec.json.format(msgspec.json.encode(StoppingBands(first, second))) + b"\n")


if __name__ == "__main__":
    asyncio.run(main())
