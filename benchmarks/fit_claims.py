"""Fit the models that score a claim by its samples, and write them into the newest scorer's folder.

    python benchmarks/fit_claims.py DATA_DIR

Held-out rows are never read. docs/internals/weights.md describes the method.
"""

import argparse
import asyncio
from dataclasses import dataclass

import numpy as np
from chats import changed, everyday, is_wrong, longform
from recorded import engine_with, read_rows, write_weights

from dubito.calibration.fusion import Fusion, LogisticModel
from dubito.claims.dissent import DISPUTE, ESTIMATORS, SILENCE, inputs_of
from dubito.claims.samples import ClaimSupport
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.evidence import Claims, ComparedTexts, Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Judge
from dubito.offline.learning import fit_logistic
from dubito.policy.options import Options
from dubito.policy.plan import Plan
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.scoring.graph import estimate, gather
from dubito.scoring.registry import Node

NODES = [Node.of(name, estimator) for name, estimator in ESTIMATORS.items()]
SAMPLE_COUNTS = (5, 3, 2, 1)
PENALTY = 0.00005
# The most everyday answers, and the most right paragraphs, that may be flagged: by disputes, and in all.
BARS = {DISPUTE: (0.065, 0.1), SILENCE: (0.1, 0.23)}
# With fewer than five samples, a paragraph near the threshold gets more before it is judged.
BARS_FOR_FEWER = {DISPUTE: (0.065, 0.22), SILENCE: (0.08, 0.32)}
# This changes no verdict. A claim that no sample backs at all then ranks above one with a disputed detail.
SHARPNESS = {DISPUTE: 1, SILENCE: 2}
_STEP = 0.02


@dataclass(frozen=True)
class Case:
    """An answer's claims: the signals of each, and whether it is wrong, or None if that is not known."""

    signals: list
    labels: list


async def cases_of(engine, rows, samples):
    plan = Planner(Policy(), 20, ()).plan(Options(samples=samples))
    deadline, cases = asyncio.get_running_loop().time() + 86_400, []
    for row in rows:
        given = {Prompt: row.prompt, Generation: row.answer, Samples: Samples(tuple(row.samples[:samples]))}
        given |= {Judge: engine.judges.lexical, Plan: plan, Fusion: engine.scorer.fusion}
        found = await gather(engine.registry, given, (ClaimSupport, ClaimKinds), deadline)
        if found[Claims].kind == "factual" and not found[ComparedTexts].conclusion:
            labels = [is_wrong(row.fields, span) for span in found[Claims].spans]
            cases.append(Case(estimate(NODES, found).claims, labels))
    return cases


def fit(group, parts):
    """`parts` holds (share of the total weight, is wrong, cases). No weight may be negative."""
    rows = [
        [
            inputs_of(group, s)
            for c in cases
            for s, label in zip(c.signals, c.labels, strict=True)
            if label is y
        ]
        for _, y, cases in parts
    ]
    names = list(rows[0][0])
    x = np.array([[1, *(signals[name] for name in names)] for found in rows for signals in found])
    sizes = list(map(len, rows))
    y = np.repeat([y for _, y, _ in parts], sizes)
    weight = np.repeat([share / size for (share, *_), size in zip(parts, sizes, strict=True)], sizes)
    bounds = [(None, None)] + [(0, None)] * len(names)
    theta = fit_logistic(x, y, [0] + [PENALTY] * len(names), row_weights=weight, bounds=bounds)
    return dict(zip(names, theta[1:].tolist(), strict=True))


def barred(weights, count, sets):
    """Yield each group's model, with the highest bias that keeps each set's flagged share within its bar."""
    flagged = [np.zeros(len(cases), bool) for cases in sets]
    for group, bars in (BARS if count == SAMPLE_COUNTS[0] else BARS_FOR_FEWER).items():

        def logit(row, group=group):
            return sum(weights[group][name] * value for name, value in inputs_of(group, row).items())

        worst, bias = [np.array([max(map(logit, case.signals)) for case in cases]) for cases in sets], 0.0
        while any((f | (w + bias >= 0)).mean() > bar for f, w, bar in zip(flagged, worst, bars, strict=True)):
            bias -= _STEP
        flagged = [f | (w + bias >= 0) for f, w in zip(flagged, worst, strict=True)]
        scaled = {name: SHARPNESS[group] * weight for name, weight in weights[group].items()}
        yield LogisticModel("claim", SHARPNESS[group] * bias, scaled, min_samples=count)


async def fitted(data_dir):
    chats, paragraphs = everyday(data_dir, held_out=False), longform(data_dir, held_out=False)
    usual, right = [row for rows in chats.values() for row in rows], [r for r in paragraphs if not r.is_wrong]
    most = SAMPLE_COUNTS[0]
    changes = [
        [row for rows in (*chats.values(), paragraphs) for row in changed(rows, sort, most)]
        for sort in ("number", "name")
    ]
    async with engine_with("lexical") as engine:
        sound, numbers, names, long, wiki = [
            await cases_of(engine, rows, most)
            for rows in (usual, *changes, paragraphs, read_rows(data_dir, "wikibio-gpt3", held_out=False))
        ]
        altered = [(0.06, True, numbers), (0.04, True, names)]
        labelled = [
            (share, y, cases) for share, cases in ((0.025, long), (0.25, wiki)) for y in (True, False)
        ]
        weights = {
            DISPUTE: fit(DISPUTE, [*altered, (0.8, False, sound), (0.1, False, long)]),
            SILENCE: fit(SILENCE, [*labelled, (0.15, False, sound)]),
        }
        models = []
        for count in SAMPLE_COUNTS:
            enough = [row for row in usual if len(row.samples) >= count]
            models += barred(
                weights, count, [await cases_of(engine, rows, count) for rows in (enough, right)]
            )
    return models


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    write_weights("claims", asyncio.run(fitted(parser.parse_args().data_dir)))
