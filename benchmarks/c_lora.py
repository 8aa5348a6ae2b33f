"""C-LoRA beside a plain LoRA that is trained by the same loop, on SmolLM2-135M.

    python benchmarks/c_lora.py DATA_DIR [--seeds N] [--choose WEIGHT...]

DATA_DIR/questions/emotion.txt is the test part of the emotion set (Saravia et al., CARER, EMNLP 2018).
Its even rows are split as `dubito fit c-lora` splits a file, into rows to fit on and validation rows.
The odd rows are reported. --choose compares weights of the KL term, on the validation rows only.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from msgspec.structs import astuple, replace
from safetensors.torch import load_file, save_file
from scipy.optimize import minimize_scalar
from scipy.stats import entropy
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from dubito.cli.fit import DRAWS, LAYERS, STEPS
from dubito.offline.fit.c_lora import (
    CLASSIFY,
    HELD_OUT_SHARE,
    KL_WEIGHT,
    EncodedText,
    drawn,
    encoded,
    figures,
    train,
)
from dubito.offline.fit.examples import labels_of, read_examples, split
from dubito.offline.metrics import auroc
from dubito.workers.embedded.c_lora.classifier import Adapter, Classifier, Noise, Task, mean_of
from dubito.workers.embedded.model import load

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(__file__).parent / ".cache" / "c_lora"
RESAMPLES = 2000


class Plain(Adapter):
    """LoRA: E is the identity."""

    def mixed(self, z: Tensor, noise: Noise) -> Tensor:
        return z

    def kl(self, x: Tensor) -> Tensor:
        return torch.zeros(x.shape[:-1], device=x.device)


class Mean(Adapter):
    """The paper's M = 0: E is its mean."""

    def mixed(self, z: Tensor, noise: Noise) -> Tensor:
        return super().mixed(z, torch.zeros_like)


class UpperLayers(Classifier):
    """Starts from the stored output of the layers below the adapters, which training never changes."""

    below: dict[tuple[int, ...], Tensor]

    def states(self, prompts: Sequence[list[int]]) -> Tensor:
        inputs = pad_sequence([self.below[tuple(prompt)] for prompt in prompts], batch_first=True)
        return self.model.network.base_model(inputs_embeds=inputs.to(self.device), use_cache=False)[0]


