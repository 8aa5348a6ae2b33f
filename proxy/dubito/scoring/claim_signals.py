"""The numbers from which a claim's score is fused. Each is higher when the claim is more doubtful."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from dubito.core.evidence import KeyWords
from dubito.core.finding import ClaimMatch, closest
from dubito.core.generation import Span
from dubito.core.judging import Relation
from dubito.core.support import Findings

Signals = dict[str, float]

# Powers that keep a signal near 0 until support is all but gone. Rewording alone takes much of it away.
_STEEP = 4
_LEAST_PROBABILITY = 1e-3


def sample_signals(claims: Findings) -> list[Signals]:
    """For each claim. A model that is inventing one claim of a passage is often inventing the rest."""
    found = [_of_samples(findings) if findings else {} for findings in claims]
    shares = [signals["disagreement"] for signals in found if signals]
    surroundings = fmean(shares) ** _STEEP if shares else 0.0
    return [signals and signals | {"surroundings": surroundings} for signals in found]


def _of_samples(findings: Sequence[ClaimMatch]) -> Signals:
    count = len(findings)
    disagreement = 1 - sum(finding.by_words.entailment for finding in findings) / count
    missing = Counter(span for finding in findings for span in finding.missing)
    signals = {
        "disagreement": disagreement,
        "unsupported": disagreement**_STEEP,
        "absent": sum(finding.absent for finding in findings) / count,
        "missing": (max(missing.values(), default=0) / count) ** 2,
        "conflict": sum(finding.conflict for finding in findings) / count,
    }
    if verdicts := [finding.by_model for finding in closest(findings) if finding.by_model]:
        # Other words are mere rewording as far as the model finds the claim entailed.
        doubt = 1 - max(verdict.entailment for verdict in verdicts)
        signals["judged_unsupported"] = doubt * signals["unsupported"]
        signals["judged_odds"] = fmean(map(_odds, verdicts))
    return signals


def context_signals(finding: ClaimMatch) -> Signals:
    signals = {
        "context_disagreement": 1 - finding.by_words.entailment,
        "context_absent": finding.absent,
        "context_scattered": finding.scattered,
        "context_missing": math.log1p(len(finding.missing)),
        "context_stray_numbers": math.log1p(finding.stray_numbers),
        "context_conflict": finding.conflict**2,
    }
    if finding.by_model:
        signals["context_judged_disagreement"] = 1 - finding.by_model.entailment
        # New words are mere rewording as far as the model finds the claim entailed.
        signals["context_judged_absent"] = (1 - finding.by_model.entailment) * finding.absent
        # NLI models also say "contradiction" of sentences that have nothing to do with each other.
        signals["context_judged_denial"] = finding.by_model.contradiction * (1 - finding.scattered)
    return signals


def token_signals(text: str, claim: Span, key_words: KeyWords | None) -> Signals:
    """As a probability, which is bounded: no unlikely word outweighs samples that all repeat the claim."""
    if key_words is None:
        return {}
    nll, weakest = key_words.nll, key_words.weakest
    is_name = text[weakest.start].isupper() and weakest.start > claim.start
    if not is_name and not any(map(str.isdigit, weakest.of(text))):
        # It is the least likely of n words, whose NLL grows like ln n even if nothing is in doubt.
        nll = max(0.0, nll - math.log(len(claim.of(text).split())))
    return {"key_doubt": -math.expm1(-nll)}


def _odds(verdict: Relation) -> float:
    """The log odds of contradiction against entailment, from -1 to 1. They rank neutral verdicts too."""
    odds = (verdict.contradiction + _LEAST_PROBABILITY) / (verdict.entailment + _LEAST_PROBABILITY)
    return math.log(odds) / -math.log(_LEAST_PROBABILITY)
