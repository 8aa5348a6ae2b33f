"""The entropy of a Bayesian adapter's mean prediction, and its parts. Rahmati et al., "C-LoRA" (2025)."""

from dubito.core.entropy import of_probabilities
from dubito.core.sources import Draws


def c_lora_entropy(draws: Draws) -> float:
    return of_probabilities(draws.draws).total


def c_lora_within_entropy(draws: Draws) -> float:
    """What is left once the weights are drawn: the text itself is unclear."""
    return of_probabilities(draws.draws).within


def c_lora_between_entropy(draws: Draws) -> float:
    """The draws disagree: the adapter saw too little like this text."""
    return of_probabilities(draws.draws).between
