"""Read a task from a text file or an .npz file, and check it before any call is paid for."""

import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from dubito.core.errors import SetupError
from dubito.offline.benchmark.figures import ChoiceOutputs, OptionScores
from dubito.offline.benchmark.protocol import HELD_OUT, ChoiceQuestion, measured
from dubito.offline.benchmark.questions import read_questions
from dubito.offline.formats import placed_in, read_text
from dubito.offline.reader import read_records
from dubito.offline.records import Record
from dubito.offline.rows import BadInput, quoted


class StoredTask(Struct, frozen=True):
    """A multiple-choice task whose option probabilities are known."""

    outputs: list[ChoiceOutputs]
    notes: list[str]


class ChoiceTask(Struct, frozen=True):
    """Multiple-choice questions that are yet to be asked."""

    questions: list[ChoiceQuestion]
    file: list[ChoiceQuestion]
    """All its rows, for the demonstrations."""


class FreeFormTask(Struct, frozen=True):
    """Free-form questions that are yet to be asked."""

    questions: list[Record]


class RecordedTask(Struct, frozen=True):
    """Free-form questions with each model's samples."""

    by_model: dict[str, list[Record]]


Task = StoredTask | ChoiceTask | FreeFormTask | RecordedTask


def read_task(path: Path, models: Sequence[str], limit: int | None, fewest: int) -> Task:
    """Read a file's task. `models` picks among its outputs, and each half must have `fewest` questions."""
    with placed_in(path):
        task, count = _read(path, models, limit)
    # With one question more than there are demonstrations, a file reaches past the last of them.
    needed = max(2 * fewest, len(HELD_OUT) + 1)
    if count < needed:
        besides = f", besides {len(HELD_OUT)} for demonstrations" if isinstance(task, ChoiceTask) else ""
        fix = "Raise --limit" if count == limit else "Add rows"
        raise SetupError(
            f"{path}: this coverage needs {needed:,} questions{besides}, and there are {count:,}. "
            f"{fix}, or lower --coverage"
        )
    return task


def _read(path: Path, models: Sequence[str], limit: int | None) -> tuple[Task, int]:
    """With the number of questions, for the model that has the fewest."""
    if path.suffix.lower() == ".npz":
        found, notes = read_stored(path)
        names = _chosen([outputs.model for outputs in found], models)
        cut = [
            replace(outputs, by_prompt={prompt: rows[:limit] for prompt, rows in outputs.by_prompt.items()})
            for outputs in found
            if outputs.model in names
        ]
        return StoredTask(cut, notes), min(len(rows) for rows in cut[0].by_prompt.values())
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise BadInput("pickles are not read, as they can run code. Save the arrays with numpy.savez")
    text = read_text(path)
    if not text.strip():
        raise BadInput("it has no rows. Each needs question, choices and answer, or question and gold")
    if file := read_questions(text):
        questions = measured(file)[:limit]
        return ChoiceTask(questions, file), len(questions)
    records = read_records(path)
    if all(record.answer is None for record in records):
        return FreeFormTask(records[:limit]), len(records[:limit])
    by_model = _recorded(records, path.stem)
    kept = {name: by_model[name][:limit] for name in _chosen(list(by_model), models)}
    return RecordedTask(kept), min(map(len, kept.values()))


def _recorded(records: Sequence[Record], unnamed: str) -> dict[str, list[Record]]:
    by_model = defaultdict(list)
    for record in records:
        if not (record.samples and record.gold):
            lack = "gold to check its samples by" if record.samples else "samples to make a set from"
            raise BadInput(
                f"the row has no {lack}, and the file has recorded answers. Add that", record.place
            )
        by_model[record.model or unnamed].append(record)
    # A recording is in the order in which replies came, and models must share their split.
    return {model: sorted(rows, key=lambda record: record.id) for model, rows in by_model.items()}


def _chosen(present: Sequence[str], wanted: Sequence[str]) -> list[str]:
    chosen = [name for name in present if name in wanted or not wanted]
    if not chosen:
        raise BadInput(f"it has nothing from {quoted(wanted[0])}. Drop --model, or give {', '.join(present)}")
    return chosen


Arrays = dict[str, NDArray[Any]]

_LAYOUTS = "Store labels and an array for each MODEL__PROMPT, or SUBJECT_scores and SUBJECT_targets"
_DAMAGE = (ValueError, EOFError, MemoryError, NotImplementedError, zipfile.BadZipFile, zlib.error)


