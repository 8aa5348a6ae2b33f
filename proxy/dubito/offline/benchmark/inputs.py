"""Tell what kind of task a file holds, and check it before any call is paid for."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from dubito.core.errors import SetupError
from dubito.offline.benchmark.outputs import ChoiceOutputs
from dubito.offline.benchmark.protocol import HELD_OUT, Question, measured
from dubito.offline.benchmark.questions import read_questions
from dubito.offline.benchmark.stored import read_stored
from dubito.offline.evaluation.record import Record
from dubito.offline.reading.decoding import decode
from dubito.offline.reading.records import read_records
from dubito.offline.reading.rows import BadInput, shown


class Stored(Struct, frozen=True):
    outputs: list[ChoiceOutputs]
    notes: list[str]


class MultipleChoice(Struct, frozen=True):
    questions: list[Question]
    file: list[Question]
    """All its rows, for the demonstrations."""


class FreeForm(Struct, frozen=True):
    questions: list[Record]


class Recorded(Struct, frozen=True):
    by_model: dict[str, list[Record]]


Task = Stored | MultipleChoice | FreeForm | Recorded


def read_task(path: Path, models: Sequence[str], limit: int | None, fewest: int) -> Task:
    """`models` picks among those that a file has outputs of. Each half must have `fewest` questions."""
    try:
        task, count = _read(path, models, limit)
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}") from None
    except BadInput as error:
        raise SetupError(f"{path}{error.place and ', '}{error.place}: {error}") from None
    # With one question more than there are demonstrations, a file reaches past the last of them.
    needed = max(2 * fewest, len(HELD_OUT) + 1)
    if count < needed:
        besides = f", besides {len(HELD_OUT)} for demonstrations" if isinstance(task, MultipleChoice) else ""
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
        return Stored(cut, notes), min(len(rows) for rows in cut[0].by_prompt.values())
    if path.suffix.lower() in (".pkl", ".pickle"):
        raise BadInput("pickles are not read, as they can run code. Save the arrays with numpy.savez")
    text = decode(path.read_bytes())
    if not text.strip():
        raise BadInput("it has no rows. Each needs question, choices and answer, or question and gold")
    if file := read_questions(text):
        questions = measured(file)[:limit]
        return MultipleChoice(questions, file), len(questions)
    records = read_records(path)
    if all(record.answer is None for record in records):
        return FreeForm(records[:limit]), len(records[:limit])
    by_model = _recorded(records, path.stem)
    kept = {name: by_model[name][:limit] for name in _chosen(list(by_model), models)}
    return Recorded(kept), min(map(len, kept.values()))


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
        raise BadInput(f"it has nothing from {shown(wanted[0])}. Drop --model, or give {', '.join(present)}")
    return chosen
