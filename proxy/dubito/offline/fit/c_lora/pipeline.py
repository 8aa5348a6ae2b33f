"""From a file of labelled examples to a saved C-LoRA adapter, and how it does on rows that it never saw."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from msgspec import Struct

from dubito.core.errors import ApiError, SetupError
from dubito.core.limits import MAX_LABELS
from dubito.offline.fit.c_lora.figures import drawn, figures
from dubito.offline.fit.c_lora.training import Encoded, train
from dubito.offline.fit.examples import Example, labels_of, read_examples, split
from dubito.offline.reading.records import placed_in
from dubito.offline.reading.rows import BadInput, shown
from dubito.offline.report.saving import replace_file
from dubito.workers.embedded.c_lora.classifier import Classifier, Task, mean_of
from dubito.workers.embedded.c_lora.file import FILE_NAME, encode
from dubito.workers.embedded.model import load

HELD_OUT_SHARE = 0.2
CLASSIFY = "Classify the text."
_CHOOSE = "Reply with the letter of the best option."
_FEWEST_TEXTS = 10
_FEW_ROWS = 3
# Each costs M passes. More would add time and little precision.
_MOST_HELD_OUT = 1000


class Job(Struct, frozen=True, kw_only=True):
    file: Path
    model: str
    folder: Path
    instruction: str | None
    steps: int
    draws: int
    layers: int
    seed: int


def fit(job: Job) -> Iterator[str]:
    """Gives each line to print as soon as it is known."""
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
        yield f"Note: under {_FEW_ROWS} of them have {', '.join(map(shown, rare))}. Mend typos, or add rows"
    train(classifier, fitting, job.steps, job.seed)
    replace_file(job.folder / FILE_NAME, encode(classifier, _lasting_name(job.model)))
    yield f"Saved {job.folder / FILE_NAME}. Serve it with --upstream local:{job.folder}"
    yield from _measured(classifier, fitting, held_out)


def encoded(classifier: Classifier, example: Example) -> Encoded:
    try:
        return Encoded(classifier.prompt(example.text), classifier.task.labels.index(example.label))
    except ApiError:
        problem = f"{shown(example.text)} is longer than the model's {classifier.model.context:,} tokens"
        raise BadInput(f"{problem}. Shorten or remove it", example.place) from None


def _checked_labels(examples: Sequence[Example]) -> tuple[str, ...]:
    texts, used = len({each.text for each in examples}), len({each.label for each in examples})
    if texts < _FEWEST_TEXTS:
        raise BadInput(f"fitting needs {_FEWEST_TEXTS} different texts, and there are {texts}. Add rows")
    if used == 1:
        raise BadInput(f"every row has the label {shown(examples[0].label)}. Add rows with another")
    if used > min(MAX_LABELS, len(examples) / 2):
        raise BadInput(
            f"{len(examples):,} rows have {used:,} different labels, such as {shown(examples[0].label)}. "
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
    classifier: Classifier, fitting: Sequence[Encoded], held_out: Sequence[Encoded]
) -> Iterator[str]:
    labels = torch.tensor([row.label for row in held_out])
    found = figures(mean_of(drawn(classifier, held_out)), labels)
    ((commonest, _),) = Counter(row.label for row in fitting).most_common(1)
    yield (
        f"On {len(held_out):,} held-out rows: accuracy {found.accuracy:.3f}, NLL {found.nll:.3f}, "
        f"ECE {found.ece:.3f}"
    )
    yield (
        f"Always answering {shown(classifier.task.labels[commonest])} has accuracy "
        f"{(labels == commonest).double().mean():.3f}"
    )
