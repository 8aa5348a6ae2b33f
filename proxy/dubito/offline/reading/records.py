"""Read a file of recorded answers, or of questions with gold answers."""

import contextlib
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dubito.core.errors import ApiError, SetupError
from dubito.core.generation import Generation
from dubito.offline.evaluation.record import Record, digest
from dubito.offline.reading import values
from dubito.offline.reading.decoding import decode
from dubito.offline.reading.json_rows import is_json, json_rows
from dubito.offline.reading.labels import with_labels
from dubito.offline.reading.rows import REQUEST_SETTINGS, BadInput, Row, shown
from dubito.offline.reading.tables import table_rows
from dubito.policy.options import flaw_in_labels
from dubito.wire.given import read_given
from dubito.wire.objects import members, mended

_ID_CHARACTERS = 12


def read_records(path: Path, limit: int | None = None) -> list[Record]:
    """The format is told from the content. Every record has a label, or gold answers to be graded by."""
    text = read_text(path)
    with placed_in(path):
        rows = (json_rows if is_json(text) else table_rows)(text) if text.strip() else iter(())
        records = [record_of(row) for row in islice(rows, limit)]
    if not records:
        raise SetupError(
            f"{path} has no rows. Each needs a question and gold, or question, answer and correct"
        )
    return records


def read_text(path: Path) -> str:
    with placed_in(path):
        return decode(path.read_bytes())


@contextlib.contextmanager
def placed_in(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}") from None
    except BadInput as error:
        raise SetupError(f"{path}{error.place and ', '}{error.place}: {error}") from None


def record_of(row: Row) -> Record:
    try:
        return _checked(_record(row))
    except BadInput as error:
        raise BadInput(str(error), row.place) from None


def _record(row: Row) -> Record:
    given = row.values
    messages = _messages(given)
    answer, samples = _generations(row, messages)
    body = mended(json.dumps({"messages": messages, **_settings(given)}).encode())
    record = Record(
        id=_text(given, "id") or digest(body)[:_ID_CHARACTERS],
        place=row.place,
        model=_text(given, "model"),
        body=members(body),
        answer=answer,
        samples=samples,
        gold=_texts("gold", row.values.get("gold", []), row),
        labels=_labels(row),
    )
    return with_labels(record, given)


def _checked(record: Record) -> Record:
    if record.gold or (record.answer and record.correct is not None):
        return record
    if record.answer:
        raise BadInput(
            f"nothing says whether {shown(record.text)} is right. Add correct (true or false) or gold. "
            "If it is the right answer, name it gold, not answer"
        )
    question = shown(record.request.prompt.request)
    raise BadInput(f"{question} has no gold answer. Add gold, or answer and correct, or remove the row")


def _text(given: dict[str, Any], field: str) -> str:
    return values.text(field, given.get(field, "")).strip()


def _messages(given: dict[str, Any]) -> Any:
    if "messages" in given:
        return values.messages(given["messages"])
    if not (question := _text(given, "question")):
        raise BadInput("there is no question. Add question or messages, or remove the row")
    passages = values.items([given.get("context")], is_table=False)
    system = [_text(given, "system"), *(values.text("context", passage).strip() for passage in passages)]
    lead = "\n\n".join(filter(None, system))
    return [*([{"role": "system", "content": lead}] if lead else []), {"role": "user", "content": question}]


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _text(given, name) if name == "reasoning_effort" else values.nested(name, given[name])
        for name in REQUEST_SETTINGS
        if name in given
    }


def _labels(row: Row) -> tuple[str, ...]:
    labels = _texts("labels", [row.values["labels"]], row) if "labels" in row.values else ()
    if flaw := flaw_in_labels(labels):
        raise BadInput(f"labels {flaw}. It lists all that the answer may be, such as positive|negative")
    return labels


def _texts(field: str, given: list[Any], row: Row) -> tuple[str, ...]:
    texts = [values.text(field, item) for item in values.items(given, row.is_table)]
    if row.is_table:
        texts = [part for text in texts for part in ([text] if text.startswith("|") else text.split("|"))]
    return tuple(filter(None, map(str.strip, texts)))


def _generations(row: Row, messages: Any) -> tuple[Generation | None, tuple[Generation, ...]]:
    """By the reader of `POST /v1/uncertainty`, so that the same logprobs are trusted."""
    given = row.values
    answer = values.text("answer", given.get("answer", ""))
    if row.is_table and not given.keys() & {"logprobs", "claims", "unsupported"}:
        answer = answer.strip()
    samples = [
        item if isinstance(item, dict) else {"text": values.text("a sample", item).strip()}
        for item in values.items(given.get("samples", []), row.is_table)
        # A call that failed is often saved as a null text. It is no sample, just as a bare null is none.
        if not (isinstance(item, dict) and item.get("text", "") is None)
    ]
    logprobs = values.nested("logprobs", given.get("logprobs"))
    body = {"messages": messages, "answer": answer, "logprobs": logprobs, "samples": samples}
    try:
        read = read_given(json.dumps(body).encode())
    except ApiError as error:
        shapes = "messages are [{role, content}] and samples are [{text, logprobs}]"
        raise BadInput(f"{error.message} Note that {shapes}") from None
    # A labelled row whose answer cell is blank holds an empty answer, not a question to be asked.
    if "answer" not in given and not (row.is_table and "correct" in given):
        return None, ()
    pairs = zip((read.answer, *(read.samples or ())), (given, *samples), strict=True)
    served, *others = (replace(one, truncated=source.get("truncated") is True) for one, source in pairs)
    return served, tuple(others)
