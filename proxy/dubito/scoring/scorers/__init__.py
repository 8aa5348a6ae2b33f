"""The scorers: each is a numbered choice of stages and weights, whose files are in the folder of its number.

A released scorer never changes, since users' calibrations rest on its scores. Golden rows pin it.
"""

import hashlib
from functools import partial
from importlib.resources import files
from typing import TypeVar

import msgspec
from msgspec import Struct

from dubito import answers, claims, fields, witnesses
from dubito.calibration.fusion import Fusion
from dubito.claims.doubt import DoubtReader
from dubito.claims.scores import ClaimScorer, score_claims
from dubito.claims.wording import by_wording
from dubito.core.signals import Stages
from dubito.fields.scores import FieldScorer
from dubito.scoring.sampling import StoppingBands
from dubito.witnesses.scores import with_witnesses

T = TypeVar("T")
_NO_STAGES = Stages(())


class Scorer(Struct, frozen=True, kw_only=True):
    """One version of the rules and weights that turn an answer into scores."""

    version: int
    rules: str
    """A digest of its weights. A calibration names it beside the version."""
    stages: Stages
    score_claims: ClaimScorer
    score_fields: FieldScorer
    fusion: Fusion
    stopping: StoppingBands

    @property
    def has_verifier(self) -> bool:
        """Whether it weighs the trained verifier's readings, and takes a second opinion."""
        return self.version > 1

    @property
    def hears_witnesses(self) -> bool:
        """Whether it tells other models' answers from the model's own samples."""
        return self.version > 1


def digest(value: object) -> str:
    """Return a short digest of anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]


def _read(version: int, name: str, kind: type[T]) -> T:
    return msgspec.json.decode((files(__name__) / str(version) / f"{name}.json").read_bytes(), type=kind)


def _scorer(
    version: int, doubts: DoubtReader, *further: str, stages: Stages = _NO_STAGES, rules: str | None = None
) -> Scorer:
    parts = (_read(version, name, Fusion) for name in (*further, "answers", "claims", "fields"))
    fusion = Fusion(1, tuple(model for part in parts for model in part.models))
    stopping = _read(version, "stopping", StoppingBands)
    return Scorer(
        version=version,
        rules=rules or digest({"version": version, "fusion": fusion, "stopping": stopping}),
        stages=answers.STAGES[version] | claims.STAGES[version] | fields.STAGES[version] | stages,
        score_claims=partial(score_claims, doubts),
        score_fields=fields.SCORERS[version],
        fusion=fusion,
        stopping=stopping,
    )


SCORERS = {
    1: _scorer(1, by_wording, rules="d280a639792d"),  # As release 1 wrote it into calibrations and labels.
    2: _scorer(2, with_witnesses, "slots", "grounding", "witnesses", stages=witnesses.STAGES),
}
NEWEST = SCORERS[max(SCORERS)]
