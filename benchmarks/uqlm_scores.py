"""Score the held-out recorded rows with UQLM's black-box scorers, on Dubito's NLI weights.

UQLM needs a venv of its own:

    python -m venv VENV && VENV/bin/pip install torch==2.13.0 uqlm==0.6.7 'pyarrow<21'
    VENV/bin/python benchmarks/uqlm_scores.py DATA_DIR --rows 80

Each row is appended to benchmarks/.cache/uqlm.jsonl, so a stopped run resumes. Scores are confidences.
`cpu_seconds` is what a scorer costs on one thread when it is the only one asked for.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from itertools import chain, zip_longest
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from uqlm import BlackBoxUQ, SemanticEntropy
from uqlm.nli.nli import NLI

CACHE = Path(__file__).parent / ".cache"
SETS = ["triviaqa-llama2-7b", "triviaqa-mistral-7b", "nq-llama2-7b", "nq-mistral-7b", "sentences-gpt35"]
DUBITO_MODEL = "cross-encoder/nli-deberta-v3-small"
UQLM_LABELS = ["contradiction", "neutral", "entailment"]
PROBES = {
    "contradiction": ("A man is asleep.", "A man is running."),
    "neutral": ("A man is eating.", "A man is eating pizza with his sister."),
    "entailment": ("A man is eating pizza.", "A man is eating."),
}

RecordScorer = Callable[[dict], dict[str, float]]


def held_out_rows(data: Path, name: str, count: int) -> list[dict]:
    with (data / "recorded" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        rows = [row | {"set": name} for row in map(json.loads, lines) if int(row["id"], 16) % 2 == 1]
    return sorted(rows, key=lambda row: row["id"])[:count]


def in_turn(sets: list[list[dict]]) -> Iterator[dict]:
    return filter(None, chain.from_iterable(zip_longest(*sets)))


def with_uqlm_labels(name: str) -> str:
    """Save a copy of the model whose outputs are in the order that UQLM assumes, and return its folder."""
    folder = CACHE / "uqlm-models" / name.replace("/", "--")
    if not (folder / "tokenizer.json").exists():
        model = AutoModelForSequenceClassification.from_pretrained(name)
        positions = {label.lower(): at for at, label in model.config.id2label.items()}
        order = [positions[label] for label in UQLM_LABELS]
        head = getattr(model.classifier, "out_proj", model.classifier)
        head.weight.data, head.bias.data = head.weight.data[order], head.bias.data[order]
        model.config.id2label = dict(enumerate(UQLM_LABELS))
        model.config.label2id = {label: at for at, label in enumerate(UQLM_LABELS)}
        model.save_pretrained(folder)
        AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return str(folder)


def check_labels(nli: NLI) -> None:
    for expected, pair in PROBES.items():
        found = nli.label_mapping[nli.predict(*pair).argmax()]
        if found != expected:
            raise SystemExit(f"UQLM reads {pair} as {found}, not {expected}: the label order is wrong")


def texts(row: dict) -> dict:
    return {"responses": [row["answer"]], "sampled_responses": [[each["text"] for each in row["samples"]]]}


def black_box(model: str, *names: str) -> RecordScorer:
    """Scorers that are read off one and the same computation, so that each alone costs what they all do."""
    uq = BlackBoxUQ(scorers=list(names), use_best=False, nli_model_name=model, device="cpu")

    def score(row: dict) -> dict[str, float]:
        for scorer in uq.scorer_objects.values():
            if hasattr(scorer, "nli"):
                scorer.nli.probabilities.clear()  # The sets share questions, and no row may ride on another.
        data = uq.score(**texts(row), show_progress_bars=False).data
        return {name: float(data[name][0]) for name in names}

    return score


def prompted_entropy(model: str) -> RecordScorer:
    """`BlackBoxUQ` never shows the NLI model the question. `SemanticEntropy` does, so it is run as well."""
    uq = SemanticEntropy(use_best=False, nli_model_name=model, device="cpu")
    check_labels(uq.nli)

    def score(row: dict) -> dict[str, float]:
        uq.nli.probabilities.clear()
        data = uq.score(prompts=[row["messages"][-1]["content"]], **texts(row), show_progress_bars=False).data
        samples = len(row["samples"])
        return {
            "semantic_negentropy_prompted": float(data["discrete_confidence_scores"][0]),
            "semantic_sets_confidence_prompted": (samples + 1 - data["num_semantic_sets"][0]) / samples,
        }

    return score


def measure(row: dict, scorers: list[RecordScorer]) -> dict:
    scores, cpu_seconds = {}, {}
    for scorer in scorers:
        started = time.process_time()
        found = scorer(row)
        cpu_seconds |= dict.fromkeys(found, round(time.process_time() - started, 5))
        scores |= found
    place = {"set": row["set"], "id": row["id"], "samples": len(row["samples"])}
    return place | {"scores": scores, "cpu_seconds": cpu_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=80, help="at most this many rows a set")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--samples", nargs="+", type=int, default=[10], help="each count is scored")
    parser.add_argument("--model", default=DUBITO_MODEL, help="give each model an --output of its own")
    parser.add_argument("--output", type=Path, default=CACHE / "uqlm.jsonl")
    options = parser.parse_args()
    torch.set_num_threads(1)

    model = with_uqlm_labels(options.model)
    scorers = [
        prompted_entropy(model),
        black_box(model, "semantic_negentropy", "semantic_sets_confidence"),
        black_box(model, "noncontradiction", "entailment"),
        black_box(model, "cosine_sim"),
        black_box(model, "exact_match"),
    ]
    with options.output.open("a+", encoding="utf-8", buffering=1) as output:
        output.seek(0)
        done = {(row["set"], row["id"], row["samples"]) for row in map(json.loads, output)}
        for row in in_turn([held_out_rows(options.data, name, options.rows) for name in options.sets]):
            for count in options.samples:
                if (row["set"], row["id"], count) not in done:
                    found = measure(row | {"samples": row["samples"][:count]}, scorers)
                    output.write(json.dumps(found) + "\n")
            print(row["set"], row["id"], flush=True)


if __name__ == "__main__":
    main()
