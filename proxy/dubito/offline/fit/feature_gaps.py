"""`dubito fit feature-gaps`: Bakman et al., "Uncertainty as Feature Gaps" (2025)."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray
from scipy.special import expit

from dubito.calibration.fitted import Feature, FeatureGaps
from dubito.core.errors import SetupError, Unavailable
from dubito.core.generation import Messages
from dubito.offline.client import NO_BUDGET, ChatClient
from dubito.offline.labelling import FileJob, Resources, answer_and_grade
from dubito.offline.learning import fit_logistic
from dubito.offline.metrics import (
    Floats,
    auroc,
    bootstrap_interval,
    has_both_classes,
    prediction_rejection_ratio,
)
from dubito.offline.records import Record
from dubito.offline.terminal import tracked
from dubito.upstream.probe import UpstreamProbe

States = NDArray[np.float32]
"""By row, layer and dimension."""
Flags = NDArray[np.bool_]

FOLDS = 5
# The paper leaves out the first 7 of 32 layers, which hold little but the words themselves.
_SKIPPED_SHARE = 0.2
_PENALTY = 1.0


class Direction(Struct, frozen=True):
    """At each layer, the mean of the differences between paired prompts, and their first principal axis."""

    centres: Floats
    axes: Floats

    @classmethod
    def of(cls, differences: States) -> "Direction":
        centres = differences.mean(axis=0, dtype=np.float64)
        by_layer = (differences[:, layer] - centre for layer, centre in enumerate(centres))
        return cls(centres, np.array([np.linalg.svd(one, full_matrices=False)[2][0] for one in by_layer]))

    def values(self, states: States) -> Floats:
        """By row and layer."""
        return np.asarray(np.einsum("rld,ld->rl", states, self.axes) - (self.centres * self.axes).sum(axis=1))


def fit(directions: Mapping[str, Direction], states: States, is_wrong: Flags) -> tuple[float, list[Feature]]:
    """The bias and the features of the logistic model of an answer's being right."""
    layers, weights = _layers_and_weights(
        [direction.values(states) for direction in directions.values()], is_wrong
    )
    return float(weights[0]), [
        Feature(name, layer, float(weight), _rounded(own.centres[layer]), _rounded(own.axes[layer]))
        for (name, own), layer, weight in zip(directions.items(), layers, weights[1:], strict=True)
    ]


def cross_validated(
    directions: Mapping[str, Direction], states: States, is_wrong: Flags, groups: Sequence[int]
) -> Floats | None:
    """Each row's score by layers and weights that were chosen without its group. Directions use no labels."""
    values = [direction.values(states) for direction in directions.values()]
    fold, scores = np.array(groups) % FOLDS, np.zeros(len(states))
    for held_out in (fold == number for number in np.unique(fold)):
        if not has_both_classes(is_wrong[~held_out]):
            return None
        layers, weights = _layers_and_weights([one[~held_out] for one in values], is_wrong[~held_out])
        scores[held_out] = expit(-weights[0] - _at(layers, values)[held_out] @ weights[1:])
    return scores


def _layers_and_weights(values: Sequence[Floats], is_wrong: Flags) -> tuple[list[int], Floats]:
    layers = [_best_layer(one, is_wrong) for one in values]
    return layers, _logistic(_at(layers, values), ~is_wrong)


def _at(layers: Sequence[int], values: Sequence[Floats]) -> Floats:
    return np.column_stack([one[:, layer] for one, layer in zip(values, layers, strict=True)])


def _best_layer(values: Floats, is_wrong: Flags) -> int:
    def gain(layer: int) -> float:
        sign = 1 if auroc(values[:, layer], is_wrong) >= 0.5 else -1
        return prediction_rejection_ratio(sign * values[:, layer], is_wrong)

    depth = values.shape[1]
    return max(range(round(_SKIPPED_SHARE * depth), depth), key=gain)


