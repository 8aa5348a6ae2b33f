"""Signals for long answers, made from the evidence on their claims."""

from statistics import fmean

from dubito.core.errors import Unavailable
from dubito.core.finding import ClaimMatch
from dubito.core.grounding import Grounding
from dubito.core.support import ClaimSupport, Findings


def selfcheck_nli(support: ClaimSupport) -> float:
    """Manakul, Liusie and Gales, "SelfCheckGPT" (2023): the mean over the answer's claims and the samples."""
    return _inconsistency(support.items)


def luq(support: ClaimSupport) -> float:
    """Zhang et al., "LUQ" (2024): the same for every response against the others, averaged over responses."""
    others = [findings for findings in support.of_samples if any(findings)]
    return fmean(map(_inconsistency, (support.items, *others)))


def ungrounded(grounding: Grounding) -> float:
    """One minus the entailment of the claim that the context supports least."""
    if not grounding.items:
        raise Unavailable("no_claims", "the answer has no claims")
    return 1 - min(finding.relation.entailment for finding in grounding.items)


def _inconsistency(claims: Findings) -> float:
    if not any(claims):
        raise Unavailable("no_claims", "the answer has no claims that a sample got as far as")
    return fmean(fmean(map(_against, findings)) for findings in claims if findings)


def _against(finding: ClaimMatch) -> float:
    """The papers' models have two classes, so neutral is left out. By words, what is not entailed counts."""
    entailment, contradiction = finding.relation.entailment, finding.relation.contradiction
    if finding.relation is finding.by_words or not entailment + contradiction:
        return 1 - entailment
    return contradiction / (entailment + contradiction)
