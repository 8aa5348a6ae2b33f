"""Fit the claim models and write the newest scorer's folder. Held-out rows are never read.

    python benchmarks/fit_claims.py DATA_DIR

docs/claims.md describes the method.
"""

import argparse
import asyncio
import random
from dataclasses import dataclass, replace
from itertools import groupby

import msgspec
import numpy as np
from recorded import WEIGHTS, engine_with, read_rows

from dubito.calibration.fusion import Fusion, LogisticModel
from dubito.claims.samples import ClaimSupport
from dubito.claims.signals import ESTIMATORS, KEY_DOUBT
from dubito.core.evidence import ClaimKeyWords, Claims, Evidence, Samples
from dubito.core.generation import Generation, Prompt, Span
from dubito.core.judging import Judge
from dubito.offline.learning import fit_logistic
from dubito.policy.options import Options
from dubito.policy.plan import Plan
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.scoring.graph import estimate, gather
from dubito.scoring.registry import Node
from dubito.text.claims import claim_spans

OUTPUT = WEIGHTS / "claims.json"
SAMPLE_COUNTS = (8, 5, 3, 2, 1)
PENALTY = 0.001

NODES = [Node.of(name, estimator) for name, estimator in ESTIMATORS.items() if name != KEY_DOUBT]
BY_WORDS = [node.name for node in NODES if not node.name.startswith("claim.judged_")]
# Each model's signals, best informed first.
SAMPLE_MODELS = ([node.name for node in NODES], BY_WORDS)


@dataclass(frozen=True)
class Case:
    """The evidence on an answer, and for each claim whether it is wrong, or None if it is not to be used."""

    evidence: Evidence
    labels: list


def is_wrong(fields, span):
    if "unsupported" in fields:
        return any(part["start"] < span.end and span.start < part["end"] for part in fields["unsupported"])
    overlap, correct = max(
        (min(span.end, part["end"]) - max(span.start, part["start"]), part["correct"])
        for part in fields["claims"]
    )
    return not correct if overlap > 0 else None


async def evidence_on(engine, row, *wanted):
    # This signal has every sample judged. Which ones count depends on how many a model is fitted for.
    plan = Planner(Policy(signals=("selfcheck_nli",)), 20, ()).plan(Options(profile="thorough"))
    given = {
        Prompt: row.prompt,
        Generation: row.answer,
        Samples: Samples(tuple(row.samples[: plan.max_samples])),
        Judge: engine.judges.model or engine.judges.lexical,
        Plan: plan,
    }
    return await gather(engine.registry, given, wanted, asyncio.get_running_loop().time() + 86_400)


async def cases(engine, rows, label):
    found = [
        (row, await evidence_on(engine, row, *(need for node in NODES for need in node.needs)))
        for row in rows
    ]
    return [
        Case(evidence, [label(row.fields, span) for span in evidence[Claims].spans])
        for row, evidence in found
        if evidence[Claims].spans
    ]


def claim_rows(evidence, count):
    """The signals of each claim, had only `count` samples been drawn."""
    support = ClaimSupport(tuple(matches[:count] for matches in evidence[ClaimSupport].items))
    return estimate(NODES, Evidence({**evidence, ClaimSupport: support})).claims


def freely_worded(rows):
    """One faithful answer to each question, with the other models' answers for its samples."""
    for number, (_, group) in enumerate(groupby(rows, lambda row: row.fields["id"])):
        group = list(group)
        if right := [row for row in group if not row.is_wrong and len(claim_spans(row.answer.text)) > 1]:
            row = right[number % len(right)]
            yield replace(row, samples=[other.answer for other in group if other is not row])


def with_planted_claim(rows, donors):
    """Each answer with a sentence from an answer to another question: one invention among sound claims."""
    chance = random.Random(0)
    for row in rows:
        text = chance.choice([d for d in donors if d.fields["id"] != row.fields["id"]]).answer.text
        planted = chance.choice(claim_spans(text)).of(text)
        answer = Generation(f"{row.answer.text}\n\n{planted}")
        yield replace(row, answer=answer, fields={"planted": Span(len(row.answer.text), len(answer.text))})


