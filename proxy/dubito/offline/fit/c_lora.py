"""`dubito fit c-lora`: train, save and measure the adapter of Rahmati et al., "C-LoRA" (2025)."""

import random
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from msgspec import Struct
from torch import Tensor
from torch.nn.functional import cross_entropy

from dubito.core.errors import ApiError, SetupError
from dubito.core.limits import MAX_LABELS
from dubito.offline.fit.examples import LabelledText, labels_of, read_examples, split
from dubito.offline.formats import placed_in
from dubito.offline.journal import replace_file
from dubito.offline.metrics import calibration_error
from dubito.offline.rows import BadInput, quoted
from dubito.offline.terminal import tracked
from dubito.workers.embedded.c_lora.classifier import Classifier, Task, mean_of, seeded_noise
from dubito.workers.embedded.c_lora.file import FILE_NAME, encode
from dubito.workers.embedded.model import load

# Chosen on validation rows by benchmarks/c_lora.py. More lowers the ECE, and the accuracy with it.
KL_WEIGHT = 0.1
_LEARNING_RATE = 1e-3
_WARM_UP_SHARE = 0.06
_BATCH = 4
_SORTED_TOGETHER = 16 * _BATCH


class EncodedText(Struct, frozen=True):
    """A labelled text as tokens, with the position of its label."""

    prompt: list[int]
    label: int


def train(
    classifier: Classifier, rows: Sequence[EncodedText], steps: int, seed: int, kl_weight: float = KL_WEIGHT
) -> None:
    """Train the adapters on the expected log likelihood, less a weighted KL from the prior."""
    optimizer = torch.optim.AdamW(classifier.parameters(), _LEARNING_RATE, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps)
    )
    noise = seeded_noise(seed)
    for _, batch in zip(tracked("Fitting", range(steps)), _batches(rows, random.Random(seed)), strict=False):
        logits, kl = classifier([row.prompt for row in batch], noise)
        labels = torch.tensor([row.label for row in batch], device=classifier.device)
        optimizer.zero_grad()
        (cross_entropy(logits, labels) + kl_weight * kl).backward()
        if not torch.nn.utils.clip_grad_norm_(classifier.parameters(), 1.0).isfinite():
            raise SetupError("Fitting diverged: a gradient is not finite. Try another --seed or --model")
        optimizer.step()
        schedule.step()


def _batches(rows: Sequence[EncodedText], chance: random.Random) -> Iterator[list[EncodedText]]:
    """Without end. Rows of like length share a batch, so that little is spent on padding."""
    while True:
        batches = []
        for pool in _chunks(chance.sample(rows, len(rows)), _SORTED_TOGETHER):
            batches += _chunks(sorted(pool, key=lambda row: len(row.prompt)), _BATCH)
        yield from chance.sample(batches, len(batches))


