"""Dubito's conformal procedures against published thresholds, and their coverage over random splits.

    python benchmarks/conformal.py DATA_DIR

DATA_DIR/claims/gpt4-*.json hold GPT-4's claims as scored and labelled by Mohri and Hashimoto
(github.com/tatsu-lab/conformal-factual-lm). DATA_DIR/choices/*.npz hold stored option probabilities.
It exits with 1 if a threshold differs from the published one.
"""

import argparse
import json
import math
import sys
from pathlib import Path

import numpy as np

from dubito.calibration import conformal
from dubito.calibration.conformal import LabelledClaim, claim_threshold
from dubito.offline.benchmark.figures import OptionScores
from dubito.offline.benchmark.inputs import read_stored
from dubito.offline.benchmark.protocol import split

ALPHA, SPLITS = 0.1, 200
# The data, the share of kept claims that must be true, alpha, and the threshold that the authors stored.
PUBLISHED = (
    ("factscore", 1, 0.15, 4.8998812119930735),
    ("factscore", 0.7, 0.15, 4.00022563726816),
    ("nq", 1, 0.1, 3.999139923235701),
    ("nq", 0.9, 0.1, 3.999139923235701),
    ("nq", 0.8, 0.1, 3.7987289281099534),
    ("math", 1, 0.15, -1.999206799236141),
)


def labelled_claims(path: Path) -> list[list[LabelledClaim]]:
    """The authors score confidence and Dubito scores doubt, so signs are turned, here and in the result."""
    return [
        [(-(c["frequency+gpt-score"] + c["noise"]), c["annotation"] in ("Y", "S")) for c in answer["claims"]]
        for answer in json.loads(path.read_bytes())["data"]
    ]


def share_that_hold(answers: list[list[LabelledClaim]], true_share: float) -> float:
    needed = conformal.exactly(true_share)
    return np.mean([sum(is_true for _, is_true in claims) >= needed * len(claims) for claims in answers])


def factuality(folder: Path) -> bool:
    print("| Data | True share | Alpha | Published | Dubito | Answers that hold | After | Kept of each |")
    print("|---|---|---|---|---|---|---|---|")
    same = []
    for name, true_share, alpha, published in PUBLISHED:
        answers = labelled_claims(folder / f"gpt4-{name}.json")
        ours = -claim_threshold(answers, alpha, true_share)
        same.append(ours == published)
        # Each answer is filtered by the threshold that the others give.
        limits = [
            claim_threshold(answers[:i] + answers[i + 1 :], alpha, true_share) for i in range(len(answers))
        ]
        kept = [[c for c in claims if c[0] < limit] for claims, limit in zip(answers, limits, strict=True)]
        print(
            f"| {name} | {true_share} | {alpha} | {published!r} | {ours!r} "
            f"| {share_that_hold(answers, true_share):.0%} | {share_that_hold(kept, true_share):.0%} "
            f"| {np.mean([len(some) / len(every) for some, every in zip(kept, answers, strict=True)]):.0%} |"
        )
    return all(same)


def over_splits(rows: list[OptionScores], method: conformal.Method) -> np.ndarray:
    """Coverage and mean set size for each split. Sets are made with numpy, and checked on the first split."""
    scores = np.array([conformal.SCORES[method](row.probabilities) for row in rows])
    truths = np.array([row.answer for row in rows])
    is_top = np.eye(scores.shape[1], dtype=bool)[np.argmax([row.probabilities for row in rows], axis=1)]
    found = []
    for seed in range(SPLITS):
        calibration, test = map(np.array, split(len(rows), seed))
        threshold = conformal.quantile(scores[calibration, truths[calibration]].tolist(), ALPHA)
        sets = (scores[test] <= threshold) | is_top[test]
        if seed == 0:
            served = [
                sorted(conformal.prediction_set(rows[i].probabilities, method, threshold)) for i in test
            ]
            assert served == [np.flatnonzero(members).tolist() for members in sets]
        found.append((sets[np.arange(len(test)), truths[test]].mean(), sets.sum(axis=1).mean()))
    return np.array(found)


def coverage(folder: Path) -> None:
    print("| File | Arrays | Score | Coverage | Standard error | Lowest array | Highest array | Set size |")
    print("|---|---|---|---|---|---|---|---|")
    for path in sorted(folder.glob("*.npz")):
        arrays = [rows for outputs in read_stored(path)[0] for rows in outputs.by_prompt.values()]
        for method in conformal.SCORES:
            covered, sizes = np.array([over_splits(rows, method) for rows in arrays]).transpose(2, 0, 1)
            # Arrays share their questions and splits, so only the splits are independent.
            error = covered.mean(axis=0).std(ddof=1) / math.sqrt(SPLITS)
            by_array, size_by_array = covered.mean(axis=1), sizes.mean(axis=1)
            print(
                f"| {path.stem} | {len(arrays)} | {method.upper()} | {covered.mean():.4f} | {error:.4f} "
                f"| {by_array.min():.4f} | {by_array.max():.4f} "
                f"| {sizes.mean():.2f} ({size_by_array.min():.2f} to {size_by_array.max():.2f}) |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    data = parser.parse_args().data
    is_reproduced = factuality(data / "claims")
    print()
    coverage(data / "choices")
    sys.exit(0 if is_reproduced else "A threshold differs from the published one")


if __name__ == "__main__":
    main()
