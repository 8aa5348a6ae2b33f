"""Fit both classifiers and write them into the package, or measure them on examples that are left out."""

import argparse
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from training.triage.examples import (
    Example,
    as_headings,
    as_typed,
    authored,
    enciphered,
    public_facts,
    public_questions,
    with_asides,
    with_documents,
)

from dubito.text import triage
from dubito.text.triage.features import request_features, sentence_features
from dubito.text.triage.model import BUCKETS, Classifier, Features, buckets

_INVERSE_PENALTY = 8
_STEP = 0.1
_FOLDS = 5


class Task(NamedTuple):
    name: str
    labels: Sequence[str]
    """The first is the cautious one, which text in an unknown language gets."""
    features: Callable[[str], Features]
    derived: Callable[[Sequence[Example], Random], Sequence[Example]]
    """What is added to the authored examples."""


def tasks(data: Path) -> list[Task]:
    public, questions = list(public_facts(data)), public_questions(data)
    facts = [*public, *(example for example in authored("sentences") if example.label == "fact")]
    return [
        Task(
            "sentences",
            triage.SentenceKinds._fields,
            sentence_features,
            lambda examples, rng: [*public, *with_asides(examples, rng), *as_headings(examples, rng)],
        ),
        Task(
            "requests",
            triage.RequestKinds._fields,
            request_features,
            lambda examples, rng: [
                *questions,
                *as_typed([*examples, *questions], rng),
                *with_documents(examples, facts, rng),
            ],
        ),
    ]


def fit(task: Task, written: Sequence[Example]) -> Classifier:
    """Fit a logistic regression on the features that occur more than once, and round its weights."""
    rng = Random(0)
    examples = [*written, *task.derived(written, rng), *enciphered(written, task.labels[0], rng)]
    cells = [
        (len(group) ** -0.5, row, bucket)
        for row, example in enumerate(examples)
        for group in task.features(example.text)
        for bucket in buckets(group)
    ]
    values, rows, columns = zip(*cells, strict=True)
    table = csr_matrix((values, (rows, columns)), shape=(len(examples), BUCKETS))
    seen = np.flatnonzero(table.getnnz(axis=0) > 1)
    model = LogisticRegression(C=_INVERSE_PENALTY, max_iter=300)
    model.fit(table[:, seen], [task.labels.index(example.label) for example in examples])
    weights = np.zeros((BUCKETS, len(task.labels)), np.int8)
    weights[seen] = np.clip(np.round(model.coef_.T / _STEP), -127, 127)
    return Classifier(1, tuple(map(float, model.intercept_)), _STEP, weights.tobytes())


def left_out(task: Task) -> Iterator[tuple[Example, list[float]]]:
    """Yield each authored example with its probabilities from a classifier that was fitted without it."""
    folds = [(zlib.crc32(example.text.encode()) % _FOLDS, example) for example in authored(task.name)]
    for fold in range(_FOLDS):
        classifier = fit(task, [example for at, example in folds if at != fold])
        for example in (example for at, example in folds if at == fold):
            yield example, classifier.probabilities(task.features(example.text))


def report(task: Task) -> None:
    examples, probabilities = zip(*left_out(task), strict=True)
    truth = np.array([task.labels.index(example.label) for example in examples])
    languages = np.array([example.language for example in examples])
    guess, confidence = np.argmax(probabilities, axis=1), np.max(probabilities, axis=1)
    right = guess == truth
    print(f"\n| {task.name} | Examples | Right | `{task.labels[0]}` taken for another |\n|---|--:|--:|--:|")
    for name, rows in [*((each, languages == each) for each in sorted(set(languages))), ("all", truth >= 0)]:
        missed = 1 - right[rows & (truth == 0)].mean()
        print(f"| {name} | {rows.sum()} | {right[rows].mean():.0%} | {missed:.0%} |")
    for at, label in enumerate(task.labels):
        print(f"{label}: recall {right[truth == at].mean():.0%}, precision {right[guess == at].mean():.0%}")
    for low, high in ((0, 0.5), (0.5, 0.7), (0.7, 0.9), (0.9, 1)):
        rows = (low < confidence) & (confidence <= high)
        print(f"confidence {confidence[rows].mean():.2f}: {right[rows].mean():.0%} of {rows.sum()} right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder whose train/ and questions/ hold the public sets")
    parser.add_argument("--measure", action="store_true", help="cross-validate, and write nothing")
    arguments = parser.parse_args()
    for task in tasks(arguments.data):
        if arguments.measure:
            report(task)
        else:
            classifier = fit(task, authored(task.name))
            Path(triage.__file__).with_name(f"{task.name}.bin").write_bytes(classifier.to_bytes())


if __name__ == "__main__":
    main()
