"""Fit the weights that fuse an answer's signals, and write them to the newest scorer's folder.

    python benchmarks/fit_answers.py DATA_DIR

Held-out rows and the two Mistral sets are never read. Every set counts the same, and within it right and
wrong answers do, so that 0.5 does not rest on one set's error rate. The weights are fitted on the `lexical`
judge's verdicts, and serve every judge.
"""

import argparse
import asyncio
import math
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from recorded import Row, engine_with, read_rows, write_weights
from scipy.optimize import LinearConstraint

from dubito.calibration.fusion import LogisticModel
from dubito.core.generation import Generation, Prompt, Turn
from dubito.core.sources import GivenSamples
from dubito.offline.learning import fit_logistic
from dubito.policy.options import Options
from dubito.policy.planner import Planner
from dubito.policy.policy import Policy
from dubito.scoring.graph import estimate
from dubito.scoring.pipeline import Scoring

SETS = ("triviaqa-llama2-7b", "nq-llama2-7b", "sentences-gpt35", "triviaqa-smollm2-1.7b")
CHOICES, CHOICE_ROWS = "mmlu-logprobs", 2000
# Each model is fitted on the first of these numbers of samples, and serves them all.
COUNTS = (range(10, 21), range(5, 10), range(3, 5), range(2, 3), range(1, 2))
WORKED, WORKED_SAMPLES = "gsm8k-llama31-8b", 4
OF_SAMPLES = ["answer.dissent", "answer.scatter", "answer.variety", "answer.bare_figure"]
OF_TOKENS = ["answer.doubt", "answer.faint_doubt"]
# No set has samples of a model that always sounds sure. This much keeps its answers apart in four decimals.
LEAST = {"answer.faint_doubt": 0.1}
PENALTY = 0.002
MARGIN = 0.2
# Grading by string match calls some right answers wrong, which flattens every slope. This changes no verdict.
SHARPNESS = 1.5

CAPITAL, OPENED = "What is the capital of France?", "When did the hotel open?"
PARIS = "The capital of France is Paris."
CHATTY = (
    "The capital of France is Paris, a city on the Seine that is known for its art.",
    "The capital of France is Paris. It lies on the Seine. Two million live there. The Louvre is famous.",
)
# Samples that give the answer's facts, though hardly a word of it or of each other.
REWORDED = dict.fromkeys(OF_SAMPLES, 1.0) | {
    "answer.dissent": 0.12,
    "answer.scatter": 0.15,
    "answer.bare_figure": 0,
}


@dataclass
class Case:
    signals: dict[str, float]
    is_wrong: bool
    source: str = ""


async def signals_of(engine, row: Row, count: int) -> dict[str, float]:
    """Those of an answer that takes the whole answer's score, and else none."""
    plan = Planner(Policy(deadline_ms=3_600_000), 20, ()).plan(Options(samples=count))
    with Scoring(engine, row.prompt, plan, GivenSamples(row.samples)) as scoring:
        found = await scoring.score([row.answer])
    claims = found.report.claims
    is_whole = len(claims) == 1 or any(claim.score is None for claim in claims)
    return estimate(engine.registry.score_inputs, found.evidence).answer if is_whole else {}


def by_tokens(probability: float) -> dict[str, float]:
    return {
        "answer.doubt": 1 - probability,
        "answer.faint_doubt": -math.log1p(-math.log(max(1e-16, 1 - probability))),
    }


async def promises(engine, counts: range) -> list[Case]:
    """Verdicts that users count on, whatever would rank the recorded rows best."""
    found = [Case(REWORDED | by_tokens(0.9), is_wrong=False)]

    async def promise(is_wrong, question, answer, probability, samples):
        row = Row(
            {}, Prompt("", (Turn("user", question),)), Generation(answer), list(map(Generation, samples))
        )
        found.append(Case(await signals_of(engine, row, len(samples)) | by_tokens(probability), is_wrong))

    for count in counts:
        most, few = count // 2 + 1, count // 5
        await promise(False, CAPITAL, PARIS, 0.05 if count > 1 else 0.4, [PARIS] * count)
        await promise(False, OPENED, "1912", 0.05 if count > 1 else 0.4, ["1912"] * count)
        await promise(False, CAPITAL, PARIS, 0.3 if few else 0.5, [PARIS] * (count - few) + ["Lyon"] * few)
        await promise(False, OPENED, "1912", 0.5, ["1912"] * (count - few) + ["1914"] * few)
        await promise(False, CAPITAL, PARIS, 0.5, (CHATTY * count)[:count])
        await promise(True, CAPITAL, "Lyon", 1, ["Paris"] * most + ["Lyon"] * (count - most))
        await promise(True, CAPITAL, "Lyon", 1, ["Paris"] * count)
        await promise(True, OPENED, "In 1912.", 1, ["It opened in 1914."] * most + ["1912"] * (count - most))
    return found


