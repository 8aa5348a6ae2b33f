"""Would the verifier compare an answer with its samples better than the word rules do?

    python benchmarks/verifier_pairs.py DATA_DIR [--rows 200] [--passages 40]

The verifier stands in for the NLI model, under that judge's weights.
docs/results/detection.md has the figures.
"""

import argparse
import asyncio
import time
from functools import cache

import numpy as np
from claims import claims_of
from msgspec.structs import replace
from recorded import engine_with, read_rows, score

from dubito.core.judging import Relation
from dubito.judge.verifier import WEIGHTS
from dubito.offline.metrics import auroc
from dubito.workers.verifier.encoding import ClaimText
from dubito.workers.verifier.model import VerifierModel


class VerifierAsJudge:
    name = "nli"

    def __init__(self):
        self._model = VerifierModel(WEIGHTS)
        self._relation = cache(self._read)

    async def compare(self, pairs):
        return list(map(self._relation, pairs))

    def _read(self, pair):
        premise = f"{pair.question[-200:]} {pair.premise}".strip()
        [found] = self._model.verify(pair.question, [premise], [ClaimText(pair.hypothesis)])
        return Relation(found.supported, found.contradicted)


async def scored(engine, row, samples):
    """Each labelled part's score and whether it is wrong. An unscored answer counts as the most doubtful."""
    report = await score(engine, row, samples=samples)
    if "claims" in row.fields:
        return list(claims_of(row, report))
    return [(1 if report.score is None else report.score, row.is_wrong)]


def area(rows, chosen):
    return auroc(*zip(*(part for at in chosen for part in rows[at]), strict=True))


async def main(options):
    sets = [("triviaqa-llama2-7b", options.rows, 5), ("nq-mistral-7b", options.rows, 5)]
    async with engine_with("lexical") as lexical:
        model = replace(lexical, judges=replace(lexical.judges, model=VerifierAsJudge()))
        for name, count, samples in [*sets, ("wikibio-gpt3", options.passages, 3)]:
            rows, results = read_rows(options.data_dir, name, True, count), []
            for judge, engine in (("lexical", lexical), ("verifier", model)):
                started = time.process_time()
                results.append([await scored(engine, row, samples) for row in rows])
                cost = 1000 * (time.process_time() - started) / len(rows)
                print(f"{name} {judge}: AUROC {area(results[-1], range(len(rows))):.3f}, {cost:.0f} CPU ms")
            draws = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
            low, high = np.percentile([area(results[1], d) - area(results[0], d) for d in draws], [2.5, 97.5])
            print(f"{name} gain: {low:+.3f} to {high:+.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--passages", type=int, default=40)
    asyncio.run(main(parser.parse_args()))
