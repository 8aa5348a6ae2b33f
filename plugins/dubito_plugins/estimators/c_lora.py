"""The entropy of a Bayesian adapter's mean prediction, and its parts. Rahmati et al., "C-LoRA" (2025)."""

from statistics import fmean

from msgspec import Struct

from dubito import Probe, Prompt, entropy


class LabelDraws(Struct, frozen=True):
    """For each draw of the adapter's weights, the probability of each label."""

    rows: tuple[tuple[float, ...], ...]


async def label_draws(prompt: Prompt, probe: Probe) -> LabelDraws:
    return LabelDraws((await probe.draws(prompt.messages)).draws)


def c_lora_entropy(draws: LabelDraws) -> float:
    """The entropy of the mean of the draws."""
    return entropy(map(sum, zip(*draws.rows, strict=True)))


def c_lora_within_entropy(draws: LabelDraws) -> float:
    """What is left once the weights are drawn: the text itself is unclear."""
    return min(c_lora_entropy(draws), fmean(map(entropy, draws.rows)))


def c_lora_between_entropy(draws: LabelDraws) -> float:
    """How far the draws disagree: the adapter saw too little like this text."""
    return c_lora_entropy(draws) - c_lora_within_entropy(draws)
