"""Signals for long answers, made from the evidence on their claims."""

from statistics import fmean

from dubito.core.grounding import Grounding
from dubito.core.support import ClaimSupport


def selfcheck_nli(support: ClaimSupport) -> float:
    """Manakul, Liusie and Gales, "SelfCheckGPT" (2023)."""
    return fmean(r.contradiction / (r.contradiction + r.entailment) for claim in support.items for r in claim)


def luq(support: ClaimSupport) -> float:
    """Zhang et al., "LUQ" (2024), for the served answer."""
    return 1 - fmean(
        r.entailment / (r.contradiction + r.entailment) for claim in support.items for r in claim
    )


def ungrounded(grounding: Grounding) -> float:
    return 1 - min(relation.entailment for relation in grounding.items)
