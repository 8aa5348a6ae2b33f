"""Doubt about what is said, apart from doubt about how to say it. It needs no samples.

Fadeeva et al., "Fact-Checking the Output of Large Language Models via Token-Level Uncertainty
Quantification" (2024), which names it claim-conditioned probability.
"""

import math

from dubito import Unavailable
from dubito_plugins.evidence.token_meaning import OtherToken, TokenChoice, TokenChoices


def ccp(choices: TokenChoices) -> float:
    """One minus the claim-conditioned probability, of the claim where that is lowest."""
    if not choices.of_claims:
        raise Unavailable("no_claims", "the answer has no claims")
    return 1 - min(math.prod(map(_conditioned, claim)) for claim in choices.of_claims)


def _conditioned(choice: TokenChoice) -> float:
    """The probability of the chosen meaning, among the tokens that either have it or contradict it."""
    same = choice.probability + sum(rival.probability for rival in choice.rivals if _stance(rival) > 0)
    opposed = sum(rival.probability for rival in choice.rivals if _stance(rival) < 0)
    return same / (same + opposed) if opposed else 1.0


def _stance(rival: OtherToken) -> int:
    """A neutral direction yields to the other, and entailment against contradiction is neutral."""
    return sum(relation.entails - relation.contradicts for relation in (rival.forward, rival.backward))
