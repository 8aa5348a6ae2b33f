"""A claim's score by the samples and its tokens, and its score by the context."""

from collections.abc import Sequence

from dubito.calibration.fusion import Fusion
from dubito.core.finding import ClaimMatch
from dubito.core.report import Support
from dubito.scoring.claim_signals import Signals, context_signals

_SUPPORTED_BELOW = 0.5
# Words can be misread, so no rule is ever certain.
_SUREST = 0.95
# However well the rest of it fits, a claim with a number that the context lacks is wrong about this often.
_NEW_NUMBER = 0.6


def by_samples(
    of_samples: Signals, of_tokens: Signals, findings: Sequence[ClaimMatch], fusion: Fusion, judge: str
) -> float | None:
    """Tokens can only add doubt. Deep in a passage they are sure of whatever its start committed them to."""
    scores = (fusion.score("claim", s, judge, len(findings)) for s in (of_samples, of_samples | of_tokens))
    known = [score for score in scores if score is not None]
    return max(*known, disputed(findings)) if known else None


def by_context(finding: ClaimMatch, fusion: Fusion, judge: str) -> tuple[float, Support]:
    score = fusion.score("claim", context_signals(finding), judge, 0)
    if score is None or not finding.quote:
        return _SUREST, "not_found"
    score = max(score, disputed([finding]), _NEW_NUMBER if finding.lacks_number else 0.0)
    if score < _SUPPORTED_BELOW:
        return score, "supported"
    # NLI models also say "contradiction" of sentences that have nothing to do with each other.
    is_denied = finding.by_model and finding.by_model.contradicts and finding.scattered < 0.5
    return score, "contradicted" if finding.conflicts or is_denied else "not_found"


def disputed(findings: Sequence[ClaimMatch]) -> float:
    """The share of findings that clearly say otherwise, which is the least that a claim scores.

    Labelled answers have too few errors that plain for a fit to give them their weight.
    """
    return _SUREST * sum(f.conflict for f in findings if f.conflicts) / len(findings) if findings else 0.0
