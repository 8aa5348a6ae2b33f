"""The scorers: each is a numbered choice of stages and weights, whose files are in the folder of its number.

A released scorer never changes, since users' calibrations rest on its scores. Golden rows pin it.
"""

import hashlib
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dubito import answers, claims, fields
from dubito.calibration.fusion import Fusion
from dubito.claims.fused import fused_verifier
from dubito.claims.matching import contested
from dubito.claims.scores import ClaimScorer, score_claims
from dubito.claims.verifier import rule_verifier
from dubito.scoring.sampling import StoppingBands

T = TypeVar("T")


class Scorer(Struct, frozen=True, kw_only=True):
    """One version of the rules and weights that turn an answer into scores."""

    version: int
    rules: str
    """A digest of its weights. A calibration names it beside the version."""
    providers: tuple[Callable[..., Any], ...]
    """The stages that gather evidence. Each is known by the type that it returns."""
    signals: tuple[Callable[..., Any], ...]
    """The estimators that a request can name, each by its function's name."""
    part_signals: Mapping[str, Callable[..., Any]]
    """The estimators for claims and fields that only `fusion` reads, by the names that it gives them."""
    score_claims: ClaimScorer
    fusion: Fusion
    stopping: StoppingBands

    @property
    def has_verifier(self) -> bool:
        """Whether it weighs the trained verifier's readings, and takes a second opinion."""
        return self.version > 1


def digest(value: object) -> str:
    """Return a short digest of anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:12]


def _read(version: int, name: str, kind: type[T]) -> T:
    return msgspec.json.decode((files(__name__) / str(version) / f"{name}.json").read_bytes(), type=kind)


def _fitted(version: int, *further: str) -> dict[str, Any]:
    parts = (_read(version, name, Fusion) for name in (*further, "answers", "claims", "fields"))
    fusion = Fusion(1, tuple(model for part in parts for model in part.models))
    return {"version": version, "fusion": fusion, "stopping": _read(version, "stopping", StoppingBands)}


_FIRST = Scorer(
    **_fitted(1),
    rules="d280a639792d",  # As release 1 wrote it into calibrations and labels.
    providers=(*answers.PROVIDERS, *claims.PROVIDERS, *fields.PROVIDERS),
    signals=(*answers.SIGNALS, *claims.SIGNALS),
    part_signals={**claims.PART_SIGNALS, **fields.PART_SIGNALS},
    score_claims=score_claims,
)
_SECOND = replace(
    _FIRST,
    **(fitted := _fitted(2, "grounding")),
    rules=digest(fitted),
    providers=tuple(fused_verifier if stage is rule_verifier else stage for stage in _FIRST.providers),
    score_claims=partial(score_claims, dispute=contested),
)

SCORERS = {scorer.version: scorer for scorer in (_FIRST, _SECOND)}
NEWEST = SCORERS[max(SCORERS)]
