"""What the model's insides show: hidden states, and the draws of a Bayesian adapter."""

from msgspec import Struct

from dubito.core.errors import Unavailable
from dubito.core.evidence import Samples
from dubito.core.generation import Generation, Prompt
from dubito.core.judging import Vector
from dubito.core.sources import Draws, Probe, States
from dubito.policy.plan import Plan
from dubito.text.question import asked_in


class SampleStates(Struct, frozen=True):
    """For each sample with any text, the hidden state at its end."""

    items: tuple[Vector, ...]


class GapStates(Struct, frozen=True):
    """The answer's mean state at the layer of each feature that was fitted."""

    items: tuple[Vector, ...]


async def states(prompt: Prompt, answer: Generation, plan: Plan, probe: Probe) -> States:
    """One pass serves every signal, so it fetches the layers that any needs."""
    layers = [feature.layer for feature in plan.feature_gaps.features] if plan.feature_gaps else []
    return await probe.states(prompt.messages, answer.text, layers)


async def gap_states(prompt: Prompt, answer: Generation, plan: Plan, probe: Probe) -> GapStates:
    if (fitted := plan.feature_gaps) is None:
        raise Unavailable("not_requested", "the policy names no file from dubito fit feature-gaps")
    if prompt.sources == (asked_in(prompt.request),):
        raise Unavailable("not_requested", "the request holds nothing but its question")
    found = await states(prompt, answer, plan, probe)
    if found.fingerprint != fitted.fingerprint:
        raise Unavailable(
            "mismatch", f"the policy's feature_gaps were fitted on other weights: {fitted.model}"
        )
    return GapStates(found.means)


async def sample_states(prompt: Prompt, samples: Samples, probe: Probe) -> SampleStates:
    texts = [sample.text for sample in samples.items if sample.text.strip()]
    if len(texts) < 2:
        raise Unavailable("too_few_samples", "it needs at least two samples")
    return SampleStates(await probe.last_states(prompt.messages, texts))


async def draws(prompt: Prompt, probe: Probe) -> Draws:
    return await probe.draws(prompt.messages)
