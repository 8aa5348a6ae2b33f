"""How well each scorer's field scores tell wrong values from right ones, on templates that no fit has read.

python benchmarks/record_fields.py URL MODEL
python benchmarks/fields.py
"""

import asyncio
import json
from dataclasses import dataclass

import numpy as np
from extraction import documents
from record_fields import layout_of, recorded
from recorded import Row, engine_with, score
from sklearn.metrics import roc_auc_score

from dubito.core.generation import Generation
from dubito.core.report import Field
from dubito.scoring.scorers import SCORERS
from dubito.wire.chat import CHAT
from dubito.wire.given import read_given
from dubito.wire.objects import members

RESAMPLES = 2000
# A field with no score is neither flagged nor passed, so it ranks between the two.
UNSCORED = 0.49995
# Whether there are logprobs, and the request's options. By default the document counts as a source.
SETUPS = {
    "Logprobs": (True, {"samples": 0, "context": False}),
    "Samples": (False, {"samples": 4, "context": False}),
    "Context": (False, {"samples": 0, "context": True}),
    "All three": (True, {"samples": 4, "context": True}),
    "No option set": (True, {}),
}


@dataclass(frozen=True)
class Case:
    document: str
    field: Field
    is_wrong: bool


def row_of(document, said, has_logprobs):
    request = {"messages": document.messages, "response_format": layout_of(document)}
    prompt = CHAT.read_request(members(json.dumps(request).encode()), said["model"]).prompt
    answer = read_given(json.dumps(said).encode()).answer if has_logprobs else Generation(said["answer"])
    samples = [Generation(one["text"], truncated=one["truncated"]) for one in said["samples"]]
    return Row({}, prompt, answer, samples)


async def cases_of(engine, has_logprobs, options):
    rows, cases = recorded(), []
    for document in documents(len(rows)):
        try:
            said = json.loads(rows[document.id]["answer"])
        except ValueError:  # It is flagged by rule, and would only flatter the figures.
            continue
        row = row_of(document, rows[document.id], has_logprobs)
        report = await score(engine, row, {"scorer": engine.scorer.version}, **options)
        scored = {field.path: field for field in report.fields or ()}
        cases += [
            Case(document.id, scored.get(path, Field(path, None, False)), is_wrong)
            for path, is_wrong in graded(said, document.values)
        ]
    return cases


def graded(said, known):
    """Yield each value's path, and whether it is wrong. Letter case is free, and a repeated item is wrong."""
    for key, value in said.items():
        if not isinstance(value, list):
            yield f"/{key}", _plain(value) != _plain(known[key])
            continue
        items = list(map(_plain, value))
        for at, item in enumerate(items):
            yield f"/{key}/{at}", item not in map(_plain, known[key]) or item in items[:at]


def _plain(value):
    return value.strip().lower() if isinstance(value, str) else value


def cell(cases):
    """A document's fields are not independent, so whole documents are resampled."""
    wrong = np.array([case.is_wrong for case in cases])
    flagged = np.array([case.field.flagged for case in cases])
    ranks = np.array([UNSCORED if case.field.score is None else case.field.score for case in cases])
    names, document = np.unique([case.document for case in cases], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), RESAMPLES)
    resampled = [roc_auc_score(wrong, ranks, sample_weight=times[document]) for times in draws]
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    shares = f"{flagged[wrong].mean():.0%}, {flagged[~wrong].mean():.0%}; {(ranks == UNSCORED).mean():.0%}"
    return f"{roc_auc_score(wrong, ranks):.2f} ({low:.2f} to {high:.2f}); {shares}"


async def main():
    if not recorded():
        raise SystemExit("Nothing is recorded. Run benchmarks/record_fields.py first")
    print("|Evidence|" + "".join(f"Scorer {version}|" for version in SCORERS))
    print("|---" * (1 + len(SCORERS)) + "|")
    for name, setup in SETUPS.items():
        cells = []
        for scorer in SCORERS.values():
            async with engine_with("lexical", scorer=scorer) as engine:
                cells.append(cell(cases := await cases_of(engine, *setup)))
        print(f"|{name}|{'|'.join(cells)}|", flush=True)
    count, wrong = len({case.document for case in cases}), sum(case.is_wrong for case in cases)
    print(f"{count} documents, {len(cases)} fields, {wrong} of them wrong")


if __name__ == "__main__":
    asyncio.run(main())
