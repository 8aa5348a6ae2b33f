"""Read a file of recorded answers, or of questions with gold answers."""

import json
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dubito.core.errors import ApiError, SetupError
from dubito.core.generation import Generation, Span
from dubito.core.records import ClaimLabel
from dubito.core.sources import by_source
from dubito.offline.formats import placed_in, read_text, rows_in
from dubito.offline.records import Record, calls_in, digest, is_gold
from dubito.offline.rows import (
    REQUEST_SETTINGS,
    BadInput,
    FileRow,
    as_json,
    as_label,
    as_list,
    as_messages,
    as_text,
    at_place,
    quoted,
)
from dubito.policy.options import flaw_in_labels
from dubito.wire.given import read_given
from dubito.wire.objects import members, mended
from dubito.wire.schemas import are_tools

_ID_CHARACTERS = 12
_MAY_BE_WORDS = ("tool_choice", "function_call")


def read_records(path: Path, limit: int | None = None) -> list[Record]:
    """Read a file's records. Each has a label, or gold answers to be graded by."""
    text = read_text(path)
    with placed_in(path):
        rows = rows_in(text) if text.strip() else iter(())
        records = [record_of(row) for row in islice(rows, limit)]
    if not records:
        raise SetupError(
            f"{path} has no rows. Each needs a question and gold, or question, answer and correct"
        )
    return records


def record_of(row: FileRow) -> Record:
    """The record that a row stands for."""
    with at_place(row.place):
        return _checked(_record(row))


def _record(row: FileRow) -> Record:
    given = row.values
    messages = _messages(given)
    answer, samples = _generations(row, messages)
    body = mended(json.dumps({"messages": messages, **_settings(given)}).encode())
    own, witnesses = by_source(samples, _text(given, "model"))
    record = Record(
        id=_text(given, "id") or digest(body)[:_ID_CHARACTERS],
        place=row.place,
        model=_text(given, "model"),
        body=members(body),
        answer=answer,
        samples=tuple(own),
        witnesses={name: tuple(said) for name, said in witnesses.items()},
        gold=_gold(row),
        labels=_labels(row),
    )
    return with_labels(record, given)


def _checked(record: Record) -> Record:
    if record.gold or (record.answer and record.correct is not None):
        return record
    if record.answer:
        raise BadInput(
            f"nothing says whether {quoted(record.text)} is right. Add correct (true or false) or gold. "
            "If it is the right answer, name it gold, not answer"
        )
    question = quoted(record.request.prompt.request)
    raise BadInput(f"{question} has no gold answer. Add gold, or answer and correct, or remove the row")


def _text(given: dict[str, Any], field: str) -> str:
    return as_text(field, given.get(field, "")).strip()


def _messages(given: dict[str, Any]) -> Any:
    if "messages" in given:
        return as_messages(given["messages"])
    if not (question := _text(given, "question")):
        raise BadInput("there is no question. Add question or messages, or remove the row")
    passages = as_list([given.get("context")], is_table=False)
    system = [_text(given, "system"), *(as_text("context", passage).strip() for passage in passages)]
    lead = "\n\n".join(filter(None, system))
    return [*([{"role": "system", "content": lead}] if lead else []), {"role": "user", "content": question}]


def _settings(given: dict[str, Any]) -> dict[str, Any]:
    return {name: _setting(name, given[name]) for name in REQUEST_SETTINGS if name in given}


def _setting(name: str, value: Any) -> Any:
    is_word = isinstance(value, str) and name in _MAY_BE_WORDS and not value.lstrip().startswith("{")
    if name == "reasoning_effort" or is_word:
        return as_text(name, value).strip()
    if name == "parallel_tool_calls":
        return as_label(name, value)
    parsed = as_json(name, value)
    if name in ("tools", "functions") and not are_tools(mended(json.dumps(parsed).encode())):
        raise BadInput(f"{name} is {quoted(value)}. Write a list of tools, as in a chat request")
    return parsed


