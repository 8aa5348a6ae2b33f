"""Step 2: train for a given time. Run it again after a stop, and it goes on from its checkpoint.

The learning rate follows the clock, not the steps, so a run ends annealed however fast the machine was.
On a CPU, one-thread workers update shared weights: threads that wait for each other waste a busy machine.
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from multiprocessing.synchronize import Lock
from pathlib import Path
from random import Random
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from training.verifier import public, records, scenarios
from training.verifier.batches import Item, cost, encoded, losses
from training.verifier.example import Source
from training.verifier.network import Network

MIX = Path(__file__).with_name("mix.json")
"""Each source's share of the tokens read."""
_RATES = {"steering": 1e-2, "marks": 2e-3, "doubt": 1e-3}
_RATE = 1e-4
_WARM_UP = 0.02
_PACK, _STEP = 260, 900
"""Tokens in one pass and in one update, at least."""
_SAVE_EVERY = 120


def load(run: Path) -> tuple[Network, Tokenizer, dict[str, Any]]:
    checkpoint = torch.load(run / "checkpoint.pt", map_location="cpu")
    network = Network(len(checkpoint["network"]["words.weight"]))
    network.load_state_dict(checkpoint["network"])
    return network, Tokenizer.from_file(str(run / "tokenizer.json")), checkpoint


def _source(data: Path, name: str) -> Source:
    if name == "records":
        return records.nth
    return scenarios.source() if name == "scenarios" else public.source(data, name)


def _optimizer(network: Network) -> torch.optim.AdamW:
    """With its state made at once, so that workers can share it."""
    groups = [
        {"params": [weight], "peak": next((rate for key, rate in _RATES.items() if key in name), _RATE)}
        for name, weight in network.named_parameters()
        if weight.requires_grad
    ]
    optimizer = torch.optim.AdamW(groups, lr=0, betas=(0.9, 0.99), eps=1e-6, weight_decay=0.01, fused=True)
    for group in optimizer.param_groups:
        group["params"][0].grad = torch.zeros_like(group["params"][0])
    optimizer.step()
    optimizer.zero_grad()
    return optimizer


@dataclass
class Training:
    network: Network
    optimizer: torch.optim.AdamW
    tokenizer: Tokenizer
    mix: dict[str, float]
    sources: dict[str, Source]
    counts: dict[str, Tensor]
    """The examples, claims and tokens read of each source."""
    lock: Lock
    run: Path
    device: str
    resumed_at: float
    seconds: float
    started: float = field(default_factory=time.time)

    def progress(self) -> float:
        return self.resumed_at + (1 - self.resumed_at) * (time.time() - self.started) / self.seconds

    def work(self, worker: int) -> None:
        random = Random(f"{worker} {self.resumed_at}")
        read = Counter({name: random.random() * share * 50 for name, share in self.mix.items()})
        recent: dict[str, list[float]] = defaultdict(list)
        saved = time.time()
        while self.progress() < 1:
            tokens = 0
            while tokens < _STEP:
                pack: list[Item] = []
                names: list[str] = []
                while cost(pack) < _PACK:
                    name = min(self.mix, key=lambda name: read[name] / self.mix[name])
                    items = self._draw(name)
                    read[name] += cost(items)
                    pack += items
                    names += [name] * len(items)
                    if cost(items) > _PACK / 2:
                        break
                loss = losses(self.network, pack, self.device)
                (loss.total() / 32).backward()  # type: ignore[no-untyped-call]
                tokens += cost(pack)
                for name, value in zip(names, loss.support.tolist(), strict=True):
                    recent[name].append(value)
            self._update()
            if worker == 0 and time.time() - saved > _SAVE_EVERY:
                self.save()
                totals = sum(self.counts.values(), torch.zeros(3)).int().tolist()
                means = " ".join(
                    f"{name} {sum(seen) / len(seen):.2f}" for name, seen in sorted(recent.items())
                )
                print(
                    f"{self.progress():.0%} claims {totals[1]} tokens {totals[2]} loss: {means}", flush=True
                )
                saved = time.time()
                recent.clear()

    def _draw(self, name: str) -> list[Item]:
        with self.lock:
            n = int(self.counts[name][0])
            self.counts[name][0] += 1
        items = encoded(self.sources[name](n, Random(f"{name} {n}")), self.tokenizer)
        self.counts[name][1:] += torch.tensor([len(items), cost(items)])
        return items

    def _update(self) -> None:
        progress = self.progress()
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * max(0, min(progress / _WARM_UP, 1, (1 - progress) / 0.7))
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1)
        with self.lock:
            self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=False)

    def save(self) -> None:
        state = {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save(
            {**state, "counts": self.counts, "progress": self.progress()}, self.run / "checkpoint.part"
        )
        (self.run / "checkpoint.part").replace(self.run / "checkpoint.pt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="the folder with train/ and recorded/")
    parser.add_argument(
        "--minutes", type=float, required=True, help="how long the rest of the schedule takes"
    )
    parser.add_argument("--workers", type=int, default=1, help="processes, on a CPU")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if options.workers > 1 and options.device != "cpu":
        parser.error("several workers share weights only on a CPU")
    torch.set_num_threads(1)
    # Masked attention makes many tiny numbers, which are slow.
    torch.set_flush_denormal(True)
    network, tokenizer, checkpoint = load(options.run)
    optimizer = _optimizer(network.to(options.device))
    if "optimizer" in checkpoint:
        optimizer.load_state_dict(checkpoint["optimizer"])
    mix = json.loads(MIX.read_text())
    counts = {name: torch.zeros(3, dtype=torch.int64) for name in mix} | checkpoint.get("counts", {})
    network.share_memory()
    for tensor in [
        *counts.values(),
        *(value for state in optimizer.state.values() for value in state.values()),
    ]:
        tensor.share_memory_()
    processes = torch.multiprocessing.get_context("fork")
    sources = {name: _source(options.data, name) for name in mix}
    training = Training(
        network,
        optimizer,
        tokenizer,
        mix,
        sources,
        counts,
        processes.Lock(),
        options.run,
        options.device,
        resumed_at=checkpoint.get("progress", 0),
        seconds=60 * options.minutes,
    )
    others = [
        processes.Process(target=training.work, args=(n,), daemon=True) for n in range(1, options.workers)
    ]
    for process in others:
        process.start()
    training.work(0)
    for process in others:
        process.join()
    training.save()


if __name__ == "__main__":
    main()