def fit(groups, names):
    """`groups` holds (share of the total weight, is wrong, signals). No weight may be negative."""
    groups = [(share, y, [s for s in found if s.keys() >= set(names)]) for share, y, found in groups]
    x = np.array([[1, *(signals[name] for name in names)] for *_, found in groups for signals in found])
    y = np.array([y for _, y, found in groups for _ in found])
    weight = np.array([share / len(found) for share, _, found in groups for _ in found])
    bounds = [(None, None)] + [(0, None)] * len(names)
    theta = fit_logistic(x, y, [0] + [PENALTY] * len(names), row_weights=weight, bounds=bounds)
    return float(theta[0]), dict(zip(names, theta[1:].tolist(), strict=True))


def signals_of(found, wrong, count):
    return [
        signals
        for case in found
        for signals, label in zip(claim_rows(case.evidence, count), case.labels, strict=True)
        if label is wrong
    ]


def sample_models(biographies, free, planted, trivia):
    for names in SAMPLE_MODELS:
        for count in SAMPLE_COUNTS:
            used = 10 if count == SAMPLE_COUNTS[0] else count
            groups = [
                (0.4, True, signals_of(biographies, True, used)),
                (0.1, True, signals_of(planted, True, used)),
                (0.3, False, signals_of(biographies, False, used)),
                (0.2, False, signals_of(free, False, used)),
            ]
            bias, weights = fit(groups, names)
            slope, even = key_doubt_term(trivia, used)
            yield LogisticModel("claim", bias - slope * even, weights | {KEY_DOUBT: slope}, min_samples=count)
            yield LogisticModel("claim", bias, weights, min_samples=count)


def key_doubt_term(trivia, count):
    """The weight of `key_doubt` once `count` samples are known, and its value that says nothing either way.

    No labelled long answers have logprobs, so both are measured on short ones.
    """
    signals = [(wrong, claim_rows(found, count)[0] | {KEY_DOUBT: p}) for wrong, found, p in trivia]
    groups = [(0.5, y, [s for wrong, s in signals if wrong == y]) for y in (True, False)]
    bias, alone = fit(groups, (KEY_DOUBT,))
    slope = fit(groups, (KEY_DOUBT, "claim.disagreement") if count else (KEY_DOUBT,))[1][KEY_DOUBT]
    return slope, -bias / alone[KEY_DOUBT]


async def trivia_cases(rows):
    async with engine_with("lexical") as engine:
        found = [(row, await evidence_on(engine, row, ClaimSupport, ClaimKeyWords)) for row in rows]
    return [
        (row.is_wrong, evidence, -np.expm1(-tokens.items[0].nll))
        for row, evidence in found
        if (tokens := evidence.find(ClaimKeyWords)) and len(tokens.items) == 1 and tokens.items[0]
        if len(evidence[ClaimSupport].items[0]) == 10
    ]


async def fitted(data_dir):
    wikibio, qa, trivia = (
        read_rows(data_dir, name, held_out=False)
        for name in ("wikibio-gpt3", "ragtruth-qa", "triviaqa-smollm2-1.7b")
    )
    trivia, reworded = await trivia_cases(trivia), list(freely_worded(qa))
    async with engine_with("nli") as engine:
        biographies = await cases(engine, wikibio, is_wrong)
        free = await cases(engine, reworded, is_wrong)
        planted = await cases(
            engine,
            with_planted_claim(reworded, [row for row in qa if claim_spans(row.answer.text)]),
            lambda fields, span: span.start > fields["planted"].start or None,
        )
    slope, even = key_doubt_term(trivia, 0)
    return [
        *sample_models(biographies, free, planted, trivia),
        LogisticModel("claim", -slope * even, {KEY_DOUBT: slope}),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    arguments = parser.parse_args()
    models = [
        msgspec.structs.replace(
            m, bias=round(m.bias, 3), weights={n: round(w, 3) for n, w in m.weights.items()}
        )
        for m in asyncio.run(fitted(arguments.data_dir))
    ]
    text = msgspec.json.encode(Fusion(1, tuple(models))).replace(b'{"level"', b'\n{"level"')
    OUTPUT.write_bytes(text + b"\n")
    print(text.decode())


if __name__ == "__main__":
    main()