def _chunks(rows: list[EncodedText], size: int) -> list[list[EncodedText]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class ClassifierFigures(Struct, frozen=True):
    accuracy: float
    nll: float
    ece: float


def drawn(classifier: Classifier, rows: Sequence[EncodedText]) -> Tensor:
    """Logprobs by row, draw and label, exactly as they will be served."""
    return torch.stack([classifier.draws(row.prompt) for row in tracked("Measuring", rows)])


def figures(logprobs: Tensor, labels: Tensor) -> ClassifierFigures:
    """Accuracy, NLL and ECE, from logprobs by row and label."""
    top, answers = logprobs.max(-1)
    is_right = answers == labels
    return ClassifierFigures(
        accuracy=float(is_right.double().mean()),
        nll=float(torch.nn.functional.nll_loss(logprobs, labels)),
        ece=calibration_error(top.exp().tolist(), is_right.tolist()),
    )


HELD_OUT_SHARE = 0.2
CLASSIFY = "Classify the text."
_CHOOSE = "Reply with the letter of the best option."
_FEWEST_TEXTS = 10
_FEW_ROWS = 3
# Each costs M passes. More would add time and little precision.
_MOST_HELD_OUT = 1000


class CLoraJob(Struct, frozen=True):
    """What `dubito fit c-lora` was asked to do."""

    file: Path
    model: str
    folder: Path
    instruction: str | None
    steps: int
    draws: int
    layers: int
    seed: int


def fit(job: CLoraJob) -> Iterator[str]:
    """Train and save an adapter, and give each line to print as soon as it is known."""
    examples = read_examples(job.file)
    with placed_in(job.file):
        labels = _checked_labels(examples)
    _prepare(job.folder)
    usual = _CHOOSE if examples[0].letters else CLASSIFY
    instruction = usual if job.instruction is None else job.instruction
    model = load(job.model)
    torch.manual_seed(job.seed)
    classifier = Classifier(
        model, Task(labels=labels, instruction=instruction, draws=job.draws, layers=job.layers)
    )
    _try_instruction(classifier)
    parts = split(examples, min(HELD_OUT_SHARE, _MOST_HELD_OUT / len(examples)))
    with placed_in(job.file):
        fitting, held_out = ([encoded(classifier, example) for example in part] for part in parts)
    yield f"Fitting {len(labels):,} labels to {len(fitting):,} rows on {classifier.device}"
    counts = Counter(example.label for example in parts[0])
    if rare := sorted({example.label for example in examples if counts[example.label] < _FEW_ROWS}):
        yield f"Note: under {_FEW_ROWS} of them have {', '.join(map(quoted, rare))}. Mend typos, or add rows"
    train(classifier, fitting, job.steps, job.seed)
    replace_file(job.folder / FILE_NAME, encode(classifier, _lasting_name(job.model)))
    yield f"Saved {job.folder / FILE_NAME}. Serve it with --upstream local:{job.folder}"
    yield from _measured(classifier, fitting, held_out)


def encoded(classifier: Classifier, example: LabelledText) -> EncodedText:
    """Tokenise an example as it will be served."""
    try:
        return EncodedText(classifier.prompt(example.text), classifier.task.labels.index(example.label))
    except ApiError:
        problem = f"{quoted(example.text)} is longer than the model's {classifier.model.context:,} tokens"
        raise BadInput(f"{problem}. Shorten or remove it", example.place) from None


def _checked_labels(examples: Sequence[LabelledText]) -> tuple[str, ...]:
    texts, used = len({each.text for each in examples}), len({each.label for each in examples})
    if texts < _FEWEST_TEXTS:
        raise BadInput(f"fitting needs {_FEWEST_TEXTS} different texts, and there are {texts}. Add rows")
    if used == 1:
        raise BadInput(f"every row has the label {quoted(examples[0].label)}. Add rows with another")
    if used > min(MAX_LABELS, len(examples) / 2):
        raise BadInput(
            f"{len(examples):,} rows have {used:,} different labels, such as {quoted(examples[0].label)}. "
            f"A classifier needs a closed set of at most {MAX_LABELS:,}, with several rows for each"
        )
    return labels_of(examples)


def _prepare(folder: Path) -> None:
    """Before the long part, so that no run is lost to a folder that cannot take it."""
    if (folder / "config.json").exists():
        raise SetupError(f"{folder} holds a model, which the adapter would hide. Give another --out")
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def _try_instruction(classifier: Classifier) -> None:
    try:
        classifier.prompt("text")
    except ApiError as error:
        raise SetupError(
            f"The model refuses the instruction. Try --instruction ''. {error.message}"
        ) from None


def _lasting_name(model: str) -> str:
    """The proxy may be started from another folder."""
    folder = Path(model).expanduser()
    return str(folder.absolute()) if folder.is_dir() else model


def _measured(
    classifier: Classifier, fitting: Sequence[EncodedText], held_out: Sequence[EncodedText]
) -> Iterator[str]:
    labels = torch.tensor([row.label for row in held_out])
    found = figures(mean_of(drawn(classifier, held_out)), labels)
    ((commonest, _),) = Counter(row.label for row in fitting).most_common(1)
    yield (
        f"On {len(held_out):,} held-out rows: accuracy {found.accuracy:.3f}, NLL {found.nll:.3f}, "
        f"ECE {found.ece:.3f}"
    )
    yield (
        f"Always answering {quoted(classifier.task.labels[commonest])} has accuracy "
        f"{(labels == commonest).double().mean():.3f}"
    )
