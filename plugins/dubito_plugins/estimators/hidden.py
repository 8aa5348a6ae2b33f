"""Signals from the model's weights."""

from statistics import fmean

from msgspec import Struct

from dubito import Probe, Prompt, Samples, States, Unavailable

_RIDGE = 1e-3


class SampleStates(Struct, frozen=True):
    """For each sample with any text, the hidden state at its end."""

    items: tuple[tuple[float, ...], ...]


async def sample_states(prompt: Prompt, samples: Samples, probe: Probe) -> SampleStates:
    """Have the model read each sample."""
    texts = [sample.text for sample in samples.items if sample.text.strip()]
    if len(texts) < 2:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return SampleStates(await probe.last_states(prompt.messages, texts))


def full_token_entropy(states: States) -> float:
    """The mean entropy of the answer's tokens, over the whole vocabulary."""
    return fmean(states.entropies)


def eigenscore(states: SampleStates) -> float:
    """Chen et al., "INSIDE" (2024): the log volume that the samples' states span, without its clipping."""
    import numpy as np  # Here, so that the proxy starts without it.

    rows = np.array(states.items)
    rows -= rows.mean(axis=1, keepdims=True)
    return float(np.log(np.linalg.eigvalsh(rows @ rows.T).clip(0) + _RIDGE).mean())
