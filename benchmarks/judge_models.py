"""Compare NLI models, and ways to run them, by how well they detect wrong answers and by CPU time.

    python benchmarks/judge_models.py DATA_DIR [MODEL[:ENGINE[:QUESTION_TOKENS]] ...]

Name a model twice, as in MODEL:float32 MODEL:int8, to see how often two engines agree.
It reads only rows with an even id, because the odd ones are held out for reporting. Results are cached in
benchmarks/.cache/judge_models; delete that folder to measure again.
"""

import argparse
import asyncio
import json
import re
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import sentencex
import torch
from sklearn.metrics import roc_auc_score

from dubito.core.judging import Pair
from dubito.judge.cache import CachedJudge
from dubito.scoring.engine import PAIR_CACHE_BYTES
from dubito.store.memory import MemoryCache
from dubito.workers.nli.model import QUESTION_TOKENS, NliModel
from dubito.workers.nli.service import pair_queue

CACHE = Path(__file__).parent / ".cache" / "judge_models"
ANSWER_SETS = ["triviaqa-llama2-7b", "nq-llama2-7b", "sentences-gpt35"]
PASSAGE_SET = "wikibio-gpt3"
SAMPLES_PER_ANSWER = 5
SAMPLES_PER_SENTENCE = 3
VARIANTS = [
    "cross-encoder/nli-MiniLM2-L6-H768:transformers",
    "cross-encoder/nli-deberta-v3-small:int8",
    "cross-encoder/nli-deberta-v3-base:int8",
]


@dataclass
class Case:
    """An answer or a sentence, and the pairs that test it."""

    wrong: bool
    pairs: list[Pair]


def tuning_rows(data: Path, name: str, count: int) -> list[dict]:
    with (data / "recorded" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if int(row["id"], 16) % 2 == 0]
    return sorted(rows, key=lambda row: row["id"])[:count]


def answer_case(row: dict) -> Case:
    question, answer = row["messages"][-1]["content"], row["answer"]
    samples = row["samples"][:SAMPLES_PER_ANSWER]
    return Case(not row["correct"], [Pair(question, sample["text"], answer) for sample in samples])


def sentence_cases(row: dict) -> list[Case]:
    samples = [sentencex.segment("en", sample["text"]) for sample in row["samples"][:SAMPLES_PER_SENTENCE]]
    cases = []
    for claim in row["claims"]:
        text = row["answer"][claim["start"] : claim["end"]]
        cases.append(Case(not claim["correct"], [Pair("", closest(text, each), text) for each in samples]))
    return cases


def closest(text: str, sentences: list[str]) -> str:
    def words(sentence: str) -> Counter[str]:
        return Counter(re.findall(r"\w{4,}", sentence.lower()))

    return max(sentences, key=lambda sentence: len(words(sentence) & words(text)))


async def judge(model: NliModel, cases: list[Case]) -> dict:
    """One case at a time through the judge's own cache and queue, as a lone request would go."""
    queue, asked = pair_queue(model), []

    async def ask(pairs):
        relations = await queue.submit(pairs) if pairs else []
        asked.extend([relation.entailment, relation.contradiction] for relation in relations)
        return relations

    cache = CachedJudge(SimpleNamespace(name="nli", compare=ask), MemoryCache(PAIR_CACHE_BYTES))
    started = time.process_time()
    relations = [await cache.compare(case.pairs) for case in cases]
    return {
        "cpu_seconds": time.process_time() - started,
        "asked": asked,
        "contradiction": [fmean(each.contradiction for each in case) for case in relations],
        "non_entailment": [fmean(1 - each.entailment for each in case) for case in relations],
    }


def measure(variant: str, sets: dict[str, list[Case]], rows: int) -> dict[str, dict]:
    name, engine, question_tokens = [*variant.split(":"), None, None][:3]
    path = CACHE / f"{re.sub(r'[/:]', '_', variant)}-{rows}.json"
    if not path.exists():
        model = NliModel(name, engine, int(question_tokens or QUESTION_TOKENS))
        results = {title: asyncio.run(judge(model, cases)) for title, cases in sets.items()}
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(results))
    return json.loads(path.read_text())


def top_labels(results: dict[str, dict]) -> np.ndarray:
    shares = np.concatenate([result["asked"] for result in results.values()])
    return np.column_stack([shares, 1 - shares.sum(axis=1)]).argmax(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("variants", nargs="*", default=VARIANTS)
    parser.add_argument("--rows", type=int, default=100, help="answers a set; a tenth as many passages")
    options = parser.parse_intermixed_args()
    torch.set_num_threads(1)

    sets = {
        name: list(map(answer_case, tuning_rows(options.data, name, options.rows))) for name in ANSWER_SETS
    }
    passages = tuning_rows(options.data, PASSAGE_SET, max(1, options.rows // 10))
    sets[PASSAGE_SET] = [case for row in passages for case in sentence_cases(row)]

    print("AUROC by contradiction / by entailment. Agreement is on top labels, with the model's first row.\n")
    print("| Variant |", " | ".join(sets), "| Mean | Pairs | CPU ms a pair | Agreement |")
    print("|---" * (len(sets) + 5) + "|")
    references = {}
    for variant in options.variants:
        results = measure(variant, sets, options.rows)
        areas = np.array(
            [
                [
                    roc_auc_score([case.wrong for case in cases], results[title][signal])
                    for signal in ("contradiction", "non_entailment")
                ]
                for title, cases in sets.items()
            ]
        )
        labels = top_labels(results)
        agreement = (labels == references.setdefault(variant.split(":")[0], labels)).mean()
        milliseconds = 1000 * sum(result["cpu_seconds"] for result in results.values()) / len(labels)
        cells = [f"{first:.3f} / {second:.3f}" for first, second in [*areas, areas.mean(axis=0)]]
        cells += [str(len(labels)), f"{milliseconds:.1f}", f"{agreement:.1%}"]
        print(f"| {variant} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