def read_stored(path: Path) -> tuple[list[ChoiceOutputs], list[str]]:
    """Each model's outputs, and notes for the user."""
    arrays = _arrays(path)
    if "labels" in arrays and len(arrays) > 1:
        return _by_model(arrays)
    if any(name.endswith("_scores") for name in arrays):
        return [_by_subject(path.stem, arrays)], []
    raise BadInput(f"it holds {quoted(', '.join(arrays))}. {_LAYOUTS}")


def _arrays(path: Path) -> Arrays:
    """Never with pickle, which would run whatever code the file holds."""
    with path.open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            arrays = {name: archive[name] for name in archive.files}
        except _DAMAGE:
            raise BadInput(
                "it is damaged, or holds pickles. Save arrays of numbers with numpy.savez"
            ) from None
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiu":
            raise BadInput(f"{quoted(name)} is not an array of numbers. {_LAYOUTS}")
    return arrays


def _by_model(arrays: Arrays) -> tuple[list[ChoiceOutputs], list[str]]:
    """LLM-Uncertainty-Bench's outputs, which still include the rows that were demonstrations."""
    labels = arrays.pop("labels")
    for name, array in arrays.items():
        _require_shape(name, array, labels, 2, "questions, options")
    width = Counter(array.shape[1] for array in arrays.values()).most_common(1)[0][0]
    models: dict[str, dict[str, list[OptionScores]]] = defaultdict(dict)
    notes = []
    for name, array in arrays.items():
        if array.shape[1] < width:
            raise BadInput(f"{quoted(name)} has {array.shape[1]} options, and the other arrays have {width}")
        if array.shape[1] > width:
            notes.append(f"{name} has {array.shape[1]} columns and the others {width}, so {width} are read.")
        model, _, prompt = name.rpartition("__") if "__" in name else (name, "", "stored")
        models[model][prompt] = measured(_choices(name, array, labels, width))
    return [ChoiceOutputs(model, by_prompt) for model, by_prompt in models.items()], notes


def _by_subject(model: str, arrays: Arrays) -> ChoiceOutputs:
    """ConformalLLM's outputs. The subjects are pooled, as each alone has few questions."""
    by_prompt: dict[str, list[OptionScores]] = defaultdict(list)
    names = sorted(name for name in arrays if name.endswith("_scores"))
    for name in names:
        partner = name.removesuffix("_scores") + "_targets"
        if partner not in arrays:
            raise BadInput(f"{quoted(name)} has no {quoted(partner)}. Add the right options' numbers, from 0")
        _require_shape(name, arrays[name], arrays[partner], 3, "prompts, questions, options")
        if len(arrays[name]) != len(arrays[names[0]]):
            raise BadInput(f"{quoted(name)} and {quoted(names[0])} differ in their number of prompts")
        for number, array in enumerate(arrays[name], 1):
            by_prompt[str(number)] += _choices(name, array, arrays[partner], array.shape[1])
    return ChoiceOutputs(model, dict(by_prompt))


def _require_shape(name: str, array: NDArray[Any], labels: NDArray[Any], axes: int, wanted: str) -> None:
    if array.ndim != axes or array.shape[-2:-1] != labels.shape or array.shape[-1] < 2 or not array.size:
        found = f"{quoted(name)} has the shape {array.shape} and its labels {labels.shape}"
        raise BadInput(f"{found}. They must be ({wanted}) and (questions,)")


def _choices(name: str, array: NDArray[Any], labels: NDArray[Any], width: int) -> list[OptionScores]:
    if not np.isin(labels, range(width)).all():
        raise BadInput(f"a label of {quoted(name)} is not an option's number, from 0 to {width - 1}")
    values = array.astype(np.float64)
    # Probabilities may add up to less than 1, if they were taken over a whole vocabulary.
    are_probabilities = (values >= 0).all() and (values.sum(axis=1) <= 1.05).all()
    values = values[:, :width]
    with np.errstate(all="ignore"):
        weights = values if are_probabilities else np.exp(values - values.max(axis=1, keepdims=True))
        rows = weights / weights.sum(axis=1, keepdims=True)
    if len(broken := np.flatnonzero(np.isnan(rows).any(axis=1))):
        raise BadInput(
            f"row {broken[0]} of {quoted(name)} is neither logits nor probabilities. Mend or drop it"
        )
    return [OptionScores(row, int(label)) for row, label in zip(rows.tolist(), labels.tolist(), strict=True)]
