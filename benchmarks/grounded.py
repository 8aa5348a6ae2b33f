"""Answers with their contexts and labels, for fitting and measuring the check against a context."""

import json
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256

from recorded import read_lines

from dubito.core.generation import Generation, Prompt, Span, Turn

FITTING, REPORTING = {5}, {1, 3}
RAGTRUTH = ("ragtruth-qa", "ragtruth-summary", "ragtruth-data2txt")
FAITHJUDGE = ("faithjudge-qa", "faithjudge-summary", "faithjudge-data2txt")
LEFT_OUT = ("begin", "factcheck-stance", "tabfact-pairs", "wice")
"""Neither the model nor the weights were fitted on any row of these."""
WATCHED = ("expertqa", "fool-me-twice")
"""Nor on these, but they were scored while the model's recipe was chosen."""
# The model was trained on no row of these, so all but the reported ones may be fitted on.
_UNTRAINED = ("financebench", "memerag")


@dataclass(frozen=True)
class GroundedRow:
    fields: dict
    prompt: Prompt
    answer: Generation
    context: tuple[str, ...] | bool
    """The `context` option: the passages, or true where they stand only in the prompt."""
    samples: tuple = ()
    witnesses: dict = field(default_factory=dict)

    @property
    def is_wrong(self):
        return not self.fields["correct"]

    @property
    def source(self):
        return int(self.fields["id"], 16) % 2**62

    @property
    def unsupported(self):
        """The labelled spans, or None if the set has none."""
        spans = self.fields.get("unsupported")
        return None if spans is None else [Span(span["start"], span["end"]) for span in spans]


def read_grounded(data_dir, name, reporting, limit=None):
    """Return a set's rows for reporting or for fitting: at most `limit`, by their hashes, in source order."""
    parts = REPORTING if reporting else set(range(8)) - REPORTING if name in _UNTRAINED else FITTING
    rows = [row for row in _lines(data_dir, name) if int(row["id"], 16) % 8 in parts]
    rows.sort(key=lambda row: sha256(f"{row['id']}{row['model']}{row['answer']}".encode()).digest())
    return [_row(fields) for fields in sorted(rows[:limit], key=lambda row: row["id"])]


@cache
def _lines(data_dir, name):
    return list(map(json.loads, read_lines(data_dir, name)))


def _row(fields):
    turns = tuple(Turn(message["role"], message["content"]) for message in fields["messages"])
    context = tuple(fields["context"]) if "context" in fields else True
    return GroundedRow(fields, Prompt(fields["model"], turns), Generation(fields["answer"]), context)
