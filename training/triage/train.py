"""Fit both classifiers, and write them into the package."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from training.triage.examples import Example, authored, enciphered

from dubito.text import triage
from dubito.text.triage.features import request_features, sentence_features
from dubito.text.triage.model import BUCKETS, Classifier, Features, buckets

TASKS = {
    "sentences": (triage.SentenceKinds._fields, sentence_features),
    "requests": (triage.RequestKinds._fields, request_features),
}
_STEP = 0.1


def fit(examples: Sequence[Example], labels: Sequence[str], read: Callable[[str], Features]) -> Classifier:
    cells = [
        (len(group) ** -0.5, row, bucket)
        for row, example in enumerate(examples)
        for group in read(example.text)
        for bucket in buckets(group)
    ]
    values, rows, columns = zip(*cells, strict=True)
    table = csr_matrix((values, (rows, columns)), shape=(len(examples), BUCKETS))
    seen = np.flatnonzero(table.getnnz(axis=0) > 1)
    model = LogisticRegression(C=10, max_iter=200)
    model.fit(table[:, seen], [labels.index(example.label) for example in examples])
    weights = np.zeros((BUCKETS, len(labels)), np.int8)
    weights[seen] = np.clip(np.round(model.coef_.T / _STEP), -127, 127)
    return Classifier(1, tuple(map(float, model.intercept_)), _STEP, weights.tobytes())


def main() -> None:
    for name, (labels, read) in TASKS.items():
        examples = list(authored(name))
        examples += enciphered(examples, labels[0], random.Random(0))
        Path(triage.__file__).with_name(f"{name}.bin").write_bytes(fit(examples, labels, read).to_bytes())


if __name__ == "__main__":
    main()
