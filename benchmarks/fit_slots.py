"""Fit the model that tells whether two values fill one slot, and write it into the newest scorer's folder.

    python benchmarks/fit_slots.py DATA_DIR

Run `fit_claims.py` after it. docs/internals/weights.md describes the method.
"""

import argparse

import numpy as np
from chats import changed, everyday, is_wrong, longform
from recorded import write_weights

from dubito.calibration.fusion import LogisticModel
from dubito.claims.matching import SearchableText
from dubito.claims.rivals import Sample, checked_values
from dubito.claims.statement import read_statement
from dubito.offline.learning import fit_logistic
from dubito.text.claims import claim_spans
from dubito.text.question import read_question

SAMPLES = 5
PENALTY = 0.0003
SHARE_OF_RIVALS = 0.25


def pairs_of(row):
    """Yield the signals of each value and possible rival, and whether they fill one slot.

    A changed value and the one that it replaced do. In a right claim no two values do.
    """
    text, asked, earlier = row.answer.text, read_question(row.prompt.question).given, set()
    samples = [Sample(SearchableText(sample.text)) for sample in row.samples[:SAMPLES]]
    where = row.fields.get("changed")
    for span in claim_spans(text):
        claim = read_statement(text, span, asked)
        for value in checked_values(claim):
            own = claim.place(value.span)
            is_changed = bool(where and own.start < where.end and where.start < own.end)
            if is_changed or (not where and is_wrong(row.fields, span) is False):
                for rival, signals in (
                    pair for s in samples for pair in s.pairings(claim, value, asked, earlier)
                ):
                    yield signals, is_changed and row.fields["was"] in rival.text
        earlier.update(term.key for term in claim.terms)


def with_changes(rows):
    return [*rows, *(row for sort in ("number", "name") for row in changed(rows, sort, 2))]


def fit(rows):
    found, labels = zip(*(pair for row in rows for pair in pairs_of(row)), strict=True)
    names, y = list(found[0]), np.array(labels)
    x = np.array([[1, *(signals[name] for name in names)] for signals in found])
    weight = np.where(y, SHARE_OF_RIVALS / y.sum(), (1 - SHARE_OF_RIVALS) / (~y).sum())
    bias, *weights = fit_logistic(x, y, [0] + [PENALTY] * len(names), row_weights=weight).tolist()
    print(f"{y.sum():,} pairs in one slot, and {(~y).sum():,} others")
    return LogisticModel("claim", bias, dict(zip(names, weights, strict=True)))


def fitting_rows(data_dir):
    sets = [*everyday(data_dir, held_out=False).values(), longform(data_dir, held_out=False)]
    return [row for rows in sets for row in with_changes(rows)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    write_weights("slots", [fit(fitting_rows(parser.parse_args().data_dir))])