async def recorded_cases(engine, sets: dict[str, list[Row]], count: int) -> list[Case]:
    return [
        Case(await signals_of(engine, row, count), row.is_wrong, name) for name in sets for row in sets[name]
    ]


def fit(
    names: list[str], cases: list[Case], promised: list[Case], prior: LogisticModel | None = None
) -> LogisticModel:
    """Logistic regression with no negative weight, which keeps the promises and stays near `prior`."""

    def table(rows):
        return np.array([[1, *(case.signals[name] for name in names)] for case in rows])

    cases = [case for case in cases if case.signals.keys() >= set(names)]
    _, group, sizes = np.unique(
        [f"{case.source} {case.is_wrong}" for case in cases], return_inverse=True, return_counts=True
    )
    centre = np.array([prior.weights.get(name, 0) if prior else 0 for name in names]) / SHARPNESS
    signs = np.array([[1 if case.is_wrong else -1] for case in promised])
    found = fit_logistic(
        table(cases),
        [case.is_wrong for case in cases],
        [0] + [2 * PENALTY] * len(names),
        prior=[0, *centre],
        row_weights=1 / sizes[group] / len(sizes),
        bounds=[(None, None), *((LEAST.get(name, 0), None) for name in names)],
        constraints=[LinearConstraint(table(promised) * signs, lb=MARGIN)],
    )
    bias, *weights = (round(SHARPNESS * float(value), 3) for value in found)
    return LogisticModel("answer", bias, {name: w for name, w in zip(names, weights, strict=True) if w})


async def sample_models(engine, sets: dict[str, list[Row]]) -> list[LogisticModel]:
    models = []
    for counts in COUNTS:
        cases, promised = await recorded_cases(engine, sets, counts[0]), await promises(engine, counts)
        names = [name for name in OF_SAMPLES if counts[0] > 1 or name != "answer.scatter"]
        alone = fit(names, cases, promised)
        # Only one set has logprobs, so the samples' weights lean on what all sets showed.
        both = fit([*names, *OF_TOKENS], cases, promised, prior=alone)
        models += [msgspec.structs.replace(model, min_samples=counts[0]) for model in (both, alone)]
    return models


async def worked_model(engine, sets: dict[str, list[Row]]) -> LogisticModel:
    """Worked reasoning has only its result, so it passes over the other models and comes to this one."""
    cases = await recorded_cases(engine, sets, WORKED_SAMPLES)
    model = fit(["answer.dissent"], cases, await promises(engine, range(1, COUNTS[0].stop)))
    return msgspec.structs.replace(model, min_samples=1)


async def token_model(engine, sets: dict[str, list[Row]]) -> LogisticModel:
    promised = [Case(by_tokens(0.75), is_wrong=False), Case(by_tokens(0.4), is_wrong=True)]
    return fit(OF_TOKENS, await recorded_cases(engine, sets, 0), promised)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    sets = {name: read_rows(data, name, held_out=False) for name in SETS}
    choices = read_rows(data, CHOICES, held_out=False, limit=CHOICE_ROWS)
    async with engine_with("lexical") as engine:
        models = [
            *await sample_models(engine, sets),
            await worked_model(engine, {WORKED: read_rows(data, WORKED, held_out=False)}),
            await token_model(engine, {SETS[-1]: sets[SETS[-1]], CHOICES: choices}),
        ]
    write_weights("answers", models)


if __name__ == "__main__":
    asyncio.run(main())
