"""Signals for long answers, from how the samples bear on each claim."""

from collections.abc import Sequence
from statistics import fmean

from dubito import ClaimRelations, Relation, Unavailable


def selfcheck_nli(relations: ClaimRelations) -> float:
    """Manakul, Liusie and Gales, "SelfCheckGPT" (2023): the mean over the answer's claims and the samples."""
    return _inconsistency(relations.of_claims)


def luq(relations: ClaimRelations) -> float:
    """Zhang et al., "LUQ" (2024): the same for every response against the others, averaged over responses."""
    others = [claims for claims in relations.of_samples if any(claims)]
    return fmean(map(_inconsistency, (relations.of_claims, *others)))


def _inconsistency(claims: Sequence[Sequence[Relation]]) -> float:
    if not any(claims):
        raise Unavailable("no_claims", "the answer has no claims that a sample got as far as")
    return fmean(fmean(map(_against, relations)) for relations in claims if relations)


def _against(relation: Relation) -> float:
    """The papers' models have two classes, so neutral is left out."""
    decided = relation.entailment + relation.contradiction
    return relation.contradiction / decided if decided else 1.0
