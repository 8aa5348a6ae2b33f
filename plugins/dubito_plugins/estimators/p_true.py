"""Kadavath et al., "Language Models (Mostly) Know What They Know" (2022). Both are 1 - P(True)."""

from dubito.core.sources import ClaimVerdicts
from dubito_plugins.evidence.verdicts import Verdict


def p_true(verdict: Verdict) -> float:
    return verdict.doubt


def claim_p_true(verdicts: ClaimVerdicts) -> float:
    return max(verdicts.items)
