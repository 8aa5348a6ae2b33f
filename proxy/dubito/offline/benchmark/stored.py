"""Option probabilities that were stored in an .npz file, in either of two layouts."""

import zipfile
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dubito.offline.benchmark.outputs import Choice, ChoiceOutputs
from dubito.offline.benchmark.protocol import measured
from dubito.offline.reading.rows import BadInput, shown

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
    raise BadInput(f"it holds {shown(', '.join(arrays))}. {_LAYOUTS}")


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
            raise BadInput(f"{shown(name)} is not an array of numbers. {_LAYOUTS}")
    return arrays


def _by_model(arrays: Arrays) -> tuple[list[ChoiceOutputs], list[str]]:
    """LLM-Uncertainty-Bench's outputs, which still include the rows that were demonstrations."""
    labels = arrays.pop("labels")
    for name, array in arrays.items():
        _require_shape(name, array, labels, 2, "questions, options")
    width = Counter(array.shape[1] for array in arrays.values()).most_common(1)[0][0]
    models: dict[str, dict[str, list[Choice]]] = defaultdict(dict)
    notes = []
    for name, array in arrays.items():
        if array.shape[1] < width:
            raise BadInput(f"{shown(name)} has {array.shape[1]} options, and the other arrays have {width}")
        if array.shape[1] > width:
            notes.append(f"{name} has {array.shape[1]} columns and the others {width}, so {width} are read.")
        model, _, prompt = name.rpartition("__") if "__" in name else (name, "", "stored")
        models[model][prompt] = measured(_choices(name, array, labels, width))
    return [ChoiceOutputs(model, by_prompt) for model, by_prompt in models.items()], notes


def _by_subject(model: str, arrays: Arrays) -> ChoiceOutputs:
    """ConformalLLM's outputs. The subjects are pooled, as each alone has few questions."""
    by_prompt: dict[str, list[Choice]] = defaultdict(list)
    names = sorted(name for name in arrays if name.endswith("_scores"))
    for name in names:
        partner = name.removesuffix("_scores") + "_targets"
        if partner not in arrays:
            raise BadInput(f"{shown(name)} has no {shown(partner)}. Add the right options' numbers, from 0")
        _require_shape(name, arrays[name], arrays[partner], 3, "prompts, questions, options")
        if len(arrays[name]) != len(arrays[names[0]]):
            raise BadInput(f"{shown(name)} and {shown(names[0])} differ in their number of prompts")
        for number, array in enumerate(arrays[name], 1):
            by_prompt[str(number)] += _choices(name, array, arrays[partner], array.shape[1])
    return ChoiceOutputs(model, dict(by_prompt))


def _require_shape(name: str, array: NDArray[Any], labels: NDArray[Any], axes: int, wanted: str) -> None:
    if array.ndim != axes or array.shape[-2:-1] != labels.shape or array.shape[-1] < 2 or not array.size:
        found = f"{shown(name)} has the shape {array.shape} and its labels {labels.shape}"
        raise BadInput(f"{found}. They must be ({wanted}) and (questions,)")


def _choices(name: str, array: NDArray[Any], labels: NDArray[Any], width: int) -> list[Choice]:
    if not np.isin(labels, range(width)).all():
        raise BadInput(f"a label of {shown(name)} is not an option's number, from 0 to {width - 1}")
    values = array.astype(np.float64)
    # Probabilities may add up to less than 1, if they were taken over a whole vocabulary.
    are_probabilities = (values >= 0).all() and (values.sum(axis=1) <= 1.05).all()
    values = values[:, :width]
    with np.errstate(all="ignore"):
        weights = values if are_probabilities else np.exp(values - values.max(axis=1, keepdims=True))
        rows = weights / weights.sum(axis=1, keepdims=True)
    if len(broken := np.flatnonzero(np.isnan(rows).any(axis=1))):
        raise BadInput(
            f"row {broken[0]} of {shown(name)} is neither logits nor probabilities. Mend or drop it"
        )
    return [Choice(row, int(label)) for row, label in zip(rows.tolist(), labels.tolist(), strict=True)]
