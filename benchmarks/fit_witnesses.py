"""Fit the weights of the witnesses' testimony, and write them to the newest scorer's folder.

    python benchmarks/fit_witnesses.py DATA_DIR

Run it after fit_answers.py, on whose scores it rests. Held-out rows and the labels of the Mistral sets are
never read. docs/internals/weights.md describes the method.
"""

import argparse
import asyncio
from dataclasses import replace

import numpy as np
from chats import changed, everyday, is_wrong, longform
from recorded import assess, by_model, engine_with, read_rows, score, witnessed, write_weights
from scipy.optimize import LinearConstraint

from dubito.calibration.fusion import LogisticModel
from dubito.claims.triage.classified import ClaimKinds
from dubito.core.evidence import Claims
from dubito.offline.learning import fit_logistic
from dubito.witnesses.scores import claim_signals, with_own
from dubito.witnesses.testimony import Testimony, signals_of

# A peer and a far weaker model, so that the weights suit a witness of unknown worth.
PAIRS = (
    ("triviaqa-llama2-7b", "triviaqa-mistral-7b"),
    ("triviaqa-llama2-7b", "triviaqa-smollm2-1.7b"),
    ("nq-llama2-7b", "nq-mistral-7b"),
)
OWN_SAMPLES, COUNTS = 2, (2, 1)
PENALTY, MARGIN = 0.002, 0.05
# Verdicts that users count on, whatever would rank the recorded rows best: the score without the witness,
# its dissent, firm dissent and wording, and whether that flags.
PROMISES = (
    (0.18, 1, 0, 1, False),  # It guesses.
    (0.01, 1, 0.9, 1, True),  # It is sure of another answer.
    (0.18, 0.5, 0.1, 0.5, False),  # One of its two answers is the same.
    (0.35, 0.15, 0.15, 1, False),  # It says the same in other words.
    (0.6, 1, 0, 1, True),  # A guess clears nothing.
)
# The most everyday answers that the disputes of a witness may flag, by the number of its answers.
BARS = {2: 0.03, 1: 0.02}
_STEP = 0.02


def heard(row, count):
    return replace(row, witnesses={name: said[:count] for name, said in row.witnesses.items()})


async def direct_cases(engine, rows, count):
    cases = []
    for row in rows:
        own = (await score(engine, replace(row, witnesses={}), samples=OWN_SAMPLES)).score
        found = (await assess(engine, heard(row, count), witness_samples=count, samples=0)).evidence.find(
            Testimony
        )
        if own is not None and found and found.direct:
            cases.append((signals_of(found.direct.votes, found.direct.wording), own, row.is_wrong))
    return cases


def fit_direct(sets, count, has_own):
    """Every set counts the same, and within it right and wrong answers do."""

    def inputs(signals, own):
        return with_own(signals, own if has_own else None)

    names = list(inputs(*sets[0][0][:2]))
    table = np.array([[1, *inputs(signals, own).values()] for cases in sets for signals, own, _ in cases])
    groups = [(at, wrong) for at, cases in enumerate(sets) for *_, wrong in cases]
    _, group, sizes = np.unique(groups, axis=0, return_inverse=True, return_counts=True)
    promised = [
        np.array([1, *inputs(dict(zip(names, values, strict=False)), own).values()]) * (1 if flags else -1)
        for own, *values, flags in (PROMISES if has_own else PROMISES[1:4])
    ]
    bias, *weights = fit_logistic(
        table,
        [wrong for _, wrong in groups],
        [0] + [PENALTY] * len(names),
        row_weights=1 / sizes[group] / len(sizes),
        bounds=[(None, None)] + [(0, None)] * len(names),
        constraints=[LinearConstraint(np.array(promised), lb=MARGIN)],
    ).tolist()
    return LogisticModel("answer", bias, dict(zip(names, weights, strict=True)), min_samples=count)


async def claim_cases(engine, rows, count):
    """For each answer, the signals and the label of each claim that a witness was compared with."""
    cases = []
    for row in rows:
        evidence = (await assess(engine, heard(row, count), witness_samples=count, samples=0)).evidence
        if (found := evidence.find(Testimony)) and evidence[Claims].kind == "factual":
            compared = enumerate(zip(found.claims, evidence[Claims].spans, strict=True))
            claims = [
                (claim_signals(matches, evidence[ClaimKinds], at), is_wrong(row.fields, span))
                for at, (matches, span) in compared
                if matches
            ]
            cases += [claims] if claims else []
    return cases


def fit_claims(parts, usual, count):
    """`parts` holds (share of the weight, is wrong, cases). The bias is the highest within the bar."""
    rows = [[s for claims in cases for s, label in claims if label is y] for _, y, cases in parts]
    names, sizes = list(rows[0][0]), list(map(len, rows))
    _, *weights = fit_logistic(
        np.array([[1, *signals.values()] for found in rows for signals in found]),
        np.repeat([y for _, y, _ in parts], sizes),
        [0] + [PENALTY / 40] * len(names),
        row_weights=np.repeat([share / size for (share, *_), size in zip(parts, sizes, strict=True)], sizes),
        bounds=[(None, None)] + [(0, None)] * len(names),
    ).tolist()
    worst = np.array([max(np.dot(weights, list(s.values())) for s, _ in claims) for claims in usual])
    bias = -float(np.quantile(worst, 1 - BARS[count])) - _STEP
    return LogisticModel("claim", bias, dict(zip(names, weights, strict=True)), min_samples=count)


def as_witness(rows):
    """A row's samples as another model's answers."""
    return [replace(row, samples=[], witnesses={"other": row.samples}) for row in rows]


async def fitted(data_dir):
    read = {name: read_rows(data_dir, name, held_out=False) for pair in PAIRS for name in pair}
    chats = everyday(data_dir, held_out=False)["alpacaeval-models"]
    models = by_model(longform(data_dir, held_out=False))
    paragraphs = [
        replace(row, samples=row.witnesses[other], witnesses={})
        for name, rows in models.items()
        for other in models.keys() - {name} - {"gpt-3.5-turbo"}
        for row in witnessed(rows, models[other])
    ]
    altered = [
        row for rows in (chats, paragraphs) for sort in ("number", "name") for row in changed(rows, sort, 2)
    ]
    with_own_score, alone, of_claims = [], [], []
    async with engine_with("lexical") as engine:
        for count in COUNTS:
            sets = [await direct_cases(engine, witnessed(read[a], read[b]), count) for a, b in PAIRS]
            with_own_score.append(fit_direct(sets, count, has_own=True))
            alone.append(fit_direct(sets, count, has_own=False))
            usual, long, wrong = [
                await claim_cases(engine, as_witness(rows), count) for rows in (chats, paragraphs, altered)
            ]
            parts = [(0.07, True, wrong), (0.03, True, long), (0.8, False, usual), (0.1, False, long)]
            of_claims.append(fit_claims(parts, usual, count))
    return [*with_own_score, *alone, *of_claims]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    write_weights("witnesses", asyncio.run(fitted(parser.parse_args().data_dir)))
