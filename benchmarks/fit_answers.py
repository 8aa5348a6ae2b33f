"""Fit the weights that fuse an answer's signals, and write them to the newest scorer's folder.

    python benchmarks/fit_answers.py DATA_DIR

Held-out rows and the two Mistral sets are never read. Every set counts the same, and within it right and
wrong answers do, so that 0.5 does not rest on one set's error rate. The NLI judge's verdicts are cached in
benchmarks/.cache, so a stopped run resumes.
"""

import argparse
import asyncio
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from recorded import WEIGHTS, Row, engine_with, read_rows, score
from scipy.optimize import LinearConstraint

from dubito.calibration.fusion import Fusion, LogisticModel
from dubito.core.generation import Generation, Prompt, Turn
from dubito.offline.learning import fit_logistic

OUTPUT = WEIGHTS / "answers.json"
ROWS = {"triviaqa-llama2-7b": 400, "nq-llama2-7b": 250, "sentences-gpt35": 200, "triviaqa-smollm2-1.7b": 300}
# Each model is fitted on the first of these numbers of samples, and serves them all.
COUNTS = (range(10, 21), range(5, 10), range(3, 5), range(2, 3), range(1, 2))
WORKED, WORKED_SAMPLES = "gsm8k-llama31-8b", 4
SIGNALS = {"lexical": ["disagreement", "word_disagreement"], "nli": ["dissent", "word_disagreement"]}
LOGPROBS = "key_doubt"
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


@dataclass
class Case:
    signals: dict[str, float]
    is_wrong: bool
    source: str = ""


async def promises(engine, counts: range) -> list[Case]:
    """Verdicts that users count on, whatever would rank the recorded rows best."""
    found = []

    async def promise(is_wrong, question, answer, probability, samples):
        prompt = Prompt("", (Turn("user", question),))
        row = Row({}, prompt, Generation(answer), [Generation(text) for text in samples])
        report = await score(engine, row, samples=len(samples))
        found.append(Case(report.signals | {LOGPROBS: 1 - probability}, is_wrong))

    for count in counts:
        most, few = count // 2 + 1, count // 5
        await promise(False, CAPITAL, PARIS, 0.05 if count > 1 else 0.4, [PARIS] * count)
        await promise(False, CAPITAL, PARIS, 0.3 if few else 0.5, [PARIS] * (count - few) + ["Lyon"] * few)
        await promise(False, CAPITAL, PARIS, 0.5, (CHATTY * count)[:count])
        await promise(True, CAPITAL, "Lyon", 1.0, ["Paris"] * most + ["Lyon"] * (count - most))
        await promise(True, CAPITAL, "Lyon", 1.0, ["Paris"] * count)
        await promise(
            True, OPENED, "In 1912.", 1.0, ["It opened in 1914."] * most + ["1912"] * (count - most)
        )
        if engine.judges.model:
            # The judge reads these as the answer, though they share no word with it or with each other.
            reworded = {"dissent": 0.05, "word_disagreement": 1, "word_dispersion": 1, LOGPROBS: 0.3}
            found.append(Case(reworded, is_wrong=False))
    return found


async def recorded_cases(engine, sets: dict[str, list[Row]], count: int) -> list[Case]:
    reports = [(name, row, await score(engine, row, samples=count)) for name in sets for row in sets[name]]
    return [Case(r.signals, row.is_wrong, name) for name, row, r in reports if r.kind == "factual"]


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
        bounds=[(None, None)] + [(0, None)] * len(names),
        constraints=[LinearConstraint(table(promised) * signs, lb=MARGIN)] if promised else [],
    )
    bias, *weights = (round(SHARPNESS * float(value), 3) for value in found)
    return LogisticModel("answer", bias, {name: w for name, w in zip(names, weights, strict=True) if w})


async def judge_models(judge: str, sets: dict[str, list[Row]]) -> list[LogisticModel]:
    models = []
    async with engine_with(judge) as engine:
        for counts in COUNTS:
            cases, promised = await recorded_cases(engine, sets, counts[0]), await promises(engine, counts)
            names = [*SIGNALS[judge], *(["word_dispersion"] if counts[0] > 1 else [])]
            alone = fit(names, cases, promised)
            # Only one set has logprobs, so the samples' weights lean on what all sets showed.
            both = fit([*names, LOGPROBS], cases, promised, prior=alone)
            # What was fitted on the NLI model's verdicts serves every judge that reads for meaning.
            fitted_on = {"judge": judge if judge == "lexical" else None, "min_samples": counts[0]}
            models += [msgspec.structs.replace(model, **fitted_on) for model in (both, alone)]
    return models


async def worked_model(engine, sets: dict[str, list[Row]]) -> LogisticModel:
    """Worked reasoning has no dispersion, so it passes over the models that need it and comes to this one."""
    cases = await recorded_cases(engine, sets, WORKED_SAMPLES)
    model = fit(["dissent"], cases, await promises(engine, range(2, COUNTS[0].stop)))
    return msgspec.structs.replace(model, min_samples=2)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, help="at most this many rows a set for the NLI judge")
    options = parser.parse_args()
    every = {name: read_rows(options.data, name, held_out=False) for name in ROWS}
    some = {name: rows[: min(ROWS[name], options.rows or len(rows))] for name, rows in every.items()}

    models = await judge_models("lexical", every) + await judge_models("nli", some)
    async with engine_with("lexical") as engine:
        worked = {WORKED: read_rows(options.data, WORKED, held_out=False)}
        models.append(await worked_model(engine, worked))
        models.append(fit([LOGPROBS], await recorded_cases(engine, every, 0), []))
    models.sort(key=lambda model: -model.min_samples)
    lines = ",\n  ".join(msgspec.json.format(msgspec.json.encode(m), indent=0).decode() for m in models)
    text = f'{{"version": 1, "models": [\n  {lines}\n]}}\n'
    msgspec.json.decode(text, type=Fusion)
    OUTPUT.write_text(text)
    print(text)


if __name__ == "__main__":
    asyncio.run(main())
