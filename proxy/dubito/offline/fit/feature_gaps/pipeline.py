"""`dubito fit feature-gaps` from start to end: answer, grade, read states, fit."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from dubito.calibration.feature_gaps import FeatureGaps
from dubito.core.errors import SetupError
from dubito.offline.evaluation.metrics import auroc, bootstrap_interval
from dubito.offline.evaluation.pipeline import Job, Parts, labelled
from dubito.offline.evaluation.record import Record
from dubito.offline.fit.feature_gaps.directions import FOLDS, Direction, cross_validated, fit
from dubito.offline.fit.feature_gaps.states import read_states

# Of right answers, and of wrong ones. With fewer, the best of thirty layers is best by chance.
LEAST_OF_EACH = 10


class Fit(Struct, frozen=True):
    fitted: FeatureGaps
    lines: list[str]
    """For the user."""


async def fit_feature_gaps(job: Job, records: Sequence[Record], parts: Parts) -> Fit:
    records, notes = await labelled(job, records, parts)
    records = [record for record in records if record.text.strip()]
    names = {record.model for record in records} - {""}
    if job.model is None and len(names) > 1:
        raise SetupError(f"{job.file} holds answers of {len(names)} models. Name the one to fit with --model")
    records = [record for record in records if len(names) < 2 or record.model in (job.model, "")]
    _require_enough(records, notes)
    async with parts.asker("Hidden states come from the model") as asker:
        model = job.model or next(iter(names), None) or await asker.only_model()
        read = await read_states(records, asker, model)
    if read.left_out:
        notes.append(f"Left out: {len(read.left_out):,}, such as {read.left_out[0]}.")
    _require_enough(read.records, notes)

    directions = {name: Direction.of(np.array(found)) for name, found in read.differences.items()}
    states, is_wrong = np.array(read.states), np.array([not record.correct for record in read.records])
    bias, features = fit(directions, states, is_wrong)
    lines = [
        f"{len(states):,} answers of {model}, {is_wrong.sum():,} of them wrong",
        *(f"  {feature.name:<18}layer {feature.layer}" for feature in features),
    ]
    groups = _by_context(read.records)
    if (scores := cross_validated(directions, states, is_wrong, groups)) is not None:
        low, high = bootstrap_interval(scores, is_wrong, groups=groups)
        lines.append(
            f"AUROC {auroc(scores, is_wrong):.3f} ({low:.3f} to {high:.3f}), in {FOLDS} held-out folds"
        )
    fitted = FeatureGaps(model=model, fingerprint=read.fingerprint, bias=bias, features=tuple(features))
    return Fit(fitted, lines + notes)


def _require_enough(records: Sequence[Record], notes: Sequence[str]) -> None:
    wrong = sum(not record.correct for record in records)
    if min(wrong, len(records) - wrong) < LEAST_OF_EACH:
        problem = f"{len(records) - wrong:,} answers are right and {wrong:,} wrong, and fitting needs"
        raise SetupError(
            " ".join([f"{problem} {LEAST_OF_EACH} of each. A few hundred rows do best.", *notes])
        )


def _by_context(records: Sequence[Record]) -> list[int]:
    """Questions on one passage stay together, unless all share one."""
    contexts = [max(record.request.prompt.sources, key=len, default="") for record in records]
    keys = contexts if len(set(contexts)) >= FOLDS else [record.request.prompt.digest for record in records]
    number_of = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return [number_of[key] for key in keys]