def _gold(row: FileRow) -> tuple[str, ...]:
    """Objects are the calls that are expected, and together make one accepted answer."""
    given = as_list(row.values.get("gold", []), row.is_table)
    if not given or not all(isinstance(item, dict) for item in given):
        return _texts("gold", row.values.get("gold", []), row)
    if not calls_in(written := json.dumps(given)):
        raise BadInput(f"gold is {quoted(given[0])}, but must be text, or calls as {{name, arguments}}")
    return (written,)


def _labels(row: FileRow) -> tuple[str, ...]:
    labels = _texts("labels", [row.values["labels"]], row) if "labels" in row.values else ()
    if flaw := flaw_in_labels(labels):
        raise BadInput(f"labels {flaw}. It lists all that the answer may be, such as positive|negative")
    return labels


def _texts(field: str, given: list[Any], row: FileRow) -> tuple[str, ...]:
    texts = [as_text(field, item) for item in as_list(given, row.is_table)]
    if row.is_table:
        texts = [part for text in texts for part in ([text] if text.startswith("|") else text.split("|"))]
    return tuple(filter(None, map(str.strip, texts)))


def _generations(row: FileRow, messages: Any) -> tuple[Generation | None, tuple[Generation, ...]]:
    """By the reader of `POST /v1/uncertainty`, so that the same logprobs are trusted."""
    given = row.values
    answer = as_text("answer", given.get("answer", ""))
    if row.is_table and not given.keys() & {"logprobs", "claims", "unsupported"}:
        answer = answer.strip()
    samples = [
        item if isinstance(item, dict) else {"text": as_text("a sample", item).strip()}
        for item in as_list(given.get("samples", []), row.is_table)
        # A call that failed is often saved as a null text. It is no sample, just as a bare null is none.
        if not (isinstance(item, dict) and item.get("text", "") is None and not item.get("tool_calls"))
    ]
    logprobs = as_json("logprobs", given.get("logprobs"))
    body = {"messages": messages, "answer": answer, "logprobs": logprobs, "samples": samples}
    body["tool_calls"] = as_json("tool_calls", given.get("tool_calls"))
    try:
        read = read_given(json.dumps(body).encode())
    except ApiError as error:
        shapes = "messages are [{role, content}] and samples are [{text, logprobs, tool_calls}]"
        raise BadInput(f"{error.message} Note that {shapes}") from None
    # A labelled row whose answer cell is blank holds an empty answer, not a question to be asked.
    if "answer" not in given and not read.answer.tool_calls and not (row.is_table and "correct" in given):
        return None, ()
    pairs = zip((read.answer, *(read.samples or ())), (given, *samples), strict=True)
    served, *others = (replace(one, truncated=source.get("truncated") is True) for one, source in pairs)
    return served, tuple(others)


def with_labels(record: Record, given: dict[str, Any]) -> Record:
    if record.answer is None:
        return record
    if "claims" in given:
        spans = _spans("claims", given, record.text)
        claims = (
            ClaimLabel(span.start, span.end, as_label("a claim's correct", item.get("correct")))
            for span, item in spans
        )
        record = replace(record, claims=tuple(claims))
    if "unsupported" in given:
        record = replace(
            record, unsupported=tuple(span for span, _ in _spans("unsupported", given, record.text))
        )
    if str(given.get("correct", "")).strip():
        correct = as_label("correct", given["correct"])
        # A recording's labels come from the match, unless someone has changed them since.
        is_matched = given.get("graded_by") == "match" and (
            record.answer is not None and correct == is_gold(record.answer, record.gold, record.labels)
        )
        return replace(record, correct=correct, graded_by="match" if is_matched else "file")
    if record.claims or record.unsupported is not None:
        return replace(record, correct=all(c.correct for c in record.claims or ()) and not record.unsupported)
    return record


def _spans(field: str, given: dict[str, Any], answer: str) -> list[tuple[Span, dict[str, Any]]]:
    spans = []
    for item in as_list([as_json(field, given[field])], is_table=False):
        start, end = (item.get("start"), item.get("end")) if isinstance(item, dict) else (None, None)
        if not (type(start) is int and type(end) is int and 0 <= start <= end <= len(answer)):
            fix = f"Give start and end within the answer's {len(answer)} characters"
            raise BadInput(f"{field} holds {quoted(item)}. {fix}")
        spans.append((Span(start, end), item))
    return spans