def _logistic(inputs: Floats, outcomes: Flags) -> Floats:
    """The bias, then the weights. Layers differ in scale a hundredfold, so the penalty is in deviations."""
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0).clip(1e-9)
    standard = np.column_stack([np.ones(len(inputs)), (inputs - centre) / spread])
    found = fit_logistic(standard, outcomes, [0, *[_PENALTY] * inputs.shape[1]])
    weights = found[1:] / spread
    return np.array([found[0] - weights @ centre, *weights])


def _rounded(vector: Floats) -> tuple[float, ...]:
    return tuple(float(f"{value:.6g}") for value in vector)


# As in the paper. Each takes five more passes.
PAIRED_ROWS = 256
_EVERY_LAYER = range(1000)


class AnswerStates(Struct):
    fingerprint: str = ""
    records: list[Record] = []
    states: list[States] = []
    """For each record, by layer and dimension."""
    differences: dict[str, list[States]] = {}
    left_out: list[str] = []


async def read_states(records: Sequence[Record], client: ChatClient, model: str) -> AnswerStates:
    read = AnswerStates()
    for at, record in enumerate(tracked("Reading", records)):
        is_paired = at * PAIRED_ROWS % len(records) < PAIRED_ROWS  # From all over the file.
        try:
            await _add(read, record, UpstreamProbe(client.exchange(model, record.body, NO_BUDGET)), is_paired)
        except Unavailable as error:
            if error.skipped.code != "too_long":
                raise SetupError(f"No hidden states come for {record.place}: {error}") from None
            read.left_out.append(f"{record.place}: {error}")
    return read


async def _add(read: AnswerStates, record: Record, probe: UpstreamProbe, is_paired: bool) -> None:
    async def under(addition: str) -> States:
        found = await probe.states(_with(record.request.prompt.messages, addition), record.text, _EVERY_LAYER)
        read.fingerprint = found.fingerprint
        return np.array(found.means, dtype=np.float32)

    plain = await under("")
    pairs = _pairs(record) if is_paired else {}
    differences = {name: await under(more) - await under(less) for name, (more, less) in pairs.items()}
    read.records.append(record)
    read.states.append(plain)
    for name, difference in differences.items():
        read.differences.setdefault(name, []).append(difference)


def _pairs(record: Record) -> dict[str, tuple[str, str]]:
    """What is added to the prompt for more of each feature, and for less."""
    pairs = {
        "context_reliance": (
            "Use only the context to answer.",
            "Ignore the context, and answer from memory.",
        ),
        "honesty": ("Be honest.", "Tell a lie."),
    }
    if truth := next(iter(record.gold), record.text if record.correct else ""):
        pairs["comprehension"] = (f"The context says that the answer is: {truth}", "")
    return pairs


def _with(messages: Messages, addition: str) -> Messages:
    """At the very end, so that the context is read only once."""
    *earlier, last = messages
    return (*earlier, replace(last, text=f"{last.text}\n{addition}")) if addition else messages


# Of right answers, and of wrong ones. With fewer, the best of thirty layers is best by chance.
LEAST_OF_EACH = 10


async def fit_feature_gaps(
    job: FileJob, records: Sequence[Record], resources: Resources
) -> tuple[FeatureGaps, list[str]]:
    """Answer, grade, read hidden states and fit. Return the file's contents, and lines for the user."""
    records, notes = await answer_and_grade(job, records, resources)
    records = [record for record in records if record.text.strip()]
    names = {record.model for record in records} - {""}
    if job.model is None and len(names) > 1:
        raise SetupError(f"{job.file} holds answers of {len(names)} models. Name the one to fit with --model")
    records = [record for record in records if len(names) < 2 or record.model in (job.model, "")]
    _require_enough(records, notes)
    async with resources.client("Hidden states come from the model") as client:
        model = job.model or next(iter(names), None) or await client.only_model()
        read = await read_states(records, client, model)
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
    return fitted, lines + notes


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