def cached(name: str, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    path = CACHE / f"{name}.safetensors"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        started = time.process_time()
        save_file(compute(), path)
        print(f"({name}: {time.process_time() - started:.0f} s of CPU)", flush=True)
    return load_file(path)


class Experiment:
    def __init__(self, data: Path) -> None:
        examples = read_examples(data / "questions" / "emotion.txt")
        self.model = load(MODEL)
        self.task = Task(labels=labels_of(examples), instruction=CLASSIFY, draws=DRAWS, layers=LAYERS)
        whole = Classifier(self.model, self.task)
        parts = (*split(examples[::2], HELD_OUT_SHARE), examples[1::2])
        assert not {each.text for each in examples[::2]} & {each.text for each in examples[1::2]}
        self.rows = {
            name: [encoded(whole, example) for example in part]
            for name, part in zip(("fitting", "validation", "reported"), parts, strict=True)
        }
        first = self.rows["fitting"][0].prompt
        expected = whole.draws(first)
        self.below = {}
        for name, rows in self.rows.items():
            stored = cached(f"below-{LAYERS}-{name}", lambda rows=rows: self._below(rows))
            self.below |= {tuple(row.prompt): stored[str(index)] for index, row in enumerate(rows)}
        decoder = self.model.network.base_model
        decoder.layers = decoder.layers[-LAYERS:]
        assert torch.allclose(self._classifier(Adapter, DRAWS).draws(first), expected, atol=1e-3)

    def labels(self, part: str) -> Tensor:
        return torch.tensor([row.label for row in self.rows[part]])

    def draws(self, adapter: type[Adapter], part: str, seed: int, kl_weight: float = KL_WEIGHT) -> Tensor:
        trained = Plain if adapter is Plain else Adapter
        name = f"{'lora' if adapter is Plain else f'c-lora-{kl_weight:g}'}-{LAYERS}-{STEPS}-{seed}"
        classifier = self._classifier(adapter, DRAWS if adapter is Adapter else 1)
        classifier.load_state_dict(cached(name, lambda: self._trained(trained, seed, kl_weight)))
        name = f"{name}-{classifier.task.draws}-{part}"
        return cached(name, lambda: {"draws": drawn(classifier, self.rows[part])})["draws"]

    def _trained(self, adapter: type[Adapter], seed: int, kl_weight: float) -> dict[str, Tensor]:
        torch.manual_seed(seed)
        classifier = self._classifier(adapter, DRAWS)
        train(classifier, self.rows["fitting"], STEPS, seed, kl_weight)
        return classifier.state_dict()

    def _classifier(self, adapter: type[Adapter], draws: int) -> Classifier:
        classifier = UpperLayers(self.model, replace(self.task, draws=draws), adapter)
        classifier.below = self.below
        return classifier

    def _below(self, rows: list[EncodedText]) -> dict[str, Tensor]:
        decoder, states = self.model.network.base_model, {}
        layers, norm = decoder.layers, decoder.norm
        decoder.layers, decoder.norm = layers[:-LAYERS], torch.nn.Identity()
        order = sorted(range(len(rows)), key=lambda index: len(rows[index].prompt))
        for batch in np.array_split(order, len(order) // 8):
            tokens = pad_sequence([torch.tensor(rows[index].prompt) for index in batch], batch_first=True)
            outputs = decoder(tokens.to(decoder.device), use_cache=False)[0].cpu()
            for index, output in zip(batch, outputs, strict=True):
                states[str(index)] = output[: len(rows[index].prompt)].clone()
        decoder.layers, decoder.norm = layers, norm
        return states


def choose(experiment: Experiment, weights: list[float]) -> None:
    print("| | Accuracy | NLL | ECE |\n|---|---|---|---|")
    runs = [("Plain LoRA", Plain, 0.0), *((f"C-LoRA, KL weight {w:g}", Adapter, w) for w in weights)]
    for name, adapter, weight in runs:
        draws = experiment.draws(adapter, "validation", 0, weight)
        found = figures(mean_of(draws), experiment.labels("validation"))
        print(f"| {name} | {found.accuracy:.3f} | {found.nll:.3f} | {found.ece:.3f} |", flush=True)


def rescaled(experiment: Experiment, seed: int) -> Tensor:
    """Plain LoRA with the temperature that suits the validation rows: the usual cure for a high ECE."""
    validation, labels = mean_of(experiment.draws(Plain, "validation", seed)), experiment.labels("validation")
    best = minimize_scalar(lambda t: figures((validation / t).log_softmax(-1), labels).nll, bounds=(0.2, 10))
    return (experiment.draws(Plain, "reported", seed) / best.x).log_softmax(-1)


def with_intervals(measure: Callable[[np.ndarray], Sequence[float]], count: int, sign: str = "") -> str:
    """95% percentile intervals over rows. Every call resamples alike."""
    resamples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    lows, highs = np.quantile([measure(rows) for rows in resamples], [0.025, 0.975], axis=0)
    cells = zip(measure(np.arange(count)), lows, highs, strict=True)
    return " | ".join(
        f"{value:{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})" for value, low, high in cells
    )


def compare(experiment: Experiment, seeds: range) -> None:
    labels = experiment.labels("reported")
    draws = {
        "Plain LoRA": [experiment.draws(Plain, "reported", seed) for seed in seeds],
        "C-LoRA": [experiment.draws(Adapter, "reported", seed) for seed in seeds],
        "C-LoRA, E at its mean": [experiment.draws(Mean, "reported", seed) for seed in seeds],
        "Plain LoRA, rescaled": [rescaled(experiment, seed) for seed in seeds],
    }
    means = {name: list(map(mean_of, runs)) for name, runs in draws.items()}

    def measured(name: str, rows: np.ndarray) -> np.ndarray:
        return np.mean([astuple(figures(run[rows], labels[rows])) for run in means[name]], axis=0)

    print("| | Accuracy | NLL | ECE |\n|---|---|---|---|")
    for name in means:
        print(f"| {name} | {with_intervals(partial(measured, name), len(labels))} |")
    for name in ("Plain LoRA", "Plain LoRA, rescaled"):
        gap = with_intervals(lambda r, name=name: measured("C-LoRA", r) - measured(name, r), len(labels), "+")
        print(f"| C-LoRA less {name} | {gap} |")
    for name, runs in means.items():
        print(name, "by seed:", [np.round(astuple(figures(run, labels)), 3).tolist() for run in runs])
    print(f"The commonest label's share: {labels.bincount().max() / len(labels):.3f}\n")
    print("| Entropy | Mean, in nats | AUROC for wrong answers |\n|---|---|---|")
    for name, part in (
        ("C-LoRA", "total"),
        ("C-LoRA", "within"),
        ("C-LoRA", "between"),
        ("Plain LoRA", "total"),
    ):
        runs = [(entropies(run)[part], (mean_of(run).argmax(-1) != labels).numpy()) for run in draws[name]]
        area = with_intervals(
            lambda r, runs=runs: [np.mean([auroc(s[r], w[r]) for s, w in runs])], len(labels)
        )
        print(f"| {name}, {part} | {np.mean([scores for scores, _ in runs]):.3f} | {area} |")


def entropies(draws: Tensor) -> dict[str, np.ndarray]:
    total, within = entropy(mean_of(draws).exp(), axis=-1), entropy(draws.exp(), axis=-1).mean(-1)
    return {"total": total, "within": within, "between": total - within}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--choose", type=float, nargs="+", metavar="WEIGHT")
    arguments = parser.parse_args()
    experiment = Experiment(arguments.data)
    if arguments.choose:
        choose(experiment, arguments.choose)
    else:
        compare(experiment, range(arguments.seeds))


if __name__ == "__main__":
    main()
