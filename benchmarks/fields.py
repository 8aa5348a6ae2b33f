"""How well field scores tell wrong values from right ones, on the templates that were not fitted on.

python benchmarks/record_fields.py URL MODEL
python benchmarks/fit_fields.py
python benchmarks/fields.py
"""

import json
from dataclasses import dataclass

import numpy as np
from extraction import HELD_OUT, documents
from msgspec.structs import replace
from record_fields import DOCUMENTS, recorded
from sklearn.metrics import roc_auc_score

from dubito.core.evidence import AnswerWithLogprobs, Claims, Evidence, FieldEvidence, Fields, Samples
from dubito.core.generation import Generation, Prompt
from dubito.fields.context import ContextValues
from dubito.fields.evidence import fields
from dubito.fields.scores import ESTIMATORS, score_fields
from dubito.scoring.graph import estimate
from dubito.scoring.registry import Node
from dubito.scoring.scorers import NEWEST
from dubito.wire.given import read_given

THRESHOLD = 0.5
RESAMPLES = 2000
# Each row of the table is the same fields with some of their evidence taken away.
WITHOUT = {
    "Logprobs": {"agreement": (), "is_grounded": None},
    "Samples": {"nll": None, "is_grounded": None},
    "Context": {"nll": None, "agreement": ()},
    "Logprobs and context": {"agreement": ()},
    "Logprobs and samples": {"is_grounded": None},
    "All three": {},
}


@dataclass(frozen=True)
class Case:
    document: str
    evidence: FieldEvidence
    is_wrong: bool


def cases_of(templates):
    rows, names = recorded(), {template.__name__ for template in templates}
    cases = []
    for document in documents(max(DOCUMENTS, len(rows))):
        if document.template in names and (row := rows.get(document.id)):
            prompt = Prompt(row["model"], (), True, (json.dumps(document.schema).encode(),))
            answer = read_given(json.dumps(row).encode()).answer
            samples = Samples(tuple(Generation(s["text"], truncated=s["truncated"]) for s in row["samples"]))
            found = fields(
                AnswerWithLogprobs(answer),
                Claims("structured", ()),
                samples,
                ContextValues((document.text,), prompt),
            )
            # JSON that does not parse is flagged by rule, and would only flatter the figures.
            if not any(field.is_broken for field in found.items):
                said = json.loads(answer.text)
                cases += [
                    Case(document.id, f, not is_right(f.path, said, document.values)) for f in found.items
                ]
    return cases


def is_right(path, said, known):
    """Letter case is free. An array's item is right if it belongs there and is not a repeat."""
    _, key, *index = path.split("/")
    if not index:
        return _plain(said[key]) == _plain(known[key])
    *earlier, item = map(_plain, said[key][: int(index[0]) + 1])
    return item in map(_plain, known[key]) and item not in earlier


def _plain(value):
    return value.strip().lower() if isinstance(value, str) else value


def auroc_with_interval(cases, ranks):
    """A document's fields are not independent, so whole documents are resampled."""
    labels = np.array([case.is_wrong for case in cases])
    names, document = np.unique([case.document for case in cases], return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), RESAMPLES)
    resampled = [roc_auc_score(labels, ranks, sample_weight=times[document]) for times in draws]
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return f"{roc_auc_score(labels, ranks):.2f} ({low:.2f} to {high:.2f})"


def signal_table(evidence):
    nodes = [Node.of(*named) for named in ESTIMATORS.items()]
    return estimate(nodes, Evidence({Fields: Fields(tuple(evidence))}))


def table_row(name, cases, fusion):
    evidence = [replace(case.evidence, **WITHOUT[name]) for case in cases]
    table = signal_table(evidence)
    # The ranking includes scores that a report withholds. A field with no evidence at all is a toss-up.
    scores = [fusion.score("field", row, "lexical", 0) for row in table.fields]
    ranks = [THRESHOLD if score is None else score for score in scores]
    reported = score_fields(Fields(tuple(evidence)), table, fusion, THRESHOLD)
    wrong = np.array([case.is_wrong for case in cases])
    flagged = np.array([field.flagged for field in reported])
    unscored = np.array([field.score is None for field in reported])
    shares = (flagged[wrong], flagged[~wrong], (~flagged & ~unscored)[wrong], unscored)
    cells = [name, auroc_with_interval(cases, ranks), *(f"{share.mean():.0%}" for share in shares)]
    return f"| {' | '.join(cells)} |"


def summary(cases):
    count, wrong = len({case.document for case in cases}), sum(case.is_wrong for case in cases)
    return f"{count} documents, {len(cases)} fields, {wrong} of them wrong"


def main():
    cases = cases_of(HELD_OUT)
    if not cases:
        raise SystemExit("Nothing is recorded. Run benchmarks/record_fields.py first")
    print(summary(cases))
    print("| Evidence | AUROC (95% interval) | Wrong, flagged | Right, flagged | Wrong, passed | Unscored |")
    print("|---|---|---|---|---|---|")
    for name in WITHOUT:
        print(table_row(name, cases, NEWEST.fusion))


if __name__ == "__main__":
    main()
